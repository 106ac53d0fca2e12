/* The overlap benchmark's workload: square linear layers, fitted to a fixed batch by SGD. */
#ifndef TOOLS_LINEAR_STACK_H
#define TOOLS_LINEAR_STACK_H

#include "examples/common/job.h"

#define STACK_MAX_LAYERS 128

/* Layer k's weight is the integer key k. */
struct stack_layer {
    skv_tensor *weight;   /* (width, width) */
    skv_tensor *gradient; /* (width, width) */
    skv_tensor *input;    /* (batch, width): the output of the layer before, or the data */
    skv_tensor *output;   /* (batch, width) */
    skv_tensor *delta;    /* (batch, width): the loss's gradient with respect to the output */
    char forward_name[24];
    char backward_name[24];
};

/* The tensors are the library's, and go with the job. */
struct linear_stack {
    const struct job *job;
    int depth;
    int width;
    int batch;
    struct stack_layer layers[STACK_MAX_LAYERS];
    skv_tensor *target; /* (batch, width) */
    skv_optimizer sgd;  /* the store's */
};

/* All ranks call these two. The second puts the first weights in the layers and in the store, and
 * ends with a barrier; call it before the first pass. */
skv_status stack_create(const struct job *job, int depth, int width, int batch,
                        struct linear_stack *stack);
skv_status stack_reset(const struct linear_stack *stack);

/* Fails if a weight or a gradient is infinite, NaN or denormal, which would distort the times. */
skv_status stack_checksum(const struct linear_stack *stack, uint32_t *checksum);

/* ---- The arithmetic; each function writes its last argument ---- */

void stack_output(const struct linear_stack *stack, const float *input, const float *weight,
                  float *output);
void stack_last_delta(const struct linear_stack *stack, const float *output, const float *target,
                      float *delta);
void stack_input_delta(const struct linear_stack *stack, const float *delta, const float *weight,
                       float *input_delta);
void stack_gradient(const struct linear_stack *stack, const float *delta, const float *input,
                    float *gradient);

#endif
