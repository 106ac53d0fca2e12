/* A rate that is too low loosens the bound and so flatters the library. Hence the best of several
 * transfers, of two kinds: an unsliced key, which has the least overhead per message, and a sliced
 * one, whose copies at either end overlap with the transfer. */
#include "tools/link_rate.h"

#include "examples/common/timing.h"
#include "examples/common/try.h"

#include <math.h>

enum {
    KEY_BYTES = 32 << 20,
    TRIALS = 3
};

/* Raises `*mbit` to the rate of one pull, unless this rank owns the key and nothing travels. */
static skv_status time_pull(const struct job *job, skv_key key, skv_tensor *tensor, double *mbit)
{
    skv_runtime_info before = {.size = sizeof before};
    skv_runtime_info after = {.size = sizeof after};
    const double start = wall_ms();
    TRY(skv_runtime_describe(job->runtime, &before));
    TRY(skv_pull(job->store, key, tensor, 0));
    TRY(skv_wait_read(tensor));
    TRY(skv_runtime_describe(job->runtime, &after));
    const double elapsed_ms = wall_ms() - start;
    const uint64_t bytes = after.bytes_received - before.bytes_received;
    if (bytes >= KEY_BYTES / 4)
        *mbit = fmax(*mbit, (double)bytes * 8 / elapsed_ms / 1e3);
    return SKV_OK;
}

/* Ranks 0 and 1 take turns, since only one of them can own an unsliced key. */
static skv_status time_pulls(const struct job *job, skv_tensor *tensor, int64_t slice_bytes,
                             double *mbit)
{
    const skv_key key = skv_key_str("link rate");
    const skv_key_options options = {.size = sizeof options, .slice_bytes = slice_bytes};
    TRY(skv_init(job->store, key, tensor, &options));
    TRY(skv_barrier(job->store));
    for (int turn = 0; turn < 2 * TRIALS; turn++) {
        if (job->rank == turn % 2)
            TRY(time_pull(job, key, tensor, mbit));
        TRY(skv_barrier(job->store));
    }
    return skv_delete(job->store, key);
}

skv_status link_rate_measure(const struct job *job, double *mbit)
{
    const int64_t shape[] = {KEY_BYTES / sizeof(float)};
    const int64_t default_slices = 0;
    skv_tensor *tensor = NULL;
    TRY(job_agree(job, skv_tensor_create(job->runtime, SKV_FLOAT32, 1, shape, &tensor)));
    *mbit = 0;
    TRY(time_pulls(job, tensor, SKV_UNSLICED, mbit));
    TRY(time_pulls(job, tensor, default_slices, mbit));
    TRY(skv_tensor_destroy(tensor));
    TRY(job_max(job, mbit, 1));
    if (*mbit == 0)
        return skv_fail(SKV_ERR_STATE, "no pull crossed the link; give its rate with --link-mbit");
    return SKV_OK;
}
