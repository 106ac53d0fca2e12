/* The caller's functions as StarPU tasks. */
#include "runtime/task.h"

#include "runtime/runtime.h"
#include "runtime/sized.h"
#include "runtime/tensor.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct user_task {
    skv_runtime *runtime;
    struct skv__watch *watch;
    skv_task_function function;
    void *argument;
    bool owns_argument;
    char name[128];
    struct skv__event *event; /* until it has run */

    skv_use *distinct; /* one for each StarPU buffer */
    size_t distinct_count;
    size_t *buffer_of_use;
    void **data;
    size_t use_count;
};

static void free_task(struct user_task *task)
{
    skv__event_discard(task->event);
    if (task->owns_argument)
        free(task->argument);
    free(task->distinct);
    free(task->buffer_of_use);
    free(task->data);
    free(task);
}

static struct skv__error *call_function(struct user_task *task, void **buffers)
{
    for (size_t i = 0; i < task->distinct_count; i++)
        if ((task->distinct[i].access & SKV_READ) && task->distinct[i].tensor->failure)
            return skv__error_retain(task->distinct[i].tensor->failure);

    for (size_t i = 0; i < task->use_count; i++) {
        size_t buffer = task->buffer_of_use[i];
        skv_tensor *tensor = task->distinct[buffer].tensor;
        task->data[i] = tensor->shape.is_sparse ? tensor : skv_buffer_data(buffers[buffer]);
    }
    skv__forget_message();
    atomic_fetch_add(&task->runtime->computing, 1);
    skv_status status = task->function(task->data, task->argument);
    atomic_fetch_sub(&task->runtime->computing, 1);
    if (status == SKV_OK)
        return NULL;
    return skv__error_new(skv__known_failure((int)status), "task \"%s\" failed on rank %d: %s",
                          task->name, task->runtime->rank, skv__message_or_status(status));
}

static void run_task(void **buffers, void *argument)
{
    struct user_task *task = argument;
    for (size_t i = 0; task->event && i < task->distinct_count; i++)
        skv__history_granted(task->event, task->distinct[i]);
    skv__event_run_here(task->event);
    struct skv__error *failure = call_function(task, buffers);
    if (failure)
        skv__log_failure(task->runtime, failure, task->watch ? (void *)task->watch : task->runtime);
    for (size_t i = 0; i < task->distinct_count; i++)
        if (task->distinct[i].access & SKV_WRITE)
            skv__error_assign(&task->distinct[i].tensor->failure, failure);
    skv__error_release(failure);
    for (size_t i = 0; task->event && i < task->distinct_count; i++)
        skv__history_release(task->event, task->distinct[i]);
    skv__event_close(task->event);
    task->event = NULL;
}

/* Runs after StarPU has released the task's tensors. */
static void task_ended(void *argument)
{
    struct user_task *task = argument;
    skv_runtime *runtime = task->runtime;
    struct skv__watch *watch = task->watch;
    free_task(task);
    atomic_fetch_add(&runtime->activity, 1);
    if (watch && watch->task_ended)
        watch->task_ended(watch);
    if (watch)
        skv__counter_done(runtime, &watch->pending);
    skv__counter_done(runtime, &runtime->pending);
}

static struct starpu_codelet task_codelet = {
    .where = STARPU_CPU,
    .cpu_funcs = {run_task},
    .nbuffers = STARPU_VARIABLE_NBUFFERS,
    .name = "starkv_task",
};

static skv_status check_task(const char *call, const skv_runtime *runtime, const skv_task *task)
{
    if (!task->function)
        return SKV__NULL_ARGUMENT(call, "the task's function");
    if (task->argument_size > 0 && !task->argument)
        return SKV__NULL_ARGUMENT(call, "the argument to copy");
    if (task->use_count > 0 && !task->uses)
        return SKV__NULL_ARGUMENT(call, "the list of uses");
    if (task->use_count > INT_MAX)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %zu uses are too many", call, task->use_count);
    if (task->priority < INT_MIN || task->priority > INT_MAX)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: the priority is outside the range of int", call);
    for (size_t i = 0; i < task->use_count; i++) {
        const skv_use *use = &task->uses[i];
        const char *problem = skv__tensor_problem(use->tensor, runtime);
        if (problem)
            return SKV__FAIL(SKV_ERR_INVALID, "%s: the tensor of use %zu %s", call, i, problem);
        if (use->access < SKV_READ || use->access > SKV_READ_WRITE)
            return SKV__FAIL(SKV_ERR_INVALID, "%s: use %zu has the unknown access %d", call, i,
                             (int)use->access);
    }
    return SKV_OK;
}

