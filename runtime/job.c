#include "runtime/job.h"

#include "runtime/runtime.h"
#include "runtime/service.h"

#include <starpu.h>

void skv__job_run(struct skv__job *job)
{
    skv_runtime *runtime = job->runtime;
    struct skv__event *event = job->event;
    skv__event_run_here(event);
    job->run(job);
    skv__event_close(event);
    skv__counter_done(runtime, &runtime->jobs);
}

static void run_job(void **buffers, void *job)
{
    (void)buffers;
    skv__job_run(job);
}

static struct starpu_codelet job_codelet = {
    .where = STARPU_CPU,
    .cpu_funcs = {run_job},
    .name = "starkv_job",
};

static void give_to_starpu(struct skv__job *job, const struct skv__label *label)
{
    struct starpu_task *task = starpu_task_create();
    task->cl = &job_codelet;
    task->cl_arg = job;
    task->name = label->kind;
    task->priority = label->priority;
    /* StarPU refuses a task only if there is no CPU worker, which the runtime has ruled out. */
    int refused = starpu_task_submit(task);
    (void)refused;
}

void skv__job_submit(skv_runtime *runtime, struct skv__job *job, void (*run)(struct skv__job *),
                     const struct skv__label *label)
{
    *job = (struct skv__job){run, runtime, skv__event_open(&runtime->recorder, label, 0)};
    skv__counter_add(&runtime->jobs);
    give_to_starpu(job, label);
}

void skv__job_submit_aside(skv_runtime *runtime, struct skv__job *job,
                           void (*run)(struct skv__job *), const struct skv__label *label)
{
    *job = (struct skv__job){run, runtime, skv__event_open(&runtime->recorder, label, 0)};
    skv__counter_add(&runtime->jobs);
    if (!skv__service_take(runtime, job, label->priority))
        give_to_starpu(job, label);
}
