/* Deadlines for everything that waits for another rank, and ending it all after a failure. */
#include "ops/sharded/engine.h"

#include "runtime/util.h"

#include <inttypes.h>

/* An owner that is alive knows which ranks its round lacks, so it gets this long to say it first.
 */
#define PATIENCE_WITH_LIVE_OWNER 1.25

bool skv__is_silent(const struct engine *engine, int rank, double now)
{
    return now - skv__transport_heard_at(engine->transport, rank) > engine->runtime->timeout / 2;
}

static struct skv__error *answer_overdue(const struct sharded_key *key, const char *what,
                                         uint64_t round, int owner, double since, double now)
{
    const struct engine *engine = key->engine;
    double timeout = engine->runtime->timeout;
    bool is_silent = skv__is_silent(engine, owner, now);
    if (now - since <= timeout * (is_silent ? 1 : PATIENCE_WITH_LIVE_OWNER))
        return NULL;
    return skv__error_new(SKV_ERR_TIMEOUT,
                          "%s of %s, round %" PRIu64 ": waited %g s for an answer from rank %d, "
                          "which %s",
                          what, skv__key_text(key->name).text, round, timeout, owner,
                          is_silent ? "has stopped sending heartbeats"
                                    : "is alive; its workers or its link may be too busy");
}

static struct skv__error *lanes_overdue(const struct sharded_key *key, double now)
{
    const struct engine *engine = key->engine;
    if (key->state == KEY_DECLARING && key->home != engine->rank)
        return answer_overdue(key, "init", 0, key->home, key->declared_at, now);
    struct skv__error *error = NULL;
    for (int64_t i = 0; !error && !TAILQ_EMPTY(&key->operations) && i < key->front->slicing.count;
         i++) {
        const struct lane *lane = &key->lanes[i];
        if (lane->is_asking && owner_of(key, i) != engine->rank)
            error = answer_overdue(key, lane->current->op->spec.call, lane->rounds,
                                   owner_of(key, i), lane->asked_at, now);
    }
    return error;
}

static struct skv__error *rounds_overdue(const struct sharded_key *key, double now)
{
    double timeout = key->engine->runtime->timeout;
    for (int64_t i = 0; i < key->slice_count; i++) {
        const struct slice *slice = &key->slices[i];
        const struct request *push = TAILQ_FIRST(&slice->pushes);
        if (push && now - push->arrived_at > timeout &&
            skv__stale_ranks(slice, push->rank).count > 0)
            return skv__error_new(SKV_ERR_TIMEOUT,
                                  "push of %s from rank %d: waited %g s for %s to come within "
                                  "max_staleness",
                                  skv__key_text(key->name).text, push->rank, timeout,
                                  skv__stale_ranks(slice, push->rank).text);
        if (slice->change_count == 0 || now - slice->first_change_at <= timeout)
            continue;
        struct skv__rank_list missing = skv__round_missing(slice);
        return skv__error_new(SKV_ERR_TIMEOUT, "%s of %s, round %" PRIu64 ": waited %g s for %s",
                              skv__op_kind_name(TAILQ_FIRST(&slice->changes)->ask.kind),
                              skv__key_text(key->name).text, slice->rounds, timeout,
                              missing.count ? missing.text : "the last round's replies to leave");
    }
    return NULL;
}

void skv__watchdog_tick(struct skv__channel *channel, double now)
{
    struct engine *engine = SKV__CONTAINER(channel, struct engine, channel);
    skv__engine_lock(engine);
    /* From the most telling diagnosis to the least. */
    struct skv__error *error = skv__declarations_overdue(engine, now);
    const struct sharded_key *key;
    for (key = LIST_FIRST(&engine->keys); key && !error; key = LIST_NEXT(key, link))
        error = rounds_overdue(key, now);
    if (!error)
        error = skv__moves_overdue(engine, now);
    for (key = LIST_FIRST(&engine->keys); key && !error; key = LIST_NEXT(key, link))
        error = lanes_overdue(key, now);
    if (!error)
        error = skv__meeting_overdue(engine, now);
    skv__engine_unlock(engine);
    if (error)
        skv__transport_fail(engine->transport, error);
}

static void fail_key(struct sharded_key *key)
{
    struct engine *engine = key->engine;
    for (int64_t i = 0; i < key->slice_count; i++)
        skv__slice_refuse_all(&key->slices[i], engine->failure);
    for (int64_t i = 0; i < key->front->slicing.count; i++)
        if (key->lanes[i].is_asking && owner_of(key, i) != engine->rank)
            skv__lane_answer(&key->lanes[i], (struct outcome){.failure = engine->failure},
                             (struct payload){0});
    skv__lanes_advance(key);
}

void skv__engine_fail(struct engine *engine, struct skv__error *failure)
{
    if (engine->failure)
        return;
    engine->failure = skv__error_retain(failure);
    skv__log_failure(engine->runtime, failure, engine->store);
    skv__moves_cancel(engine);
    skv__each_key(engine, fail_key);
    skv__meeting_review(engine);
}

void skv__watchdog_failed(struct skv__channel *channel, struct skv__error *failure)
{
    struct engine *engine = SKV__CONTAINER(channel, struct engine, channel);
    skv__engine_lock(engine);
    skv__engine_fail(engine, failure);
    skv__engine_unlock(engine);
}
