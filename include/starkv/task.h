/* The caller's own computations as tasks, ordered with store operations by the tensors they use. */
#ifndef STARKV_TASK_H
#define STARKV_TASK_H

#include <starkv/base.h>

typedef enum skv_access {
    SKV_READ = 1,
    SKV_WRITE = 2, /* overwrites all of it, so the tensor's earlier failure does not matter */
    SKV_READ_WRITE = 3
} skv_access;

typedef struct skv_use {
    skv_tensor *tensor;
    skv_access access;
} skv_use;

/* Runs on a worker. `data[i]` is the memory of the task's ith use or, for a row-sparse tensor, the
 * skv_tensor itself. It may submit more work, but must not wait. Any result but SKV_OK marks the
 * tensors that it writes: see skv_fail(). */
typedef skv_status (*skv_task_function)(void *const *data, void *argument);

/* The same on a GPU, which is the current device. `data[i]` is in its memory; a row-sparse tensor
 * stays where it is. It queues its work on `stream`, a cudaStream_t, and returns without waiting.
 * The task ends when that work has. */
typedef skv_status (*skv_cuda_function)(void *const *data, void *argument, void *stream);

typedef struct skv_task {
    size_t size;
    const char *name; /* for messages; copied */
    skv_task_function function;
    void *argument;
    /* If not 0, that many bytes at `argument` are copied, and the function gets the copy. */
    size_t argument_size;
    const skv_use *uses; /* copied; a tensor may be listed more than once */
    size_t use_count;
    int64_t priority; /* in the range of int */
    /* Beside `function`, or in its place. The task then runs on the GPU that holds its largest
     * output. If none does, it goes to the first free worker that it has a function for. */
    skv_cuda_function cuda_function;
} skv_task;

/* Queues the task and returns. If a tensor that it reads is marked with a failure when its turn
 * comes, the function is not called and the tensors that it writes get that mark. */
SKV_API skv_status skv_submit(skv_runtime *runtime, const skv_task *task);

#endif
