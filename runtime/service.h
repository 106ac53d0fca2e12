/* Threads beside StarPU's workers, for jobs that other ranks are waiting for and that must not
 * queue behind this rank's own tasks. They exist only once something has asked for them. */
#ifndef SKV_RUNTIME_SERVICE_H
#define SKV_RUNTIME_SERVICE_H

#include "runtime/job.h"

skv_status skv__service_start(const char *call, skv_runtime *runtime);

/* Once no job is pending. */
void skv__service_stop(skv_runtime *runtime);

/* False without memory. */
bool skv__service_take(skv_runtime *runtime, struct skv__job *job, int priority);

/* For a thread of another layer that does such work. The name has at most 15 bytes. */
void skv__become_service_thread(const char *name);

bool skv__is_service_thread(void);

#endif
