#include "examples/common/timing.h"
#include "examples/common/try.h"
#include "tools/stack_steps.h"

static skv_status forward(const struct linear_stack *stack, struct step_times *times)
{
    for (int k = 0; k < stack->depth; k++) {
        const struct stack_layer *layer = &stack->layers[k];
        TRY(skv_wait_read(layer->weight));
        const skv_span span = skv_span_begin(stack->job->runtime, layer->forward_name);
        const double start = wall_ms();
        stack_output(stack, skv_tensor_data(layer->input), skv_tensor_data(layer->weight),
                     skv_tensor_data(layer->output));
        times->forward_ms[k] = wall_ms() - start;
        skv_span_end(span);
    }
    return SKV_OK;
}

static void loss(const struct linear_stack *stack)
{
    const struct stack_layer *last = &stack->layers[stack->depth - 1];
    const skv_span span = skv_span_begin(stack->job->runtime, "loss");
    stack_last_delta(stack, skv_tensor_data(last->output), skv_tensor_data(stack->target),
                     skv_tensor_data(last->delta));
    skv_span_end(span);
}

static skv_status backward(const struct linear_stack *stack, skv_store *store,
                           struct step_times *times)
{
    for (int k = stack->depth - 1; k >= 0; k--) {
        const struct stack_layer *layer = &stack->layers[k];
        const float *delta = skv_tensor_data(layer->delta);
        TRY(skv_wait_write(layer->gradient));
        const skv_span span = skv_span_begin(stack->job->runtime, layer->backward_name);
        /* Before the pushpull, which overwrites the weight. */
        if (k > 0)
            stack_input_delta(stack, delta, skv_tensor_data(layer->weight),
                              skv_tensor_data(stack->layers[k - 1].delta));
        stack_gradient(stack, delta, skv_tensor_data(layer->input),
                       skv_tensor_data(layer->gradient));
        skv_span_end(span);
        times->gradient_ready_ms[k] = wall_ms() - times->backward_start_ms;
        if (store)
            TRY(skv_pushpull(store, skv_key_int(k), layer->gradient, layer->weight, -k));
    }
    return SKV_OK;
}

skv_status stack_run_loop(const struct linear_stack *stack, skv_store *store,
                          const double *max_norms, const char *name, int64_t steps,
                          struct step_times *times)
{
    for (int64_t step = 0; step < steps; step++) {
        TRY(forward(stack, &times[step]));
        skv_trace_step(stack->job->runtime, name);
        times[step].backward_start_ms = wall_ms();
        loss(stack);
        if (max_norms)
            TRY(skv_step_begin(store));
        TRY(backward(stack, store, &times[step]));
        if (max_norms)
            TRY(skv_step_commit(store, &(skv_commit_options){sizeof(skv_commit_options),
                                                             .max_norm = max_norms[step]}));
    }
    return SKV_OK;
}
