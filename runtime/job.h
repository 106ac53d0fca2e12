/* The library's own StarPU tasks. They are ready when submitted: whoever submits one already holds
 * the tensors that it touches. */
#ifndef SKV_RUNTIME_JOB_H
#define SKV_RUNTIME_JOB_H

#include "runtime/trace/event.h"

/* Embedded in what it works on. `run` may free it or submit it again. */
struct skv__job {
    void (*run)(struct skv__job *job);
    skv_runtime *runtime;
    struct skv__event *event;
};

/* Never runs the job on the calling thread, so locks may be held. The label gives its priority, and
 * its `kind` is its name. */
void skv__job_submit(skv_runtime *runtime, struct skv__job *job, void (*run)(struct skv__job *),
                     const struct skv__label *label);

/* The same, on a service thread, which must have been started. */
void skv__job_submit_aside(skv_runtime *runtime, struct skv__job *job,
                           void (*run)(struct skv__job *), const struct skv__label *label);

/* For the thread that takes the job. */
void skv__job_run(struct skv__job *job);

#endif
