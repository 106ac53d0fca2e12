/* Tensors: contiguous row-major arrays whose readers and writers run in program order. */
#ifndef STARKV_TENSOR_H
#define STARKV_TENSOR_H

#include <starkv/base.h>

#define SKV_MAX_DIMS 16

/* A tensor of zeros in the library's memory. `ndim` may be 0 (one element), and an extent may be
 * 0 (no elements). */
SKV_API skv_status skv_tensor_create(skv_runtime *runtime, skv_dtype dtype, int ndim,
                                     const int64_t *shape, skv_tensor **tensor);

/* A tensor on the caller's memory, which is not copied and must outlive it. The memory must be
 * aligned to the element size and must not overlap another live tensor. */
SKV_API skv_status skv_tensor_wrap(skv_runtime *runtime, void *data, skv_dtype dtype, int ndim,
                                   const int64_t *shape, skv_tensor **tensor);

/* Waits for the work that uses the tensor, then frees it. Refused inside a task, for an output of a
 * step that is still open, and for a tensor of a graph. Null is allowed. */
SKV_API skv_status skv_tensor_destroy(skv_tensor *tensor);

typedef enum skv_tensor_fate {
    SKV_TENSOR_DESTROYED = 1,
    SKV_TENSOR_RESERVED = 2, /* for an open step, as its output, or for a graph */
    SKV_TENSOR_BUSY = 3,     /* with work that has not ended */
    SKV_TENSOR_MARKED = 4    /* idle, but with a failure that a wait on it would return */
} skv_tensor_fate;

/* For a garbage collector: destroys the tensor if that needs no wait and loses no mark. Otherwise
 * `*fate` is the first of the reasons above, and nothing has changed. Refused inside a task. */
SKV_API skv_status skv_tensor_try_destroy(skv_tensor *tensor, skv_tensor_fate *fate);

/* These give null or 0 for a null tensor. The elements are those of the whole shape, also for a
 * row-sparse tensor. */
SKV_API void *skv_tensor_data(const skv_tensor *tensor);
SKV_API skv_dtype skv_tensor_dtype(const skv_tensor *tensor);
SKV_API int skv_tensor_ndim(const skv_tensor *tensor);
SKV_API const int64_t *skv_tensor_shape(const skv_tensor *tensor);
SKV_API int64_t skv_tensor_elements(const skv_tensor *tensor);

/* Waits for earlier writers; the caller may then read the memory.
 *
 * If the last writer failed, or was skipped because its own input had failed, the tensor is marked
 * with that failure and this returns it. The mark stays until something overwrites the tensor. */
SKV_API skv_status skv_wait_read(skv_tensor *tensor);

/* Waits for earlier writers and readers; the caller may then read and write the memory. Returns
 * the tensor's mark, if it has one, and removes it. */
SKV_API skv_status skv_wait_write(skv_tensor *tensor);

/* Set `*ready` to whether the wait would return at once. If so they act as that wait. */
SKV_API skv_status skv_test_read(skv_tensor *tensor, bool *ready);
SKV_API skv_status skv_test_write(skv_tensor *tensor, bool *ready);

/* The two waits with a time limit, for a caller that has signals or events to attend to. If it runs
 * out, `*ready` is false and the result is SKV_OK. A mark then stays, and later work on the tensor
 * still comes after what the wait was for.
 *
 * A thread resumes a wait by repeating the call within another `seconds`. A trace shows such a run
 * of calls as one wait, and nothing of one that ran out and was not resumed. */
SKV_API skv_status skv_wait_read_for(skv_tensor *tensor, double seconds, bool *ready);
SKV_API skv_status skv_wait_write_for(skv_tensor *tensor, double seconds, bool *ready);

#endif
