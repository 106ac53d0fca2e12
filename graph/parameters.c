/* Adding parameters to a graph. */
#include "graph/declare.h"
#include "graph/text.h"
#include "runtime/sized.h"
#include "runtime/tensor.h"

#include <search.h>
#include <stdlib.h>

static skv_status check_role(const char *call, const skv_graph *graph, skv_key key,
                             const char *role, const skv_tensor *tensor)
{
    const char *problem = skv__tensor_problem(tensor, graph->store->runtime);
    if (problem)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %s of %s %s", call, role, skv__key_text(key).text,
                         problem);
    return SKV_OK;
}

static skv_status check_tensors(const char *call, const skv_graph *graph,
                                const skv_parameter *given)
{
    if (given->gradient_count > 0 && !given->gradients)
        return SKV__NULL_ARGUMENT(call, "the list of gradients");
    if (given->gradient_count > SKV__MOST_PARTS)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %zu gradients are too many", call,
                         given->gradient_count);
    skv_status status = check_role(call, graph, given->key, "the value", given->value);
    for (size_t i = 0; status == SKV_OK && i < given->gradient_count; i++)
        status = check_role(call, graph, given->key, "a gradient", given->gradients[i]);
    if (status == SKV_OK && given->ids)
        status = check_role(call, graph, given->key, "the tensor of ids", given->ids);
    if (status == SKV_OK && given->initial)
        status = check_role(call, graph, given->key, "the initial value", given->initial);
    return status;
}

static skv_status check_parameter(const char *call, const skv_graph *graph,
                                  const skv_parameter *given)
{
    skv_status status = skv__name_check(call, given->key);
    if (status == SKV_OK)
        status = check_tensors(call, graph, given);
    if (status != SKV_OK)
        return status;
    struct skv__key_text key = skv__key_text(given->key);
    if (given->ids && given->ids_function)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %s has both a tensor and a function for its ids",
                         call, key.text);
    if (given->ids == given->value)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: the ids and the value of %s are one tensor", call,
                         key.text);
    if (tfind(&given->key, &graph->parameters_by_name, skv__name_compare))
        return SKV__FAIL(SKV_ERR_EXISTS,
                         "%s: graph %s has %s already; a tied weight is one parameter with several "
                         "gradients",
                         call, skv__quoted(graph->name).text, key.text);
    const struct skv__variable *value = skv__variable_find(graph, given->value);
    if (value && value->parameter)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: the value of %s is that of %s already", call,
                         key.text, skv__key_text(value->parameter->name).text);
    return SKV_OK;
}

void skv__parameter_free(const skv_graph *graph, struct skv__parameter *parameter)
{
    for (size_t i = 0; parameter->id_lists && i < graph->step_count; i++)
        skv_tensor_destroy(parameter->id_lists[i]);
    if (parameter->key)
        skv__key_release(parameter->key);
    free(parameter->id_lists);
    free(parameter->gradients);
    free(parameter);
}

static bool copy_tensors(skv_graph *graph, struct skv__parameter *parameter,
                         const skv_parameter *given)
{
    parameter->value = skv__variable_of(graph, given->value);
    parameter->gradients = calloc(given->gradient_count + 1, sizeof *parameter->gradients);
    bool copied = parameter->value && parameter->gradients;
    for (size_t i = 0; copied && i < given->gradient_count; i++)
        copied = (parameter->gradients[i] = skv__variable_of(graph, given->gradients[i])) != NULL;
    if (copied && given->ids)
        copied = (parameter->ids = skv__variable_of(graph, given->ids)) != NULL;
    if (copied && given->ids_function)
        copied = (parameter->id_lists = calloc(graph->step_count, sizeof(skv_tensor *))) != NULL;
    return copied;
}

/* False, and the graph has not taken it, without memory. */
static bool list_parameter(skv_graph *graph, struct skv__parameter *parameter)
{
    struct skv__node *row_pull = skv__pulls_rows(parameter) ? skv__node_new(graph, 2) : NULL;
    if ((skv__pulls_rows(parameter) && !row_pull) ||
        !skv__parts_reserve(&graph->parameters, graph->parameter_count) ||
        !tsearch(parameter, &graph->parameters_by_name, skv__name_compare)) {
        skv__node_free(row_pull);
        return false;
    }
    if (row_pull) {
        row_pull->parameter = parameter;
        if (parameter->ids)
            skv__node_link(row_pull, parameter->ids, SKV_READ);
        skv__node_link(row_pull, parameter->value, SKV_WRITE);
        graph->nodes[graph->node_count++] = row_pull;
    }
    graph->parameters[graph->parameter_count++] = parameter;
    parameter->value->parameter = parameter;
    if (parameter->initial) {
        parameter->initial_shape = parameter->initial->shape;
        skv__count_graph_use(graph, parameter->initial, 1);
    }
    return true;
}

static skv_status add_parameter(const char *call, skv_graph *graph, const skv_parameter *given)
{
    struct skv__parameter *parameter = malloc(sizeof *parameter + skv__name_bytes(given->key));
    if (!parameter)
        return SKV__NO_MEMORY(call);
    *parameter = (struct skv__parameter){.number = graph->parameter_count,
                                         .gradient_count = given->gradient_count,
                                         .ids_function = given->ids_function,
                                         .ids_argument = given->ids_argument,
                                         .initial = given->initial};
    parameter->name = skv__name_copy(given->key, parameter->name_room);
    skv_status status = skv__sized_read(call, given->key_options, &parameter->key_options,
                                        sizeof parameter->key_options);
    if (status == SKV_OK)
        status = skv__optimizer_rule(call, given->optimizer, &parameter->rule);
    if (status == SKV_OK &&
        !(copy_tensors(graph, parameter, given) && list_parameter(graph, parameter)))
        status = SKV__NO_MEMORY(call);
    if (status != SKV_OK)
        skv__parameter_free(graph, parameter);
    return status;
}

skv_status skv_graph_add_parameter(skv_graph *graph, const skv_parameter *given)
{
    if (!given)
        return SKV__NULL_ARGUMENT(__func__, "parameter");
    skv_parameter parameter;
    skv_status status = skv__graph_check(__func__, graph, false);
    if (status == SKV_OK)
        status = skv__sized_read(__func__, given, &parameter, sizeof parameter);
    if (status == SKV_OK)
        status = check_parameter(__func__, graph, &parameter);
    return status == SKV_OK ? add_parameter(__func__, graph, &parameter) : status;
}

void skv__graph_release_initials(skv_graph *graph)
{
    for (size_t i = 0; i < graph->parameter_count; i++) {
        struct skv__parameter *parameter = graph->parameters[i];
        if (parameter->initial)
            skv__count_graph_use(graph, parameter->initial, -1);
        parameter->initial = NULL;
    }
}
