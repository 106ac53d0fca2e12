#ifndef SKV_RUNTIME_TRACE_MARKS_H
#define SKV_RUNTIME_TRACE_MARKS_H

#include <starkv/trace.h>

/* As skv_trace_step(). `kind` is static, and says who marks it. */
void skv__mark_step(skv_runtime *runtime, const char *name, const char *kind);

#endif