static struct user_task *new_task(skv_runtime *runtime, const skv_task *description)
{
    struct user_task *task = malloc(sizeof *task);
    if (!task)
        return NULL;
    size_t slots = description->use_count + 1;
    bool copies = description->argument_size > 0;
    *task = (struct user_task){
        .runtime = runtime,
        .function = description->function,
        .argument = copies ? malloc(description->argument_size) : description->argument,
        .owns_argument = copies,
        .distinct = calloc(slots, sizeof *task->distinct),
        .buffer_of_use = calloc(slots, sizeof *task->buffer_of_use),
        .data = calloc(slots, sizeof *task->data),
        .use_count = description->use_count,
    };
    if (!task->distinct || !task->buffer_of_use || !task->data || (copies && !task->argument)) {
        free_task(task);
        return NULL;
    }
    if (copies)
        memcpy(task->argument, description->argument, description->argument_size);
    snprintf(task->name, sizeof task->name, "%s", description->name ? description->name : "");
    return task;
}

/* Needs submit_lock. */
static bool attach_tensors(struct user_task *task, const skv_use *uses, struct starpu_task *node)
{
    for (size_t i = 0; i < task->use_count; i++)
        task->buffer_of_use[i] = skv__uses_add(task->distinct, &task->distinct_count, uses[i]);
    if (task->distinct_count > STARPU_NMAXBUFS) {
        /* StarPU frees both with the task. */
        node->dyn_handles = calloc(task->distinct_count, sizeof *node->dyn_handles);
        node->dyn_modes = calloc(task->distinct_count, sizeof *node->dyn_modes);
        if (!node->dyn_handles || !node->dyn_modes)
            return false;
    }
    node->nbuffers = (int)task->distinct_count;
    for (size_t i = 0; i < task->distinct_count; i++) {
        skv__history_queue(task->event, task->distinct[i]);
        if (task->distinct[i].access & SKV_WRITE)
            task->distinct[i].tensor->stamp = 0;
        STARPU_TASK_SET_HANDLE(node, task->distinct[i].tensor->handle, i);
        (node->dyn_modes ? node->dyn_modes : node->modes)[i] =
            skv__starpu_mode(task->distinct[i].access);
    }
    return true;
}

skv_status skv__task_read(const char *call, const skv_runtime *runtime, const skv_task *given,
                          skv_task *description)
{
    skv_status status = skv__sized_read(call, given, description, sizeof *description);
    return status == SKV_OK ? check_task(call, runtime, description) : status;
}

skv_status skv__task_submit(const char *call, skv_runtime *runtime, const skv_task *description,
                            struct skv__watch *watch)
{
    struct user_task *submitted = new_task(runtime, description);
    if (!submitted)
        return SKV__NO_MEMORY(call);

    skv_status status = SKV_OK;
    struct starpu_task *node = starpu_task_create();
    node->cl = &task_codelet;
    node->cl_arg = submitted;
    node->callback_func = task_ended;
    node->callback_arg = submitted;
    node->priority = skv__scheduled_priority(runtime, (int)description->priority);
    struct skv__label label = {SKV__TASK_EVENT, node->priority,
                               .name = description->name ? description->name : "task"};
    submitted->event =
        skv__event_open(&runtime->recorder, &label, skv__most_needs(description->use_count));

    submitted->watch = watch;
    if (watch)
        skv__counter_add(&watch->pending);
    skv__counter_add(&runtime->pending);
    pthread_mutex_lock(&runtime->submit_lock);
    if (!attach_tensors(submitted, description->uses, node))
        status = SKV__NO_MEMORY(call);
    else if (starpu_task_submit(node) != 0)
        status = SKV__FAIL(SKV_ERR_SYSTEM, "%s: StarPU has no worker for the task", call);
    pthread_mutex_unlock(&runtime->submit_lock);
    if (status != SKV_OK) {
        node->destroy = 0;
        starpu_task_destroy(node);
        submitted->watch = NULL;
        if (watch)
            skv__counter_done(runtime, &watch->pending);
        task_ended(submitted);
    }
    return status;
}

skv_status skv_submit(skv_runtime *runtime, const skv_task *task)
{
    if (!runtime || !task)
        return SKV__NULL_ARGUMENT(__func__, runtime ? "task" : "runtime");
    skv_task description;
    skv_status status = skv__task_read(__func__, runtime, task, &description);
    return status == SKV_OK ? skv__task_submit(__func__, runtime, &description, NULL) : status;
}
