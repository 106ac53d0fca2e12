#include "examples/sparse/model.h"

void linear_forward(const struct batch *batch, const struct parameters *parameters,
                    const struct activations *activations)
{
    for (size_t e = 0; e < batch->examples; e++) {
        float score = *parameters->bias;
        for (size_t t = batch->starts[e]; t < batch->starts[e + 1]; t++)
            score += parameters->weights[batch->terms[t].row] * batch->terms[t].value;
        activations->scores[e] = score;
    }
}

void linear_backward(const struct batch *batch, const struct parameters *parameters,
                     const struct activations *activations, const struct parameters *gradients)
{
    (void)parameters;
    *gradients->bias = 0;
    for (size_t row = 0; row < batch->rows; row++)
        gradients->weights[row] = 0;
    for (size_t e = 0; e < batch->examples; e++) {
        const float delta = activations->deltas[e];
        *gradients->bias += delta;
        for (size_t t = batch->starts[e]; t < batch->starts[e + 1]; t++)
            gradients->weights[batch->terms[t].row] += delta * batch->terms[t].value;
    }
}
