/* Moving an operation's data out of the caller's inputs into buffers of our own.
 *
 * That is needed to sum several values. It also keeps an input from waiting for another rank's
 * program: a rank that refills one tensor for key after key would otherwise deadlock with a rank
 * that takes the keys in another order. */
#include "ops/sharded/engine.h"

#include "runtime/util.h"

/* How far a key's queued operations are staged ahead of its lanes: whichever is more. */
#define AHEAD_BYTES (64u << 20)
#define AHEAD_OPERATIONS 4u

bool skv__must_stage(const struct lane *lane, const struct share *share)
{
    const struct sharded_key *key = lane->key;
    if (key->engine->size == 1)
        return false;
    if (share->op->spec.input_count > 1)
        return true;
    /* The transport takes a message whatever the other rank's program does. */
    const struct slice *slice = own_slice(key, lane - key->lanes);
    return slice && share->op->blocks_writers && !skv__round_awaits_only_us(slice);
}

static void run_staging(struct skv__job *job)
{
    struct share *share = SKV__CONTAINER(job, struct share, job);
    struct skv__op *op = share->op;
    struct progress *progress = progress_of(op);
    struct sharded_key *key = op->spec.key->backend_state;
    int64_t index = share - progress->shares;
    if (!skv__dense_stage(op, index, &share->staged))
        share->failure =
            skv__error_new(SKV_ERR_NO_MEMORY, "%s of %s on rank %d: out of memory", op->spec.call,
                           skv__key_text(key->name).text, key->engine->rank);
    skv__engine_lock(key->engine);
    share->state = SHARE_STAGED;
    skv__inputs_returned(progress);
    skv__lane_advance(&key->lanes[index]);
    skv__errand_end(key);
}

void skv__stage(struct share *share)
{
    share->state = SHARE_STAGING;
    skv__errand_job(share->op->spec.key->backend_state, &share->job, run_staging, "stage",
                    share->op->spec.priority);
}

void skv__stage_queued(struct progress *progress)
{
    const struct skv__op *op = progress->op;
    const struct sharded_key *key = op->spec.key->backend_state;
    size_t bytes = SKV__MAX(skv__shape_bytes(&key->front->shape), 1);
    if (key->engine->size == 1 || !op->blocks_writers || op->input_failure ||
        progress->number >= key->finished + SKV__MAX(AHEAD_OPERATIONS, AHEAD_BYTES / bytes))
        return;
    for (int64_t i = 0; i < key->front->slicing.count; i++) {
        const struct lane *lane = &key->lanes[i];
        bool is_being_sent = lane->current == progress && lane->state != LANE_IDLE;
        if (progress->shares[i].state == SHARE_RAW && !is_being_sent)
            skv__stage(&progress->shares[i]);
    }
}
