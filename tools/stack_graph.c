#include "examples/common/node.h"
#include "examples/common/timing.h"
#include "examples/common/try.h"
#include "tools/stack_steps.h"

/* Every node's argument. */
struct context {
    const struct linear_stack *stack;
    struct step_times *times;
};

static skv_status forward(void *const *data, void *argument)
{
    const struct context *context = argument;
    stack_output(context->stack, data[0], data[1], data[2]);
    return SKV_OK;
}

static skv_status loss(void *const *data, void *argument)
{
    const struct context *context = argument;
    context->times[skv_graph_step()].backward_start_ms = wall_ms();
    stack_last_delta(context->stack, data[0], data[1], data[2]);
    return SKV_OK;
}

static skv_status backward_first(void *const *data, void *argument)
{
    const struct context *context = argument;
    stack_gradient(context->stack, data[0], data[1], data[2]);
    return SKV_OK;
}

/* One node does both products, so that the graph computes in the loop's order. */
static skv_status backward(void *const *data, void *argument)
{
    const struct context *context = argument;
    stack_input_delta(context->stack, data[0], data[3], data[4]);
    return backward_first(data, argument);
}

static skv_status add_layer(skv_graph *graph, struct context *context, int k)
{
    const struct stack_layer *layer = &context->stack->layers[k];
    const skv_parameter weight = {.size = sizeof weight,
                                  .key = skv_key_int(k),
                                  .value = layer->weight,
                                  .gradients = &layer->gradient,
                                  .gradient_count = 1};
    TRY(skv_graph_add_parameter(graph, &weight));
    TRY(ADD_NODE(graph, layer->forward_name, forward, context, {layer->input, SKV_READ},
                 {layer->weight, SKV_READ}, {layer->output, SKV_WRITE}));
    if (k == 0)
        return ADD_NODE(graph, layer->backward_name, backward_first, context,
                        {layer->delta, SKV_READ}, {layer->input, SKV_READ},
                        {layer->gradient, SKV_WRITE});
    return ADD_NODE(graph, layer->backward_name, backward, context, {layer->delta, SKV_READ},
                    {layer->input, SKV_READ}, {layer->gradient, SKV_WRITE},
                    {layer->weight, SKV_READ}, {context->stack->layers[k - 1].delta, SKV_WRITE});
}

static skv_status build(skv_graph *graph, struct context *context, enum graph_priorities priorities)
{
    const struct linear_stack *stack = context->stack;
    const struct stack_layer *last = &stack->layers[stack->depth - 1];
    TRY(skv_graph_add_input(graph, stack->layers[0].input, "data"));
    TRY(skv_graph_add_input(graph, stack->target, "target"));
    for (int k = 0; k < stack->depth; k++)
        TRY(add_layer(graph, context, k));
    TRY(ADD_NODE(graph, "loss", loss, context, {last->output, SKV_READ}, {stack->target, SKV_READ},
                 {last->delta, SKV_WRITE}));
    TRY(skv_graph_compile(graph));
    if (priorities == PRIORITIES_BY_HAND)
        for (int k = 0; k < stack->depth; k++)
            TRY(skv_graph_set_key_priority(graph, skv_key_int(k), -k));
    return SKV_OK;
}

skv_status stack_run_graph(const struct linear_stack *stack, enum graph_priorities priorities,
                           const char *name, int64_t steps, struct step_times *times)
{
    struct context context = {stack, times};
    const skv_graph_options options = {.size = sizeof options, .name = name};
    skv_graph *graph = NULL;
    TRY(skv_graph_create(stack->job->store, &options, &graph));
    skv_status status = build(graph, &context, priorities);
    for (int64_t step = 0; step < steps && status == SKV_OK; step++)
        status = skv_graph_run(graph);
    /* Also after a failure, since queued nodes point to `context`. */
    const skv_status ended = skv_graph_destroy(graph);
    return status != SKV_OK ? status : ended;
}
