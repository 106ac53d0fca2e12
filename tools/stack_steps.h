/* Two ways to train the linear stack, which give the same weights. Each runs `steps` steps with no
 * barrier between them, and notes their times in `times[0]` to `times[steps - 1]`. */
#ifndef TOOLS_STACK_STEPS_H
#define TOOLS_STACK_STEPS_H

#include "tools/linear_stack.h"

struct step_times {
    double backward_start_ms; /* on the wall clock */
    /* By layer, and only from the loop. */
    double forward_ms[STACK_MAX_LAYERS];
    double gradient_ready_ms[STACK_MAX_LAYERS]; /* since the start of the backward pass */
};

/* The caller's own loop, which gives layer k the priority -k. With a null store it only computes.
 * `max_norms`, unless it is null, has a limit for each step's gradient. In a trace its steps have
 * that name, and go from one backward pass to the next. */
skv_status stack_run_loop(const struct linear_stack *stack, skv_store *store,
                          const double *max_norms, const char *name, int64_t steps,
                          struct step_times *times);

enum graph_priorities {
    PRIORITIES_DERIVED,
    PRIORITIES_BY_HAND /* the keys have those of the loop */
};

skv_status stack_run_graph(const struct linear_stack *stack, enum graph_priorities priorities,
                           const char *name, int64_t steps, struct step_times *times);

#endif
