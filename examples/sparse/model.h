/* The models' mathematics: plain functions on a batch's rows, which know nothing of the store.
 * An example's score is the log of the odds that it is positive. */
#ifndef EXAMPLES_SPARSE_MODEL_H
#define EXAMPLES_SPARSE_MODEL_H

#include "examples/sparse/batch.h"

/* A batch's parameters, or their gradients. */
struct parameters {
    float *bias;    /* (1) */
    float *weights; /* (rows) */
    float *factors; /* (rows, factor_count) */
    size_t factor_count;
};

/* What the passes over a batch hand on to each other. */
struct activations {
    float *scores;      /* (examples), from forward */
    float *factor_sums; /* (examples, factor_count), from forward */
    float *deltas;      /* (examples), from the loss: its gradient with respect to the scores */
};

typedef void forward_pass(const struct batch *batch, const struct parameters *parameters,
                          const struct activations *activations);

/* Overwrites `gradients` with their sums over the batch. */
typedef void backward_pass(const struct batch *batch, const struct parameters *parameters,
                           const struct activations *activations,
                           const struct parameters *gradients);

/* score = bias + sum of weights[i] * x[i] */
forward_pass linear_forward;
backward_pass linear_backward;

/* score = the linear score + sum over pairs i < j of dot(factors[i], factors[j]) * x[i] * x[j] */
forward_pass factorization_forward;
backward_pass factorization_backward;

#endif
