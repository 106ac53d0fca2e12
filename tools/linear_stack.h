/* The overlap benchmark's workload: square linear layers, fitted to a fixed batch by SGD. */
#ifndef TOOLS_LINEAR_STACK_H
#define TOOLS_LINEAR_STACK_H

#include "examples/common/job.h"

#define STACK_MAX_LAYERS 128

struct stack_layer {
    skv_tensor *weight;   /* (width, width) */
    skv_tensor *gradient; /* (width, width) */
    skv_tensor *output;   /* (batch, width) */
};

/* The tensors are the library's, and go with the job. */
struct linear_stack {
    const struct job *job;
    int depth;
    int width;
    int batch;
    struct stack_layer layers[STACK_MAX_LAYERS];
    skv_tensor *input, *target, *deltas[2]; /* (batch, width) */
};

/* Of the last passes, by layer. */
struct layer_times {
    double gradient_ready_ms[STACK_MAX_LAYERS]; /* since the start of the backward pass */
    double forward_ms[STACK_MAX_LAYERS];
};

/* All ranks call these two. The second puts the first weights in the layers and in the store, and
 * ends with a barrier; call it before the first pass. */
skv_status stack_create(const struct job *job, int depth, int width, int batch,
                        struct linear_stack *stack);
skv_status stack_reset(const struct linear_stack *stack);

skv_status stack_forward(const struct linear_stack *stack, struct layer_times *times);

/* With a null store it only computes. */
skv_status stack_backward(const struct linear_stack *stack, skv_store *store,
                          struct layer_times *times);

/* Fails if a weight or a gradient is infinite, NaN or denormal, which would distort the times. */
skv_status stack_checksum(const struct linear_stack *stack, uint32_t *checksum);

#endif
