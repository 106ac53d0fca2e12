/* Recording a job's schedule as one Chrome-trace JSON file, for `starkv report` and Perfetto.
 *
 * STARKV_TRACE=FILE records from skv_runtime_create() to skv_runtime_destroy(), with no call here.
 */
#ifndef STARKV_TRACE_H
#define STARKV_TRACE_H

#include <starkv/base.h>

typedef struct skv_trace_options {
    size_t size;
    /* The most memory for this rank's events. Beyond it the oldest are dropped, and the trace says
     * so. Default: STARKV_TRACE_MEMORY, which counts MiB, or else 64 MiB. */
    int64_t memory_bytes;
} skv_trace_options;

/* Every rank calls both, and each call waits for the other ranks, but not for pending work: the
 * trace has what was submitted after the start and has ended by the stop.
 *
 * Rank 0 creates the file at the start and writes it at the stop; the others' `path` is not used.
 * A start first ends a trace that STARKV_TRACE began. skv_runtime_destroy() stops a trace too. */
SKV_API skv_status skv_trace_start(skv_runtime *runtime, const char *path,
                                   const skv_trace_options *options);
SKV_API skv_status skv_trace_stop(skv_runtime *runtime);

/* The calls below cannot fail, may be made inside a task, and cost a few nanoseconds while nothing
 * is being recorded. They ignore a null runtime. Names are cut at 1,024 bytes. */

SKV_API bool skv_trace_is_on(const skv_runtime *runtime);

/* Ends the training step of this name that the last such call began, and begins the next. Call it
 * at any one place in the loop. A graph does it by itself. Null stands for "step". */
SKV_API void skv_trace_step(skv_runtime *runtime, const char *name);

/* A stretch of the caller's own work. It owns nothing, so it need not be ended. */
typedef struct skv_span {
    skv_runtime *runtime;
    const char *name;
    double start;
} skv_span;

/* `name` and the runtime must outlast it. The span is shown on the thread that ends it. */
SKV_API skv_span skv_span_begin(skv_runtime *runtime, const char *name);
SKV_API void skv_span_end(skv_span span);

#endif
