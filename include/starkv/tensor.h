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

#endif
