/* A task at a given place: holds on its tensors, and then a job. A StarPU task would release its
 * buffers before we could complete its work. */
#include "runtime/task.h"

#include "runtime/job.h"
#include "runtime/runtime.h"
#include "runtime/tensor.h"
#include "runtime/util.h"

struct skv__placed_task {
    struct skv__task *task;
    struct skv__task_setting setting;
    skv_use *uses;
    struct skv__job job;
    struct skv__error *failure; /* of an input, or of the function */
    atomic_size_t awaited;      /* the holds, and the end of the submission */
    struct skv__hold holds[];
};

static void run(struct skv__job *job)
{
    struct skv__placed_task *placed = SKV__CONTAINER(job, struct skv__placed_task, job);
    placed->failure = skv__task_call(placed->task, NULL, NULL);
}

static void finish(struct skv__job *job, struct skv__error *failure)
{
    struct skv__placed_task *placed = SKV__CONTAINER(job, struct skv__placed_task, job);
    struct skv__task *task = placed->task;
    /* Failed work is the likelier cause of what the function reports. */
    if (failure) {
        skv__error_release(placed->failure);
        placed->failure = skv__error_new(failure->status, "task \"%s\" failed on rank %d: %s",
                                         task->name, task->runtime->rank, failure->message);
        skv__error_release(failure);
    }
    skv__event_resume_here(task->event);
    skv__task_conclude(task, skv__error_retain(placed->failure));
    for (size_t i = 0; i < task->distinct_count; i++)
        skv__hold_release(&placed->holds[i]);
    if (placed->setting.ended)
        placed->setting.ended(task->argument, placed->failure);
    skv__error_release(placed->failure);
    free(placed);
    skv__task_end(task);
}

static void count_arrival(struct skv__placed_task *placed)
{
    if (atomic_fetch_sub(&placed->awaited, 1) > 1)
        return;
    struct skv__job_spec spec = {
        run, finish, placed->setting.place,
        .label = {.priority = placed->task->priority, .kind = "starkv_task"}};
    skv__job_start_unrecorded(placed->task->runtime, &placed->job, &spec);
}

static void granted(struct skv__hold *hold)
{
    count_arrival(hold->context);
}

skv_status skv__placed_new(const char *call, skv_runtime *runtime, const skv_task *description,
                           const struct skv__task_setting *setting,
                           struct skv__placed_task **result)
{
    struct skv__task *task;
    skv_status status = skv__task_new(call, runtime, description, setting->subject, &task);
    if (status != SKV_OK)
        return status;
    struct skv__placed_task *placed =
        malloc(sizeof *placed + task->use_count * (sizeof *placed->holds + sizeof *placed->uses));
    if (!placed) {
        skv__task_end(task);
        return SKV__NO_MEMORY(call);
    }
    *placed = (struct skv__placed_task){task, *setting,
                                        .uses = (skv_use *)(placed->holds + task->use_count)};
    for (size_t i = 0; i < task->use_count; i++)
        placed->uses[i] = description->uses[i];
    *result = placed;
    return SKV_OK;
}

void skv__placed_discard(struct skv__placed_task *placed)
{
    skv__task_end(placed->task);
    free(placed);
}

void skv__placed_submit(struct skv__placed_task *placed)
{
    struct skv__task *task = placed->task;
    task->watch = placed->setting.watch;
    if (task->watch)
        skv__counter_add(&task->watch->pending);
    skv__task_attach(task, placed->uses);
    placed->awaited = task->distinct_count + 1;
    for (size_t i = 0; i < task->distinct_count; i++) {
        placed->holds[i] =
            (struct skv__hold){task->distinct[i], granted, .context = placed, .of_operation = true};
        skv__hold_request(&placed->holds[i]);
    }
    count_arrival(placed);
}

skv_status skv__submit_at(skv_runtime *runtime, const skv_task *description,
                          struct skv__device *place)
{
    const char *call = description->name ? description->name : "skv_submit";
    struct skv__placed_task *placed;
    skv_status status = skv__placed_new(call, runtime, description,
                                        &(struct skv__task_setting){.place = place}, &placed);
    if (status != SKV_OK)
        return status;
    pthread_mutex_lock(&runtime->submit_lock);
    skv__placed_submit(placed);
    pthread_mutex_unlock(&runtime->submit_lock);
    return SKV_OK;
}
