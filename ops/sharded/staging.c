/* Moving an operation's data out of the caller's inputs into buffers of our own.
 *
 * That is needed to sum several values, and to compress them. It also keeps an input from waiting
 * for another rank's program: a rank that refills one tensor for key after key would otherwise
 * deadlock with a rank that takes the keys in another order. And MPI gets its data in host memory,
 * and NCCL on the rank's GPU. */
#include "ops/sharded/engine.h"

#include "runtime/util.h"

/* Of several values, or an accumulated one that has the sum type already. */
static bool is_wide_sum(const struct skv__op *op)
{
    return op->spec.input_count > 1 || op->spec.inputs[0]->shape.dtype != type_for(op);
}

bool skv__must_stage(const struct lane *lane, const struct share *share)
{
    const struct sharded_key *key = lane->key;
    const struct skv__op *op = share->op;
    if (progress_of(op)->scatters || keeps_data(op) || is_narrowed(op) || is_encoded(op))
        return true;
    if (key->engine->size == 1)
        return false;
    if (is_wide_sum(op))
        return true;
    /* The transport takes a message from host memory whatever the other rank's program does. */
    const struct slice *slice = own_slice(key, lane - key->lanes);
    if (!slice)
        return op->spec.inputs[0]->device != NULL;
    return op->blocks_writers && !skv__round_awaits_only_us(slice, op->spec.kind);
}

struct skv__error *skv__op_failure(const struct skv__op *op, skv_status status)
{
    if (status == SKV_OK)
        return NULL;
    return skv__error_new(status, "%s of %s on rank %d: %s", op->spec.call,
                          skv__key_text(op->spec.key->name).text, op->store->rank,
                          skv_last_error());
}

struct skv__error *skv__job_failure(const struct skv__op *op, struct skv__error *of_work,
                                    struct skv__error *own)
{
    if (!of_work)
        return own;
    struct skv__error *failure =
        skv__error_follow(of_work, "%s of %s on rank %d: ", op->spec.call,
                          skv__key_text(op->spec.key->name).text, op->store->rank);
    skv__error_release(of_work);
    skv__error_release(own);
    return failure;
}

static skv_dtype staged_type(const struct skv__op *op)
{
    skv_dtype dtype = type_for(op);
    if (keeps_data(op))
        return kept_type(key_of(op), op->spec.kind);
    if (is_narrowed(op))
        return wire_type_of(op);
    /* A sum of half-precision values travels unrounded. */
    return is_wide_sum(op) || is_encoded(op) ? skv__sum_type(dtype) : dtype;
}

static skv_status sum_inputs(const struct skv__op *op, int64_t slice, struct payload *staged)
{
    const struct sharded_key *key = key_of(op);
    struct skv__region region = region_for(op, slice);
    size_t count = op->spec.input_count;
    *staged = dense_payload(key, op->spec.part, slice, staged_type(op));
    struct skv__device *place = is_encoded(op) ? key->device : NULL;
    struct skv__source *sources = skv__pool_alloc(pool_of(key), count * sizeof *sources);
    bool allocated =
        sources && skv__payload_allocate_on(
                       staged, keeps_data(op) ? key->engine->only_device : place, pool_of(key));
    if (allocated) {
        for (size_t i = 0; i < count; i++)
            sources[i] = skv__as_source(tensor_part(op->spec.inputs[i], &region));
        skv__compute(&(struct skv__pass){(size_t)region.elements, sources, count,
                                         .value = {staged->data, staged->dtype}});
    }
    skv__pool_free(sources);
    return allocated ? SKV_OK : SKV__FAIL(SKV_ERR_NO_MEMORY, "out of memory");
}

/* Ends the job that has staged the shares from `first` up to `end`. Takes over `failure`. */
static void end_staging(struct progress *progress, int64_t first, int64_t end,
                        struct skv__error *failure)
{
    struct sharded_key *key = key_of(progress->op);
    skv__engine_lock(key->engine);
    for (int64_t i = first; i < end; i++) {
        struct share *share = &progress->shares[i];
        if (share->state == SHARE_STAGING) {
            share->state = SHARE_STAGED;
            share->failure = skv__error_retain(failure);
            if (failure)
                skv__payload_free(&share->staged);
            skv__inputs_returned(progress);
        }
    }
    skv__error_release(failure);
    for (int64_t i = first; i < end; i++)
        skv__lane_advance(&key->lanes[i]);
    skv__errand_end(key);
}

static void run_staging(struct skv__job *job)
{
    struct share *share = SKV__CONTAINER(job, struct share, job);
    int64_t index = share - progress_of(share->op)->shares;
    share->job_failure = skv__op_failure(share->op, sum_inputs(share->op, index, &share->staged));
}

static void finish_staging(struct skv__job *job, struct skv__error *failure)
{
    struct share *share = SKV__CONTAINER(job, struct share, job);
    struct progress *progress = progress_of(share->op);
    int64_t index = share - progress->shares;
    end_staging(progress, index, index + 1,
                skv__job_failure(share->op, failure, share->job_failure));
}

static void run_scatter(struct skv__job *job)
{
    struct progress *progress = SKV__CONTAINER(job, struct progress, job);
    progress->job_failure = skv__op_failure(progress->op, skv__scatter(progress));
}

static void finish_scatter(struct skv__job *job, struct skv__error *failure)
{
    struct progress *progress = SKV__CONTAINER(job, struct progress, job);
    end_staging(progress, 0, progress->op->spec.key->slicing.count,
                skv__job_failure(progress->op, failure, progress->job_failure));
}

void skv__stage(struct share *share)
{
    const struct skv__op_spec *spec = &share->op->spec;
    struct progress *progress = progress_of(share->op);
    struct sharded_key *key = key_of(share->op);
    struct skv__device *place = skv__place_for(key, spec->inputs, spec->input_count);
    share->state = SHARE_STAGING;
    if (!progress->scatters) {
        skv__errand_job(key, &share->job,
                        (struct errand){"stage", share - progress->shares, spec->priority,
                                        .place = place, run_staging, finish_staging});
        return;
    }
    for (int64_t i = 0; i < spec->key->slicing.count; i++)
        if (progress->shares[i].state == SHARE_RAW)
            progress->shares[i].state = SHARE_STAGING;
    skv__errand_job(key, &progress->job,
                    (struct errand){"scatter", ALL_SLICES, spec->priority, .place = place,
                                    run_scatter, finish_scatter});
}

void skv__stage_queued(struct progress *progress)
{
    const struct skv__op *op = progress->op;
    const struct sharded_key *key = key_of(op);
    for (int64_t i = 0; op->input_failure && i < key->front->slicing.count; i++) {
        /* Only the failure is to be sent, so there is nothing to copy. */
        if (progress->shares[i].state == SHARE_RAW) {
            progress->shares[i].state = SHARE_STAGED;
            skv__inputs_returned(progress);
        }
    }
    if (!op->blocks_writers || progress->borrowers == 0)
        return;
    if (!skv__may_buffer(progress, skv__largest_bytes(op->spec.inputs, op->spec.input_count)))
        return;
    for (int64_t i = 0; i < key->front->slicing.count; i++) {
        const struct lane *lane = &key->lanes[i];
        bool is_being_sent = lane->current == progress && lane->is_asking;
        if (progress->shares[i].state == SHARE_RAW && !is_being_sent)
            skv__stage(&progress->shares[i]);
    }
}
