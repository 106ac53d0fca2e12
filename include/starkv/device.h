/* Accelerators, and tensors in their memory.
 *
 * A runtime's devices are numbered from 0; `devices` in its options chooses them. A tensor on a
 * device can be used wherever one in host memory can, on any type of store. The bits are the same,
 * but for sums inside NCCL. */
#ifndef STARKV_DEVICE_H
#define STARKV_DEVICE_H

#include <starkv/task.h>

/* In place of a device's number. */
#define SKV_HOST (-1)

typedef enum skv_device_kind {
    SKV_DEVICE_CUDA = 1,
    SKV_DEVICE_OPENCL = 2
} skv_device_kind;

typedef struct skv_device_info {
    size_t size;
    skv_device_kind kind;
    int ordinal;     /* CUDA's number for it, or StarPU's for an OpenCL device */
    int worker;      /* StarPU's */
    int memory_node; /* likewise */
    /* These three are valid as long as the runtime. */
    const char *name;
    const char *cpus;        /* those nearest to it, such as "0-15"; empty if that is unknown */
    const char *worker_cpus; /* where its worker may run; empty unless StarKV started StarPU */
    int64_t distance; /* levels of the topology from this rank's CPUs: 0 if near, or unknown */
    uint64_t memory_bytes;
    uint64_t allocated_bytes; /* by StarKV, now */
    /* StarKV's own work and copies, since the device was started. */
    uint64_t tasks_run;
    uint64_t kernels_run;
    uint64_t bytes_from_host;
    uint64_t bytes_to_host;
    uint64_t bytes_from_peers;
} skv_device_info;

/* 0 for a null runtime. */
SKV_API int skv_device_count(const skv_runtime *runtime);

/* Fills `info`, whose `size` the caller has set. */
SKV_API skv_status skv_device_describe(skv_runtime *runtime, int device, skv_device_info *info);

/* As skv_tensor_create() and skv_sparse_create(), on a device or on SKV_HOST.
 *
 * skv_tensor_data() and skv_sparse_ids() then give CUDA device pointers or, for OpenCL, addresses
 * that only skv_copy() can follow. A task on a CPU gets a host copy of a dense tensor. */
SKV_API skv_status skv_tensor_create_on(skv_runtime *runtime, int device, skv_dtype dtype, int ndim,
                                        const int64_t *shape, skv_tensor **tensor);
SKV_API skv_status skv_sparse_create_on(skv_runtime *runtime, int device, skv_dtype dtype, int ndim,
                                        const int64_t *shape, skv_tensor **tensor);

/* As skv_tensor_wrap(), for memory on one of the runtime's CUDA devices. */
SKV_API skv_status skv_tensor_wrap_cuda(skv_runtime *runtime, void *data, skv_dtype dtype, int ndim,
                                        const int64_t *shape, skv_tensor **tensor);

/* SKV_HOST also for a null tensor. */
SKV_API int skv_tensor_device(const skv_tensor *tensor);

/* memmove() between host memory, the memory of tensors, and that of the runtime's CUDA devices. It
 * has ended when it returns, and is not ordered with other work: wait for the tensors first, or
 * call it in a task. */
SKV_API skv_status skv_copy(void *to, const void *from, size_t bytes);

/* ---- The caller's CUDA streams; `stream` is a cudaStream_t of the tensor's device ----
 *
 *     skv_cuda_acquire(gradient, SKV_WRITE, stream);
 *     backward<<<..., stream>>>(...);
 *     skv_cuda_release(gradient, SKV_WRITE, stream);
 *     skv_pushpull(store, key, gradient, weight, priority);      starts when the kernel has ended
 *
 * Neither synchronises a device or a stream. */

/* What is queued on the stream from now on may use the tensor. Blocks as skv_wait_read() or
 * skv_wait_write() does for StarKV's own work on it, and reports as they do. For what earlier
 * releases left running, the stream waits by an event; the caller waits too only if StarKV has had
 * work on the tensor since the last acquire, or after any skv_tensor_handle().
 *
 * It reserves nothing: submit no other work on the tensor before the release. */
SKV_API skv_status skv_cuda_acquire(skv_tensor *tensor, skv_access access, void *stream);

/* Later work on the tensor waits, by an event, for what is on the stream now. Does not block. If
 * that work fails, or takes longer than the runtime's time-out, the next wait reports it and a
 * written tensor is marked. */
SKV_API skv_status skv_cuda_release(skv_tensor *tensor, skv_access access, void *stream);

#endif
