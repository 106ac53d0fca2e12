#include "tools/stack_expected.h"

#include "examples/common/try.h"
#include "tools/stack_steps.h"

#include <math.h>
#include <string.h>

/* Of the distance that training has gone. */
static const double tolerance = 0.02;

static size_t layer_size(const struct linear_stack *stack)
{
    return (size_t)stack->width * (size_t)stack->width;
}

static float *layer_in(const struct linear_stack *stack, const skv_tensor *weights, int k)
{
    return (float *)skv_tensor_data(weights) + (size_t)k * layer_size(stack);
}

/* For finite values. `to` may be `from`. */
static void copy_as_sent(enum treatment treatment, size_t count, const float *from, float *to)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &from[i], sizeof bits);
        if (treatment == ROUNDED_TO_BFLOAT16)
            bits = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
        memcpy(&to[i], &bits, sizeof bits);
    }
}

/* Leaves the ranks' sums in the gradients, and gives the norm that the optimizer would see. */
static skv_status sum_gradients(const struct linear_stack *stack, enum treatment treatment,
                                double *norm)
{
    double squares = 0;
    for (int k = 0; k < stack->depth; k++) {
        float *gradient = skv_tensor_data(stack->layers[k].gradient);
        copy_as_sent(treatment, layer_size(stack), gradient, gradient);
        TRY(job_sum_tensor(stack->job, stack->layers[k].gradient));
        for (size_t i = 0; i < layer_size(stack); i++)
            squares += (double)gradient[i] * gradient[i];
    }
    *norm = sqrt(squares) * stack->sgd.gradient_scale;
    return SKV_OK;
}

static void update(const struct linear_stack *stack, enum treatment treatment, skv_tensor *masters)
{
    const float scale = (float)stack->sgd.gradient_scale / (treatment == CLIPPED_TO_HALF ? 2 : 1);
    const float rate = (float)stack->sgd.learning_rate;
    for (int k = 0; k < stack->depth; k++) {
        float *master = layer_in(stack, masters, k);
        const float *gradient = skv_tensor_data(stack->layers[k].gradient);
        for (size_t i = 0; i < layer_size(stack); i++)
            master[i] -= rate * (scale * gradient[i]);
        copy_as_sent(treatment, layer_size(stack), master,
                     skv_tensor_data(stack->layers[k].weight));
    }
}

static double distance_to(const struct linear_stack *stack, const skv_tensor *weights)
{
    double squares = 0;
    for (int k = 0; k < stack->depth; k++) {
        const float *ours = skv_tensor_data(stack->layers[k].weight);
        const float *theirs = layer_in(stack, weights, k);
        for (size_t i = 0; i < layer_size(stack); i++)
            squares += ((double)ours[i] - theirs[i]) * ((double)ours[i] - theirs[i]);
    }
    return sqrt(squares);
}

static skv_status allocate(const struct linear_stack *stack, int64_t steps, skv_tensor **first,
                           struct expectation *expectation)
{
    skv_runtime *runtime = stack->job->runtime;
    const int64_t shape[] = {stack->depth, (int64_t)layer_size(stack)};
    TRY(skv_tensor_create(runtime, SKV_FLOAT32, 2, shape, first));
    TRY(skv_tensor_create(runtime, SKV_FLOAT32, 2, shape, &expectation->weights));
    return skv_tensor_create(runtime, SKV_FLOAT64, 1, &steps, &expectation->limits);
}

skv_status stack_expect(const struct linear_stack *stack, enum treatment treatment, int64_t steps,
                        struct expectation *expectation)
{
    const size_t size = layer_size(stack);
    skv_tensor *first = NULL;
    TRY(job_agree(stack->job, allocate(stack, steps, &first, expectation)));
    TRY(stack_reset(stack));
    skv_tensor *masters = expectation->weights;
    for (int k = 0; k < stack->depth; k++) {
        const float *weight = skv_tensor_data(stack->layers[k].weight);
        memcpy(layer_in(stack, masters, k), weight, size * sizeof *weight);
        copy_as_sent(treatment, size, weight, layer_in(stack, first, k));
    }
    double *limits = skv_tensor_data(expectation->limits);
    for (int64_t step = 0; step < steps; step++) {
        struct step_times unused;
        double norm = 0;
        TRY(stack_run_loop(stack, NULL, NULL, "expectation", 1, &unused));
        TRY(sum_gradients(stack, treatment, &norm));
        limits[step] = norm / 2;
        update(stack, treatment, masters);
    }
    float *all = skv_tensor_data(masters);
    copy_as_sent(treatment, size * (size_t)stack->depth, all, all);
    expectation->distance = distance_to(stack, first);
    return skv_tensor_destroy(first);
}

skv_status stack_check_expected(const struct linear_stack *stack,
                                const struct expectation *expectation, const char *name)
{
    const double error = distance_to(stack, expectation->weights);
    if (error <= tolerance * expectation->distance)
        return SKV_OK;
    return skv_fail(SKV_ERR_MISMATCH,
                    "a %s run ended %g away from the expected weights, which moved by %g", name,
                    error, expectation->distance);
}
