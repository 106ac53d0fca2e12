/* The dense networks' mathematics: plain functions on rows, which know nothing of the store.
 * A delta is the loss's gradient with respect to an activation. */
#ifndef EXAMPLES_DENSE_LAYERS_H
#define EXAMPLES_DENSE_LAYERS_H

#include "examples/common/random.h"

/* Its parameters are one array: the weights (outputs, inputs), followed by the biases (outputs). */
struct linear {
    int inputs;
    int outputs;
};

size_t linear_parameter_count(struct linear linear);

/* He's uniform initialisation. */
void linear_initialise(struct linear linear, struct random *random, float *parameters);

/* out (rows, outputs) = in (rows, inputs) * weights^T + biases */
void linear_output(struct linear linear, size_t rows, const float *in, const float *parameters,
                   float *out);

/* in_delta (rows, inputs) = out_delta (rows, outputs) * weights */
void linear_input_delta(struct linear linear, size_t rows, const float *out_delta,
                        const float *parameters, float *in_delta);

/* The weights' gradient is out_delta^T * in; the biases' is the sum of out_delta's rows. */
void linear_gradient(struct linear linear, size_t rows, const float *out_delta, const float *in,
                     float *gradient);

void relu(size_t count, float *values);

/* `in_delta` may be `out_delta`. */
void relu_input_delta(size_t count, const float *out_delta, const float *out, float *in_delta);

/* Sums over examples. */
struct score {
    double examples;
    double loss;
    double correct;
};

/* Softmax and cross-entropy on logits (rows, CLASSES). Adds the rows to `score`, and sets `deltas`,
 * unless it is null, to the gradient of `scale` times their summed loss. */
void softmax_loss(size_t rows, const float *logits, const int32_t *labels, float scale,
                  float *deltas, struct score *score);

#endif
