/* What training the linear stack should give with clipping or with bfloat16 on the wire, worked out
 * with no help from the store but plain sums. */
#ifndef TOOLS_STACK_EXPECTED_H
#define TOOLS_STACK_EXPECTED_H

#include "tools/linear_stack.h"

enum treatment {
    CLIPPED_TO_HALF, /* each step's limit is half the norm of its gradient */
    ROUNDED_TO_BFLOAT16
};

/* The tensors go with the job. */
struct expectation {
    skv_tensor *weights; /* (depth, width * width) */
    skv_tensor *limits;  /* float64 (steps): for CLIPPED_TO_HALF */
    double distance;     /* of those weights from the first ones, in the 2-norm */
};

/* Trains the stack by hand from its first weights. All ranks call it. */
skv_status stack_expect(const struct linear_stack *stack, enum treatment treatment, int64_t steps,
                        struct expectation *expectation);

/* Fails unless the stack's weights, which must have arrived, are close to the expected ones. */
skv_status stack_check_expected(const struct linear_stack *stack,
                                const struct expectation *expectation, const char *name);

#endif
