/* Functions that run as tasks on tensors. */
#ifndef SKV_RUNTIME_TASK_H
#define SKV_RUNTIME_TASK_H

#include "runtime/device/device.h"
#include "runtime/error.h"
#include "runtime/trace/event.h"
#include "runtime/wait.h"

/* The two halves of skv_submit(). The first checks the caller's task and copies it, but not what it
 * points to. `watch` may be null, and hears nothing of a task that is refused. */
skv_status skv__task_read(const char *call, const skv_runtime *runtime, const skv_task *given,
                          skv_task *description);
skv_status skv__task_submit(const char *call, skv_runtime *runtime, const skv_task *description,
                            struct skv__watch *watch);

/* As skv_submit(), for the library's own tasks. The function runs inside work at `place`, on its
 * worker, and every tensor stays at its home. They are released when the work has ended, and its
 * failure marks the outputs. */
skv_status skv__submit_at(skv_runtime *runtime, const skv_task *description,
                          struct skv__device *place);

/* The same in two halves, for a call that submits several tasks or none. */
struct skv__placed_task;

struct skv__task_setting {
    struct skv__device *place;
    struct skv__subject subject; /* in a trace */
    struct skv__watch *watch;    /* may be null */
    /* May be null. Runs once the tensors are released, and borrows the failure, if there is one. */
    void (*ended)(void *argument, struct skv__error *failure);
};

/* The result is then either submitted, under submit_lock, or discarded. */
skv_status skv__placed_new(const char *call, skv_runtime *runtime, const skv_task *description,
                           const struct skv__task_setting *setting,
                           struct skv__placed_task **result);
void skv__placed_submit(struct skv__placed_task *placed);
void skv__placed_discard(struct skv__placed_task *placed);

/* ---- What the two ways of submitting share ---- */

struct skv__task {
    skv_runtime *runtime;
    struct skv__watch *watch;
    skv_task_function function;
    skv_cuda_function cuda_function;
    void *argument;
    bool owns_argument;
    int priority;
    char name[128];
    struct skv__event *event; /* until it has run */

    skv_use *distinct; /* each tensor once */
    size_t distinct_count;
    size_t *distinct_of_use;
    void **data;
    size_t use_count;
};

/* Gives a task that is pending until skv__task_end(). */
skv_status skv__task_new(const char *call, skv_runtime *runtime, const skv_task *description,
                         struct skv__subject subject, struct skv__task **task);

/* Takes the task's place in the trace's order. Needs submit_lock. */
void skv__task_attach(struct skv__task *task, const skv_use *uses);

/* Calls the CUDA function if there is a stream, or else the other, unless an input is marked. The
 * data are StarPU's buffers, or without those the tensors' own. */
struct skv__error *skv__task_call(struct skv__task *task, void **buffers, void *stream);

/* Before the tensors are released: marks the outputs, and takes over the failure. */
void skv__task_conclude(struct skv__task *task, struct skv__error *failure);

/* Afterwards: frees it. */
void skv__task_end(struct skv__task *task);

#endif
