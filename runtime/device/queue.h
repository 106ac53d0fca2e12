/* What copies need of the thread's work. */
#ifndef SKV_RUNTIME_DEVICE_QUEUE_H
#define SKV_RUNTIME_DEVICE_QUEUE_H

#include "runtime/device/memory.h"

/* Fails the work, and gives false, unless `why` is null. */
bool skv__work_check(const struct skv__device *device, const char *action, const char *why);
void skv__work_lacks_memory(const struct skv__device *device, size_t bytes);

/* The device that has something queued, if any, and the host buffers that it is using. */
struct skv__device *skv__queue_device(void);
size_t skv__queue_staged_bytes(void);

/* Takes over such a buffer. When the queue has ended, `target` gets its bytes, unless it is null.
 */
void skv__queue_stage(struct skv__block *block, void *target, size_t bytes);

/* Waits if that host memory is still to be filled; streams touch no other. False after a failure.
 */
bool skv__queue_settle(const void *address, size_t bytes);

#endif
