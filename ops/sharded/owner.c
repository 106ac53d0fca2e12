/* The owner's side: collecting requests into rounds, and replying. */
#include "ops/sharded/engine.h"

#include "runtime/util.h"

#include <inttypes.h>
#include <limits.h>

static void reply_sent(void *context)
{
    struct slice *slice = context;
    struct sharded_key *key = slice->key;
    skv__engine_lock(key->engine);
    slice->readers--;
    skv__slice_advance(slice);
    skv__errand_end(key);
}

static void reply_to_other_rank(struct slice *slice, const struct request *request,
                                struct outcome outcome)
{
    struct sharded_key *key = slice->key;
    struct skv__envelope envelope = {.type = SKV__REPLY,
                                     .name = key->name,
                                     .slice = slice->index,
                                     .failure = outcome.failure,
                                     .rounds = slice->rounds,
                                     .breaks_key = outcome.breaks_key};
    struct parcel parcel = {0};
    if (request->ask.wants_value && !outcome.failure) {
        envelope.dtype = key->front->shape.dtype;
        parcel =
            (struct parcel){slice->contents.value,
                            skv__dense_bytes(key, slice->index, envelope.dtype), reply_sent, slice};
    }
    if (skv__post(key->engine, request->rank, request->ask.priority, &envelope, parcel) &&
        parcel.sent) {
        slice->readers++;
        skv__errand_begin(key);
    }
}

/* Ends a request that is on no list. For our own, the lane may submit its next before this returns.
 */
static void answer(struct slice *slice, struct request *request, struct outcome outcome)
{
    if (!outcome.failure && request->ask.wants_value)
        outcome.failure = slice->contents.failure;
    free_payload(&request->payload);
    skv__error_assign(&request->failure, NULL);
    if (!request->op) {
        reply_to_other_rank(slice, request, outcome);
        skv__pool_free(request);
        return;
    }
    struct lane *lane = &slice->key->lanes[slice->index];
    if (request->reads_inputs)
        skv__inputs_returned(progress_of(request->op));
    if (outcome.breaks_key)
        skv__error_assign(&lane->broken, outcome.failure);
    skv__lane_answer(lane, skv__error_retain(outcome.failure), (struct payload){0},
                     request->writes_outputs);
}

/* Ours goes last: it may end the key, or start the next round. */
static void answer_all(struct slice *slice, struct request_list *list, struct outcome outcome)
{
    struct request *ours = NULL;
    while (!TAILQ_EMPTY(list)) {
        struct request *request = TAILQ_FIRST(list);
        TAILQ_REMOVE(list, request, link);
        if (request->op)
            ours = request;
        else
            answer(slice, request, outcome);
    }
    if (ours)
        answer(slice, ours, outcome);
}

struct skv__rank_list skv__round_missing(const struct slice *slice)
{
    struct skv__rank_list missing = {0};
    const struct engine *engine = slice->key->engine;
    const struct request *request = TAILQ_FIRST(&slice->changes);
    for (int rank = 0; rank < engine->size; rank++) {
        if (request && request->rank == rank)
            request = TAILQ_NEXT(request, link);
        else
            skv__rank_list_add(&missing, rank);
    }
    return missing;
}

bool skv__round_awaits_only_us(const struct slice *slice)
{
    return slice->change_count == slice->key->engine->size - 1;
}

static void run_round(struct skv__job *job)
{
    struct slice *slice = SKV__CONTAINER(job, struct slice, round_job);
    struct sharded_key *key = slice->key;
    struct outcome outcome = skv__round_run(slice);
    skv__engine_lock(key->engine);
    slice->rounds++;
    answer_all(slice, &slice->round, outcome);
    skv__error_release(outcome.failure);
    skv__slice_advance(slice);
    skv__errand_end(key);
}

static void start_round(struct slice *slice)
{
    struct engine *engine = slice->key->engine;
    int priority = INT_MIN;
    struct request *request;
    TAILQ_FOREACH (request, &slice->changes, link) {
        priority = SKV__MAX(priority, request->ask.priority);
        request->writes_outputs = request->op && request->ask.wants_value &&
                                  (progress_of(request->op)->ready & SKV__OUTPUTS_READY);
    }
    request = TAILQ_FIRST(&slice->changes);
    if (slice->change_count < engine->size)
        skv__error_keep_first(&request->failure,
                              skv__error_new(SKV_ERR_COMMUNICATION,
                                             "%s of %s, round %" PRIu64
                                             ": %s destroyed the store without taking part",
                                             skv__op_kind_name(request->ask.kind),
                                             skv__key_text(slice->key->name).text, slice->rounds,
                                             skv__round_missing(slice).text));
    TAILQ_CONCAT(&slice->round, &slice->changes, link);
    slice->change_count = 0;
    skv__errand_job(slice->key, &slice->round_job, run_round, "update", priority);
}

static void run_own_pull(struct skv__job *job)
{
    struct slice *slice = SKV__CONTAINER(job, struct slice, read_job);
    struct sharded_key *key = slice->key;
    if (!slice->contents.failure)
        skv__dense_deliver(slice->own.op, slice->index, slice->contents.value);
    skv__engine_lock(key->engine);
    slice->readers--;
    slice->own.writes_outputs = true;
    answer(slice, &slice->own, (struct outcome){0});
    skv__slice_advance(slice);
    skv__errand_end(key);
}

/* Never answers our own request itself, so that lanes and slices do not recurse into each other. */
void skv__slice_advance(struct slice *slice)
{
    const struct engine *engine = slice->key->engine;
    if (!TAILQ_EMPTY(&slice->round))
        return;
    while (!TAILQ_EMPTY(&slice->pulls)) {
        struct request *pull = TAILQ_FIRST(&slice->pulls);
        TAILQ_REMOVE(&slice->pulls, pull, link);
        if (pull->op) {
            slice->readers++;
            skv__errand_job(slice->key, &slice->read_job, run_own_pull, "pull", pull->ask.priority);
        } else {
            answer(slice, pull, (struct outcome){0});
        }
    }
    if (slice->readers == 0 && slice->change_count > 0 &&
        slice->change_count + engine->closed_count >= engine->size)
        start_round(slice);
}

void skv__slice_submit(struct slice *slice, struct request *request)
{
    if (request->ask.kind == SKV__PULL) {
        TAILQ_INSERT_TAIL(&slice->pulls, request, link);
    } else {
        struct request *next = TAILQ_FIRST(&slice->changes);
        while (next && next->rank < request->rank)
            next = TAILQ_NEXT(next, link);
        if (next)
            TAILQ_INSERT_BEFORE(next, request, link);
        else
            TAILQ_INSERT_TAIL(&slice->changes, request, link);
        if (slice->change_count++ == 0 && slice->key->engine->size > 1)
            slice->first_change_at = skv__now();
    }
    skv__slice_advance(slice);
}

void skv__slice_refuse_all(struct slice *slice, struct skv__error *failure)
{
    struct request_list refused = TAILQ_HEAD_INITIALIZER(refused);
    TAILQ_CONCAT(&refused, &slice->changes, link);
    TAILQ_CONCAT(&refused, &slice->pulls, link);
    slice->change_count = 0;
    answer_all(slice, &refused, (struct outcome){failure, .breaks_key = true});
}
