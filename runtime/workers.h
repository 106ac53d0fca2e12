/* StarPU's workers: started by us, or adopted from the caller or from another runtime. */
#ifndef SKV_RUNTIME_WORKERS_H
#define SKV_RUNTIME_WORKERS_H

#include "runtime/placement.h"

#include <starkv/runtime.h>

skv_status skv__workers_start(const skv_runtime_options *options,
                              const struct skv__placement *placement);
void skv__workers_stop(void);

int skv__worker_count(void);
const char *skv__policy_name(void);

#endif
