/* The library's own StarPU tasks. They are ready when submitted: whoever submits one already holds
 * the tensors that it touches. */
#ifndef SKV_RUNTIME_JOB_H
#define SKV_RUNTIME_JOB_H

#include <starkv/base.h>

/* Embedded in what it works on. `run` may free it or submit it again. */
struct skv__job {
    void (*run)(struct skv__job *job);
    skv_runtime *runtime;
};

/* Never runs the job on the calling thread, so locks may be held. `name` must stay valid. */
void skv__job_submit(skv_runtime *runtime, struct skv__job *job, void (*run)(struct skv__job *),
                     const char *name, int priority);

/* The same, on a service thread, which must have been started. */
void skv__job_submit_aside(skv_runtime *runtime, struct skv__job *job,
                           void (*run)(struct skv__job *), const char *name, int priority);

/* For the thread that takes the job. */
void skv__job_run(struct skv__job *job);

#endif
