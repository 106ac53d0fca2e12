/* One thread's run of copies and kernels, on any devices, with the effect of doing them in order.
 *
 * Work is queued on one stream at a time. Moving on to another device's stream, or to the host,
 * first waits for it. On a device's own worker that device's stream is StarPU's, and the task ends
 * when the stream has; any other thread uses a side stream. The first failure is kept, and all
 * that follows it does nothing. Every job runs inside work. */
#ifndef SKV_RUNTIME_DEVICE_WORK_H
#define SKV_RUNTIME_DEVICE_WORK_H

#include "runtime/device/device.h"
#include "runtime/error.h"

struct skv__block;

/* For code that is in no job. `place` is where its arithmetic is to run. The second waits, and
 * gives the failure. They nest: an inner pair waits for the outer's queue too, but has its own
 * failure. */
void skv__work_begin(struct skv__device *place);
struct skv__error *skv__work_end(void);

struct skv__device *skv__work_place(void);

/* The device's cudaStream_t or cl_command_queue, for queueing a kernel, with a CUDA device made
 * current. Ask again after any other call here, which may have moved on. False after a failure. */
bool skv__work_stream(struct skv__device *device, void **stream);

/* Waits for what is queued. Call it before the host touches memory that a copy may be filling, or
 * frees it. False after a failure; that memory then has no defined contents. */
bool skv__work_wait(void);

/* Takes over the reference. */
void skv__work_fail(struct skv__error *error);
bool skv__work_has_failed(void);

/* Between any two places, which do not overlap; memcpy() where both are the host and nothing is
 * queued. Host memory goes through pinned buffers, so a host source is free again at once. */
void skv__work_copy(void *to, const void *from, size_t bytes);
void skv__work_zero(void *to, size_t bytes);

/* Memory on a device or the host that lasts until the work ends. Null fails the work. */
void *skv__work_scratch(struct skv__device *device, size_t bytes);

/* ---- For the rest of runtime/ ---- */

bool skv__inside_work(void);

/* As skv__work_copy(), where the devices are known. */
void skv__work_copy_between(struct skv__device *to_device, void *to,
                            struct skv__device *from_device, const void *from, size_t bytes);

/* memmove() on the caller's addresses, as work of its own, for the public function `call`. */
skv_status skv__move_now(const char *call, void *to, const void *from, size_t bytes);

/* skv__work_end(), as the result of a public call. */
skv_status skv__work_end_call(const char *call);

/* What is left to do once a worker's stream has got through some work. */
struct skv__work_rest {
    struct skv__block *blocks;
    struct skv__error *failure;
};

/* skv__work_end() in two halves, for an asynchronous StarPU task: the first does not wait for this
 * worker's own stream, and the second follows the end of the task. */
struct skv__work_rest skv__work_suspend(void);
struct skv__error *skv__work_complete(struct skv__work_rest rest);

#endif
