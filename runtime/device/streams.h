/* Ordering tensors against the caller's CUDA streams. */
#ifndef SKV_RUNTIME_DEVICE_STREAMS_H
#define SKV_RUNTIME_DEVICE_STREAMS_H

#include <starkv/task.h>

#include <stdatomic.h>

/* In a tensor: how often StarKV's own work has been queued on it, and how much of that the last
 * skv_cuda_acquire() waited for. While the two agree, only releases can be pending. */
struct skv__own_work {
    atomic_uint_fast64_t writes;
    atomic_uint_fast64_t uses;
    atomic_uint_fast64_t writes_awaited;
    atomic_uint_fast64_t uses_awaited;
};

static inline void skv__own_work_add(struct skv__own_work *work, skv_access access)
{
    work->uses++;
    if (access & SKV_WRITE)
        work->writes++;
}

/* Once nothing is pending. */
void skv__poller_stop(skv_runtime *runtime);

#endif
