/* 1-bit and 2-bit codes: a staged sum is encoded when its lane reaches it, which puts the changes
 * to the lane's residual in program order. */
#include "ops/sharded/engine.h"

#include <stdlib.h>

static size_t elements_of(const struct lane *lane)
{
    const struct sharded_key *key = lane->key;
    return (size_t)skv__region_of(&key->front->slicing, lane - key->lanes).elements;
}

float *skv__lane_residual(struct lane *lane)
{
    if (!lane->residual)
        lane->residual = skv__zeros_on(lane->key->device, elements_of(lane) * sizeof(float));
    return lane->residual;
}

void skv__lane_drop_residual(struct lane *lane)
{
    if (lane->residual)
        skv__free_on(lane->key->device, lane->residual);
    lane->residual = NULL;
}

static struct skv__coding coding_of(const skv_compression *compression)
{
    return (struct skv__coding){skv__code_bits(compression), (float)compression->threshold};
}

static struct lane *lane_of(const struct share *share)
{
    return &key_of(share->op)->lanes[share - progress_of(share->op)->shares];
}

static void run_encoding(struct skv__job *job)
{
    struct share *share = SKV__CONTAINER(job, struct share, job);
    struct lane *lane = lane_of(share);
    struct skv__coding coding = coding_of(&share->op->compression);
    struct skv__region region = skv__region_of(&lane->key->front->slicing, lane - lane->key->lanes);
    struct payload codes =
        skv__payload_of(code_form(coding.bits), SKV_FLOAT32, region.rows, region.width);
    share->job_failure = NULL;
    if (skv__lane_residual(lane) && skv__payload_allocate(&codes, pool_of(lane->key))) {
        skv__compute_codes(coding, share->staged.data, lane->residual, codes.data,
                           (size_t)region.elements);
        share->encoded = codes;
    } else {
        share->job_failure =
            skv__op_failure(share->op, SKV__FAIL(SKV_ERR_NO_MEMORY, "out of memory"));
    }
}

static void finish_encoding(struct skv__job *job, struct skv__error *failure)
{
    struct share *share = SKV__CONTAINER(job, struct share, job);
    struct lane *lane = lane_of(share);
    struct sharded_key *key = lane->key;
    /* The work may have left anything in it. */
    if (failure)
        skv__lane_drop_residual(lane);
    skv__engine_lock(key->engine);
    skv__payload_free(&share->staged);
    share->staged = share->encoded;
    share->state = SHARE_STAGED;
    share->failure = skv__job_failure(share->op, failure, share->job_failure);
    if (share->failure)
        skv__payload_free(&share->staged);
    skv__lane_advance(lane);
    skv__errand_end(key);
}

void skv__encode_share(struct share *share)
{
    struct sharded_key *key = key_of(share->op);
    share->state = SHARE_STAGING;
    skv__errand_job(key, &share->job,
                    (struct errand){"encode", lane_of(share) - key->lanes, share->op->spec.priority,
                                    .place = key->device, run_encoding, finish_encoding});
}

float *skv__decoded(const struct request *request, size_t count)
{
    float *values = skv__work_scratch(skv__work_place(), count * sizeof *values);
    if (values)
        skv__compute_decoded(coding_of(&request->ask.compression), request->payload.data, values,
                             count);
    return values;
}
