/* The caller's side: taking each operation through each slice's lane. */
#include "ops/sharded/engine.h"

#include "runtime/util.h"

static struct sharded_key *key_of(const struct skv__op *op)
{
    return op->spec.key->backend_state;
}

static int64_t index_of(const struct lane *lane)
{
    return lane - lane->key->lanes;
}

static void finish_if_done(struct progress *progress);

static void assemble(struct skv__job *job)
{
    struct progress *progress = SKV__CONTAINER(job, struct progress, job);
    struct sharded_key *key = key_of(progress->op);
    struct skv__error *failure = skv__op_failure(progress->op, skv__assemble(progress));
    skv__engine_lock(key->engine);
    progress->failure = failure;
    progress->is_assembled = true;
    progress->unfinished--;
    finish_if_done(progress);
    skv__errand_end(key);
}

static void finish_if_done(struct progress *progress)
{
    if (progress->unfinished > 0 || progress->ready != (SKV__INPUTS_READY | SKV__OUTPUTS_READY))
        return;
    struct skv__op *op = progress->op;
    struct sharded_key *key = key_of(op);
    if (progress->assembles && !progress->is_assembled && !progress->failure) {
        progress->unfinished++;
        skv__errand_job(key, &progress->job, assemble, "assemble", op->spec.priority);
        return;
    }
    for (int64_t i = 0; progress->assembles && i < key->front->slicing.count; i++)
        skv__payload_free(&progress->shares[i].reply);
    skv__scatter_free(progress);
    TAILQ_REMOVE(&key->operations, progress, link);
    key->finished++;
    skv__op_finish(op, progress->failure);
    if (op->spec.kind == SKV__DELETE)
        skv__key_retire(key);
    skv__key_drop(key);
}

void skv__inputs_returned(struct progress *progress)
{
    if (--progress->borrowers == 0)
        skv__op_inputs_done(progress->op);
}

/* Drops the share's data, whether it was sent or not. */
static void spend_share(struct share *share)
{
    if (share->state == SHARE_RAW)
        skv__inputs_returned(progress_of(share->op));
    share->state = SHARE_TAKEN;
    skv__payload_free(&share->staged);
    skv__error_assign(&share->failure, NULL);
}

/* Moves the lane on to the next operation. Takes over `failure`. */
static void pass(struct lane *lane, struct skv__error *failure)
{
    struct progress *progress = lane->current;
    skv__payload_free(&lane->reply);
    lane->state = LANE_IDLE;
    lane->current = TAILQ_NEXT(progress, link);
    skv__error_keep_first(&progress->failure, failure);
    progress->unfinished--;
    finish_if_done(progress);
}

static struct skv__ask ask_of(const struct skv__op *op)
{
    return (struct skv__ask){op->spec.kind, op->spec.output_count > 0, op->spec.priority,
                             op->spec.root, op->rule.recipe};
}

static struct skv__error *failure_of(const struct share *share)
{
    return share->op->input_failure ? share->op->input_failure : share->failure;
}

static bool has_data(const struct share *share)
{
    if (share->state != SHARE_RAW)
        return share->staged.form != PAYLOAD_NONE;
    return share->op->spec.input_count > 0 && !failure_of(share);
}

static void ask_ourselves(struct slice *slice, struct share *share)
{
    struct skv__op *op = share->op;
    slice->own = (struct request){
        .rank = slice->key->engine->rank,
        .ask = ask_of(op),
        .payload = share->staged,
        .failure = skv__error_retain(failure_of(share)),
        .op = op,
        .reads_inputs = has_data(share) && share->state == SHARE_RAW,
    };
    share->staged = (struct payload){0};
    if (slice->own.reads_inputs)
        share->state = SHARE_TAKEN;
    spend_share(share);
    skv__slice_submit(slice, &slice->own);
}

static void request_sent(void *context)
{
    struct share *share = context;
    struct progress *progress = progress_of(share->op);
    struct sharded_key *key = key_of(share->op);
    skv__engine_lock(key->engine);
    spend_share(share);
    progress->unfinished--;
    finish_if_done(progress);
    skv__errand_end(key);
}

static void ask_owner(struct lane *lane, struct share *share)
{
    struct sharded_key *key = lane->key;
    struct skv__op *op = share->op;
    int64_t index = index_of(lane);
    struct skv__envelope envelope = {.type = SKV__REQUEST,
                                     .name = key->name,
                                     .slice = index,
                                     .failure = failure_of(share),
                                     .ask = ask_of(op)};
    bool sends_data = has_data(share);
    if (sends_data && share->state == SHARE_RAW) {
        struct skv__region region = skv__region_of(&key->front->slicing, index);
        envelope.payload = dense_payload(key, index, key->front->shape.dtype);
        envelope.payload.data = tensor_part(op->spec.inputs[0], &region).data;
    } else if (sends_data) {
        envelope.payload = share->staged;
    }
    if (skv__post(key->engine, owner_of(key, index), op->spec.priority, &envelope,
                  sends_data ? request_sent : NULL, share) &&
        sends_data) {
        /* The callback needs our lock, so it cannot come before this. */
        progress_of(op)->unfinished++;
        skv__errand_begin(key);
    } else {
        spend_share(share);
    }
}

