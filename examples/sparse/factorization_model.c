/* With v = factors and sums[f] = sum of v[i][f] * x[i], the pairs cost one pass over the features,
 * and the score's gradient with respect to v[i][f] is x[i] * (sums[f] - v[i][f] * x[i]). */
#include "examples/sparse/model.h"

void factorization_forward(const struct batch *batch, const struct parameters *parameters,
                           const struct activations *activations)
{
    linear_forward(batch, parameters, activations);
    const size_t width = parameters->factor_count;
    for (size_t e = 0; e < batch->examples; e++) {
        float *sums = activations->factor_sums + e * width;
        for (size_t f = 0; f < width; f++)
            sums[f] = 0;
        /* Each feature meets the sum of those before it. The usual difference of squares would
         * lose the small terms beside a large one. */
        float pairs = 0;
        for (size_t t = batch->starts[e]; t < batch->starts[e + 1]; t++) {
            const float x = batch->terms[t].value;
            const float *factors = parameters->factors + batch->terms[t].row * width;
            for (size_t f = 0; f < width; f++) {
                pairs += sums[f] * factors[f] * x;
                sums[f] += factors[f] * x;
            }
        }
        activations->scores[e] += pairs;
    }
}

void factorization_backward(const struct batch *batch, const struct parameters *parameters,
                            const struct activations *activations,
                            const struct parameters *gradients)
{
    linear_backward(batch, parameters, activations, gradients);
    const size_t width = parameters->factor_count;
    for (size_t i = 0; i < batch->rows * width; i++)
        gradients->factors[i] = 0;
    for (size_t e = 0; e < batch->examples; e++) {
        const float delta = activations->deltas[e];
        const float *sums = activations->factor_sums + e * width;
        for (size_t t = batch->starts[e]; t < batch->starts[e + 1]; t++) {
            const float x = batch->terms[t].value;
            const float *factors = parameters->factors + batch->terms[t].row * width;
            float *gradient = gradients->factors + batch->terms[t].row * width;
            for (size_t f = 0; f < width; f++)
                gradient[f] += delta * x * (sums[f] - factors[f] * x);
        }
    }
}
