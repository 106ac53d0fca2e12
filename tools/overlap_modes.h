/* The ways in which the overlap benchmark runs its workload. */
#ifndef TOOLS_OVERLAP_MODES_H
#define TOOLS_OVERLAP_MODES_H

#include "tools/stack_steps.h"

enum {
    WARM_UP_STEPS = 2,
    MAX_TIMED_STEPS = 100
};

enum mode {
    MODE_COMPUTE, /* the loop, with no communication */
    MODE_PRIORITY,
    MODE_FIFO,
    MODE_SERIAL,
    MODE_GRAPH,
    MODE_GRAPH_HAND, /* the graph, with the loop's priorities for the keys */
    MODE_TRACED,     /* MODE_PRIORITY while a trace is recorded */
    MODE_COUNT
};

extern const char *const mode_names[MODE_COUNT];

struct mode_run {
    const struct linear_stack *stack;
    int64_t timed_steps;
    const char *trace_path; /* for MODE_TRACED; null: a temporary file */
    /* Of the last run. The step after the timed ones tells when they ended. */
    struct step_times times[WARM_UP_STEPS + MAX_TIMED_STEPS + 1];
};

/* Trains the stack from its present weights, and gives this rank's median step time. All ranks call
 * it; it ends with a barrier. */
skv_status mode_time(struct mode_run *run, enum mode mode, double *step_ms);

#endif