/* Whether the lane has moved on. */
static bool start_request(struct lane *lane)
{
    struct sharded_key *key = lane->key;
    struct progress *progress = lane->current;
    struct share *share = &progress->shares[index_of(lane)];
    enum skv__op_kind kind = progress->op->spec.kind;
    /* A streaming pull waits for its outputs, so that its replies need no buffers. */
    unsigned needs = SKV__INPUTS_READY;
    if (kind == SKV__PULL && !progress->assembles)
        needs |= SKV__OUTPUTS_READY;
    if ((progress->ready & needs) != needs || share->state == SHARE_STAGING)
        return false;

    struct skv__error *failure = key->engine->failure;
    if (failure || lane->broken) {
        spend_share(share);
        pass(lane, skv__error_retain(failure || kind == SKV__DELETE ? failure : lane->broken));
        return true;
    }
    if (key->state != KEY_LIVE)
        return false;
    if (share->state == SHARE_RAW && has_data(share) && skv__must_stage(lane, share)) {
        skv__stage(share);
        return false;
    }
    if (progress->op->spec.by_id && share->staged.rows == 0) {
        failure = skv__error_retain(failure_of(share));
        spend_share(share);
        pass(lane, failure);
        return true;
    }
    lane->state = LANE_ASKED;
    struct slice *slice = own_slice(key, index_of(lane));
    if (slice) {
        ask_ourselves(slice, share);
    } else {
        lane->asked_at = skv__now();
        ask_owner(lane, share);
    }
    return false;
}

static void deliver(struct skv__job *job)
{
    struct lane *lane = SKV__CONTAINER(job, struct lane, job);
    struct sharded_key *key = lane->key;
    skv__deliver_slice(lane->current->op, index_of(lane), lane->reply.data);
    skv__engine_lock(key->engine);
    pass(lane, NULL);
    skv__lane_advance(lane);
    skv__errand_end(key);
}

static void start_delivery(struct lane *lane)
{
    struct skv__op *op = lane->current->op;
    struct slice *slice = own_slice(lane->key, index_of(lane));
    if (slice) {
        /* No round of all ranks has passed us meanwhile, so the slice still has the value. */
        lane->state = LANE_ASKED;
        slice->own = (struct request){.rank = lane->key->engine->rank, .ask = ask_of(op), .op = op};
        slice->own.ask.kind = SKV__PULL;
        skv__slice_submit(slice, &slice->own);
    } else {
        lane->state = LANE_DELIVERING;
        skv__errand_job(lane->key, &lane->job, deliver, "deliver", op->spec.priority);
    }
}

/* The caller keeps the key alive. */
void skv__lane_advance(struct lane *lane)
{
    while (lane->current && lane->state == LANE_IDLE && start_request(lane))
        ;
    if (lane->current && lane->state == LANE_ANSWERED &&
        (lane->current->ready & SKV__OUTPUTS_READY))
        start_delivery(lane);
}

void skv__lanes_advance(struct sharded_key *key)
{
    key->users++;
    for (int64_t i = 0; i < key->front->slicing.count; i++)
        skv__lane_advance(&key->lanes[i]);
    skv__key_drop(key);
}

void skv__lane_answer(struct lane *lane, struct outcome outcome, struct payload value,
                      bool delivered)
{
    struct sharded_key *key = lane->key;
    struct progress *progress = lane->current;
    key->users++;
    if (outcome.breaks_key)
        skv__error_assign(&lane->broken, outcome.failure);
    *(progress->assembles ? &progress->shares[index_of(lane)].reply : &lane->reply) = value;
    if (outcome.failure || delivered || progress->assembles || progress->op->spec.output_count == 0)
        pass(lane, skv__error_retain(outcome.failure));
    else
        lane->state = LANE_ANSWERED;
    skv__lane_advance(lane);
    skv__key_drop(key);
}

size_t skv__sharded_op_state_bytes(const struct skv__key *front)
{
    return sizeof(struct progress) + (size_t)front->slicing.count * sizeof(struct share);
}

static bool involves_rows(const struct skv__op *op, skv_tensor *const *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (op->spec.by_id || op->spec.key->shape.is_sparse || tensors[i]->shape.is_sparse)
            return true;
    return false;
}

void skv__sharded_enqueue(struct skv__op *op)
{
    struct sharded_key *key = key_of(op);
    struct engine *engine = key->engine;
    struct progress *progress = progress_of(op);
    int64_t count = key->front->slicing.count;
    progress->op = op;
    progress->scatters = involves_rows(op, op->spec.inputs, op->spec.input_count);
    progress->assembles = involves_rows(op, op->spec.outputs, op->spec.output_count);
    progress->borrowers = progress->unfinished = (size_t)count;
    if (engine->transport)
        skv__transport_note_activity(engine->transport);

    skv__engine_lock(engine);
    key->users++;
    progress->number = key->enqueued++;
    TAILQ_INSERT_TAIL(&key->operations, progress, link);
    for (int64_t i = 0; i < count; i++) {
        progress->shares[i].op = op;
        if (!key->lanes[i].current)
            key->lanes[i].current = progress;
    }
    skv__declare_if_due(key);
    skv__engine_unlock(engine);
}

void skv__sharded_ready(struct skv__op *op, unsigned flags)
{
    struct sharded_key *key = key_of(op);
    struct engine *engine = key->engine;
    struct progress *progress = progress_of(op);
    skv__engine_lock(engine);
    progress->ready |= flags;
    progress->unfinished++;
    skv__lanes_advance(key);
    if (flags & SKV__INPUTS_READY)
        skv__stage_queued(progress);
    progress->unfinished--;
    finish_if_done(progress);
    skv__engine_unlock(engine);
}
