/* The runtime's options, with the environment and the defaults filled in. */
#ifndef SKV_RUNTIME_SETTINGS_H
#define SKV_RUNTIME_SETTINGS_H

#include <starkv/runtime.h>

skv_status skv__settings_read(const char *call, const skv_runtime_options *given,
                              skv_runtime_options *settings);

/* Turns the default into a real schedule. */
skv_status skv__resolve_schedule(const char *call, skv_schedule *schedule);
const char *skv__schedule_name(skv_schedule schedule);

/* STARKV_TRACE, or null; and STARKV_TRACE_MEMORY, or its default. */
const char *skv__trace_path(void);
skv_status skv__resolve_trace_memory(const char *call, int64_t *bytes);

#endif
