#include "examples/dense/layers.h"

#include "examples/dense/fashion_mnist.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

static size_t weight_count(struct linear linear)
{
    return (size_t)linear.outputs * (size_t)linear.inputs;
}

size_t linear_parameter_count(struct linear linear)
{
    return weight_count(linear) + (size_t)linear.outputs;
}

void linear_initialise(struct linear linear, struct random *random, float *parameters)
{
    random_fill(random, parameters, weight_count(linear), sqrtf(6 / (float)linear.inputs));
    memset(parameters + weight_count(linear), 0, (size_t)linear.outputs * sizeof(float));
}

void linear_output(struct linear linear, size_t rows, const float *in, const float *parameters,
                   float *out)
{
    const size_t outputs = (size_t)linear.outputs;
    for (size_t row = 0; row < rows; row++)
        memcpy(out + row * outputs, parameters + weight_count(linear), outputs * sizeof(float));
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)rows, linear.outputs, linear.inputs,
                1, in, linear.inputs, parameters, linear.inputs, 1, out, linear.outputs);
}

void linear_input_delta(struct linear linear, size_t rows, const float *out_delta,
                        const float *parameters, float *in_delta)
{
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)rows, linear.inputs, linear.outputs,
                1, out_delta, linear.outputs, parameters, linear.inputs, 0, in_delta,
                linear.inputs);
}

void linear_gradient(struct linear linear, size_t rows, const float *out_delta, const float *in,
                     float *gradient)
{
    cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, linear.outputs, linear.inputs, (int)rows,
                1, out_delta, linear.outputs, in, linear.inputs, 0, gradient, linear.inputs);
    const size_t outputs = (size_t)linear.outputs;
    float *bias_gradient = gradient + weight_count(linear);
    memset(bias_gradient, 0, outputs * sizeof(float));
    for (size_t row = 0; row < rows; row++)
        cblas_saxpy(linear.outputs, 1, out_delta + row * outputs, 1, bias_gradient, 1);
}

/* Indexed by "is positive": a branch on the sign would be mispredicted half the time. */
static const float relu_slope[] = {0, 1};

void relu(size_t count, float *values)
{
    for (size_t i = 0; i < count; i++)
        values[i] *= relu_slope[values[i] > 0];
}

void relu_input_delta(size_t count, const float *out_delta, const float *out, float *in_delta)
{
    for (size_t i = 0; i < count; i++)
        in_delta[i] = out_delta[i] * relu_slope[out[i] > 0];
}

void softmax_loss(size_t rows, const float *logits, const int32_t *labels, float scale,
                  float *deltas, struct score *score)
{
    for (size_t row = 0; row < rows; row++, logits += CLASSES) {
        const int label = labels[row];
        int best = 0;
        for (int c = 1; c < CLASSES; c++)
            if (logits[c] > logits[best])
                best = c;
        float odds[CLASSES];
        float total = 0;
        for (int c = 0; c < CLASSES; c++) {
            odds[c] = expf(logits[c] - logits[best]);
            total += odds[c];
        }
        for (int c = 0; deltas && c < CLASSES; c++)
            *deltas++ = scale * (odds[c] / total - (float)(c == label));
        score->examples += 1;
        score->loss += logf(total) + logits[best] - logits[label];
        score->correct += best == label;
    }
}
