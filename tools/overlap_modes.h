/* The ways in which the overlap benchmark runs its workload. */
#ifndef TOOLS_OVERLAP_MODES_H
#define TOOLS_OVERLAP_MODES_H

#include "tools/stack_expected.h"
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
    MODE_NORM,       /* MODE_PRIORITY with a limit on the norm, which halves every gradient */
    MODE_BFLOAT16,   /* MODE_PRIORITY with bfloat16 on the wire */
    MODE_COUNT
};

/* These modes give weights of their own. */
static inline bool mode_treats_gradients(enum mode mode)
{
    return mode == MODE_NORM || mode == MODE_BFLOAT16;
}

extern const char *const mode_names[MODE_COUNT];

struct mode_run {
    const struct linear_stack *stack;
    int64_t timed_steps;
    const char *trace_path;                  /* for MODE_TRACED; null: a temporary file */
    struct expectation expected[MODE_COUNT]; /* of those that treat gradients */
    /* Of the last run. The step after the timed ones tells when they ended. */
    struct step_times times[WARM_UP_STEPS + MAX_TIMED_STEPS + 1];
};

/* All ranks call it once for a mode that treats gradients, before its first run. */
skv_status mode_prepare(struct mode_run *run, enum mode mode);

/* Trains the stack from its present weights, and gives this rank's median step time. All ranks call
 * it; it ends with a barrier. */
skv_status mode_time(struct mode_run *run, enum mode mode, double *step_ms);

#endif
