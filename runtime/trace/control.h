/* Starting and stopping a trace, on all ranks. */
#ifndef SKV_RUNTIME_TRACE_CONTROL_H
#define SKV_RUNTIME_TRACE_CONTROL_H

#include "runtime/error.h"

/* Starts one if rank 0 has STARKV_TRACE: launchers do not pass variables to every host. */
skv_status skv__trace_start_if_asked(const char *call, skv_runtime *runtime);

/* For a runtime that is going. The first writes its trace, if it has one, and gives a failure that
 * no call has reported; the second does not wait for other ranks, and writes nothing. */
struct skv__error *skv__trace_finish(const char *call, skv_runtime *runtime);
void skv__trace_abandon(skv_runtime *runtime);

#endif
