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

/* For code that is in no job. `place` is where its arithmetic is to run. The second waits, and
 * gives the failure. They nest: an inner pair waits for the outer's queue too, but has its own
 * failure. */
void skv__work_begin(struct skv__device *place);
struct skv__error *skv__work_end(void);

struct skv__device *skv__work_place(void);

/* The device's cudaStream_t or cl_command_queue, for queueing a kernel, with a CUDA device made
 * current until the work ends. False after a failure. */
bool skv__work_stream(struct skv__device *device, void **stream);

/* Waits for what is queued. Call it before the host touches memory that a copy may be filling, or
 * frees it. False after a failure; that memory then has no defined contents. */
bool skv__work_wait(void);

/* Takes over the reference. */
void skv__work_fail(struct skv__error *error);

/* Between any two places, which do not overlap; memcpy() where both are the host and nothing is
 * queued. Host memory goes through pinned buffers, so a host source is free again at once. */
void skv__work_copy(void *to, const void *from, size_t bytes);
void skv__work_zero(void *to, size_t bytes);

/* Memory on a device or the host that lasts until the work ends. Null fails the work. */
void *skv__work_scratch(struct skv__device *device, size_t bytes);

#endif
