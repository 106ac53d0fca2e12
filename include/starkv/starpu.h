/* For callers with StarPU codelets of their own. Not included by starkv.h; compile with the flags
 * of the StarPU that StarKV was built with (pkg-config --variable=starpu_module starkv). */
#ifndef STARKV_STARPU_H
#define STARKV_STARPU_H

#include <starkv/base.h>

#include <starpu.h>

/* The tensor's handle, valid as long as the tensor. Tasks on it are ordered with StarKV's, but they
 * neither see nor change failure marks, and skv_wait_all() does not wait for them. Do not
 * unregister, partition or invalidate it. */
SKV_API starpu_data_handle_t skv_tensor_handle(skv_tensor *tensor);

/* The memory and the size of a tensor inside a codelet, from its entry in `buffers`; on an
 * OpenCL worker the memory is a cl_mem. A row-sparse tensor has none there: use sparse.h, on a CPU
 * worker. */
SKV_API void *skv_buffer_data(const void *buffer);
SKV_API size_t skv_buffer_bytes(const void *buffer);

/* StarKV's scheduling policy, for `starpu_conf.sched_policy` where the caller starts StarPU:
 * priority order, ties in order, idle workers asleep. */
SKV_API struct starpu_sched_policy *skv_starpu_policy(void);

#endif
