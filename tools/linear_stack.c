#include "tools/linear_stack.h"

#include "examples/common/checksum.h"
#include "examples/common/random.h"
#include "examples/common/timing.h"
#include "examples/common/try.h"

#include <cblas.h>
#include <math.h>

static float *floats(const skv_tensor *tensor)
{
    return skv_tensor_data(tensor);
}

static size_t elements(const skv_tensor *tensor)
{
    return (size_t)skv_tensor_elements(tensor);
}

static const float *input_of(const struct linear_stack *stack, int k)
{
    return floats(k == 0 ? stack->input : stack->layers[k - 1].output);
}

static skv_status create_matrix(const struct linear_stack *stack, int rows, skv_tensor **tensor)
{
    const int64_t shape[] = {rows, stack->width};
    return skv_tensor_create(stack->job->runtime, SKV_FLOAT32, 2, shape, tensor);
}

static skv_status create_tensors(struct linear_stack *stack)
{
    for (int k = 0; k < stack->depth; k++) {
        TRY(create_matrix(stack, stack->width, &stack->layers[k].weight));
        TRY(create_matrix(stack, stack->width, &stack->layers[k].gradient));
        TRY(create_matrix(stack, stack->batch, &stack->layers[k].output));
    }
    TRY(create_matrix(stack, stack->batch, &stack->input));
    TRY(create_matrix(stack, stack->batch, &stack->target));
    TRY(create_matrix(stack, stack->batch, &stack->deltas[0]));
    return create_matrix(stack, stack->batch, &stack->deltas[1]);
}

skv_status stack_create(const struct job *job, int depth, int width, int batch,
                        struct linear_stack *stack)
{
    /* OpenBLAS's own threads would spin on the cores that the store needs. */
    openblas_set_num_threads(1);

    *stack = (struct linear_stack){.job = job, .depth = depth, .width = width, .batch = batch};
    TRY(job_agree(job, create_tensors(stack)));
    struct random random = {(uint64_t)job->rank + 1};
    random_fill(&random, floats(stack->input), elements(stack->input), 1);
    random_fill(&random, floats(stack->target), elements(stack->target), 1);

    /* The loss is half the mean squared error. Its curvature is at most about the depth, so this
     * rate is stable at any size. */
    skv_optimizer sgd = skv_sgd(0.1 / depth);
    sgd.gradient_scale = 1 / ((double)batch * width * job->ranks);
    return skv_store_set_optimizer(job->store, &sgd);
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

skv_status stack_forward(const struct linear_stack *stack, struct layer_times *times)
{
    const int width = stack->width;
    for (int k = 0; k < stack->depth; k++) {
        const struct stack_layer *layer = &stack->layers[k];
        TRY(skv_wait_read(layer->weight));
        const double start = wall_ms();
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, stack->batch, width, width, 1,
                    input_of(stack, k), width, floats(layer->weight), width, 0,
                    floats(layer->output), width);
        times->forward_ms[k] = wall_ms() - start;
    }
    return SKV_OK;
}

/* The loss's gradient with respect to layer k's output. Neighbouring layers alternate buffers. */
static float *delta_of(const struct linear_stack *stack, int k)
{
    return floats(stack->deltas[k % 2]);
}

static void compute_last_delta(const struct linear_stack *stack)
{
    const float *output = floats(stack->layers[stack->depth - 1].output);
    const float *target = floats(stack->target);
    float *delta = delta_of(stack, stack->depth - 1);
    const size_t count = elements(stack->target);
    for (size_t i = 0; i < count; i++)
        delta[i] = output[i] - target[i];
}

static void compute_input_gradient(const struct linear_stack *stack, int k)
{
    const int width = stack->width;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, stack->batch, width, width, 1,
                delta_of(stack, k), width, floats(stack->layers[k].weight), width, 0,
                delta_of(stack, k - 1), width);
}

static void compute_weight_gradient(const struct linear_stack *stack, int k)
{
    const int width = stack->width;
    cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, width, width, stack->batch, 1,
                delta_of(stack, k), width, input_of(stack, k), width, 0,
                floats(stack->layers[k].gradient), width);
}

skv_status stack_backward(const struct linear_stack *stack, skv_store *store,
                          struct layer_times *times)
{
    const double start = wall_ms();
    compute_last_delta(stack);
    for (int k = stack->depth - 1; k >= 0; k--) {
        const struct stack_layer *layer = &stack->layers[k];
        /* First, because the pushpull overwrites the weight. The first layer has none. */
        if (k > 0)
            compute_input_gradient(stack, k);
        TRY(skv_wait_write(layer->gradient));
        compute_weight_gradient(stack, k);
        times->gradient_ready_ms[k] = wall_ms() - start;
        if (store)
            TRY(skv_pushpull(store, skv_key_int(k), layer->gradient, layer->weight, -k));
    }
    return SKV_OK;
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
