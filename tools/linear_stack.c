#include "tools/linear_stack.h"

#include "examples/common/checksum.h"
#include "examples/common/random.h"
#include "examples/common/try.h"

#include <cblas.h>
#include <math.h>
#include <stdio.h>

static float *floats(const skv_tensor *tensor)
{
    return skv_tensor_data(tensor);
}

static size_t elements(const skv_tensor *tensor)
{
    return (size_t)skv_tensor_elements(tensor);
}

static skv_status create_matrix(const struct linear_stack *stack, int rows, skv_tensor **tensor)
{
    const int64_t shape[] = {rows, stack->width};
    return skv_tensor_create(stack->job->runtime, SKV_FLOAT32, 2, shape, tensor);
}

static skv_status create_layers(struct linear_stack *stack)
{
    TRY(create_matrix(stack, stack->batch, &stack->layers[0].input));
    for (int k = 0; k < stack->depth; k++) {
        struct stack_layer *layer = &stack->layers[k];
        if (k > 0)
            layer->input = stack->layers[k - 1].output;
        TRY(create_matrix(stack, stack->width, &layer->weight));
        TRY(create_matrix(stack, stack->width, &layer->gradient));
        TRY(create_matrix(stack, stack->batch, &layer->output));
        TRY(create_matrix(stack, stack->batch, &layer->delta));
        snprintf(layer->forward_name, sizeof layer->forward_name, "forward %d", k);
        snprintf(layer->backward_name, sizeof layer->backward_name, "backward %d", k);
    }
    return create_matrix(stack, stack->batch, &stack->target);
}

skv_status stack_create(const struct job *job, int depth, int width, int batch,
                        struct linear_stack *stack)
{
    /* OpenBLAS's own threads would spin on the cores that the store needs. */
    openblas_set_num_threads(1);

    *stack = (struct linear_stack){.job = job, .depth = depth, .width = width, .batch = batch};
    TRY(job_agree(job, create_layers(stack)));
    struct random random = {(uint64_t)job->rank + 1};
    random_fill(&random, floats(stack->layers[0].input), elements(stack->layers[0].input), 1);
    random_fill(&random, floats(stack->target), elements(stack->target), 1);

    /* The loss is half the mean squared error. Its curvature is at most about the depth, so this
     * rate is stable at any size. */
    stack->sgd = skv_sgd(0.1 / depth);
    stack->sgd.gradient_scale = 1 / ((double)batch * width * job->ranks);
    return skv_store_set_optimizer(job->store, &stack->sgd);
}

/* Weights near the identity keep activations and gradients near 1 at any depth. */
skv_status stack_reset(const struct linear_stack *stack)
{
    struct random random = {0};
    const float noise = 0.5F / sqrtf((float)stack->width * (float)stack->depth);
    for (int k = 0; k < stack->depth; k++) {
        skv_tensor *weight = stack->layers[k].weight;
        TRY(skv_wait_write(weight));
        random_fill(&random, floats(weight), elements(weight), noise);
        for (size_t i = 0; i < elements(weight); i += (size_t)stack->width + 1)
            floats(weight)[i] += 1;
        TRY(skv_broadcast(stack->job->store, skv_key_int(k), weight, NULL, 0, -k));
    }
    return skv_barrier(stack->job->store);
}

static bool all_normal_or_zero(const skv_tensor *tensor)
{
    const float *values = floats(tensor);
    const size_t count = elements(tensor);
    for (size_t i = 0; i < count; i++)
        if (values[i] != 0 && !isnormal(values[i]))
            return false;
    return true;
}

skv_status stack_checksum(const struct linear_stack *stack, uint32_t *checksum)
{
    *checksum = 0;
    for (int k = 0; k < stack->depth; k++) {
        const struct stack_layer *layer = &stack->layers[k];
        TRY(skv_wait_read(layer->weight));
        if (!all_normal_or_zero(layer->weight) || !all_normal_or_zero(layer->gradient))
            return skv_fail(SKV_ERR_STATE, "layer %d has infinite, NaN or denormal values", k);
        *checksum =
            checksum_add(*checksum, floats(layer->weight), elements(layer->weight) * sizeof(float));
    }
    return SKV_OK;
}

void stack_output(const struct linear_stack *stack, const float *input, const float *weight,
                  float *output)
{
    const int width = stack->width;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, stack->batch, width, width, 1, input,
                width, weight, width, 0, output, width);
}

void stack_last_delta(const struct linear_stack *stack, const float *output, const float *target,
                      float *delta)
{
    const size_t count = elements(stack->target);
    for (size_t i = 0; i < count; i++)
        delta[i] = output[i] - target[i];
}

void stack_input_delta(const struct linear_stack *stack, const float *delta, const float *weight,
                       float *input_delta)
{
    const int width = stack->width;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, stack->batch, width, width, 1, delta,
                width, weight, width, 0, input_delta, width);
}

void stack_gradient(const struct linear_stack *stack, const float *delta, const float *input,
                    float *gradient)
{
    const int width = stack->width;
    cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, width, width, stack->batch, 1, delta,
                width, input, width, 0, gradient, width);
}
