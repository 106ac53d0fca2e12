/* The two halves of skv_submit(). */
#ifndef SKV_RUNTIME_TASK_H
#define SKV_RUNTIME_TASK_H

#include "runtime/wait.h"

#include <starkv/task.h>

/* Checks the caller's task, and copies it, but not what it points to. */
skv_status skv__task_read(const char *call, const skv_runtime *runtime, const skv_task *given,
                          skv_task *description);

/* `watch` may be null, and hears nothing of a task that is refused. */
skv_status skv__task_submit(const char *call, skv_runtime *runtime, const skv_task *description,
                            struct skv__watch *watch);

#endif
