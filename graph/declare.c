/* Adding tensors, nodes and parameters to a graph. What a later addition could not put right is
 * refused here if it can be seen at once, and the rest at the compilation. */
#include "graph/text.h"
#include "runtime/sized.h"
#include "runtime/task.h"
#include "runtime/tensor.h"
#include "runtime/util.h"

#include <limits.h>
#include <search.h>

/* Priorities are ints, and every node and parameter has its own. */
#define MOST_PARTS (INT_MAX / 4)

/* Makes room for one more in a list whose capacity is the next power of two. */
static bool reserve(void *list, size_t count)
{
    bool is_full = (count & (count - 1)) == 0;
    return count < MOST_PARTS && (!is_full || skv__resize_array(list, 2 * count, sizeof(void *)));
}

/* ---- Tensors ---- */

static void count_use(skv_graph *graph, skv_tensor *tensor, int change)
{
    skv__store_lock(graph->store);
    tensor->graphs += (size_t)change;
    skv__store_unlock(graph->store);
}

static int compare_tensors(const void *a, const void *b)
{
    uintptr_t left = (uintptr_t) * (skv_tensor *const *)a;
    uintptr_t right = (uintptr_t) * (skv_tensor *const *)b;
    return (left > right) - (left < right);
}

/* Null without memory. */
static struct skv__variable *variable_of(skv_graph *graph, skv_tensor *tensor)
{
    struct skv__variable **found = tfind(&tensor, &graph->variables_by_tensor, compare_tensors);
    if (found)
        return *found;
    struct skv__variable *variable = malloc(sizeof *variable);
    if (!variable)
        return NULL;
    *variable = (struct skv__variable){.tensor = tensor, .number = graph->variable_count};
    if (!tsearch(variable, &graph->variables_by_tensor, compare_tensors)) {
        free(variable);
        return NULL;
    }
    STAILQ_INSERT_TAIL(&graph->variables, variable, link);
    graph->variable_count++;
    count_use(graph, tensor, 1);
    return variable;
}

static skv_status describe_tensor(const char *call, skv_graph *graph, skv_tensor *tensor,
                                  const char *name, bool is_input)
{
    skv_status status = skv__graph_check(call, graph, false);
    if (status != SKV_OK)
        return status;
    const char *problem = skv__tensor_problem(tensor, graph->store->runtime);
    if (problem)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: the tensor %s", call, problem);
    struct skv__variable *variable = variable_of(graph, tensor);
    char *copy = variable && name ? strdup(name) : NULL;
    if (!variable || (name && !copy))
        return SKV__NO_MEMORY(call);
    if (copy) {
        free(variable->name);
        variable->name = copy;
    }
    variable->is_input |= is_input;
    return SKV_OK;
}

skv_status skv_graph_add_input(skv_graph *graph, skv_tensor *tensor, const char *name)
{
    return describe_tensor(__func__, graph, tensor, name, true);
}

skv_status skv_graph_name_tensor(skv_graph *graph, skv_tensor *tensor, const char *name)
{
    return name ? describe_tensor(__func__, graph, tensor, name, false)
                : SKV__NULL_ARGUMENT(__func__, "name");
}

/* ---- Nodes ---- */

/* Also makes room for it in the graph's list. */
static struct skv__node *new_node(skv_graph *graph, size_t most_links)
{
    if (!reserve(&graph->nodes, graph->node_count))
        return NULL;
    struct skv__node *node = calloc(1, sizeof *node + most_links * sizeof *node->links);
    if (node)
        node->number = graph->node_count;
    return node;
}

static void free_node(struct skv__node *node)
{
    if (!node)
        return;
    skv_tensor_destroy(node->token);
    if (node->task.argument_size > 0)
        free(node->task.argument);
    free((void *)node->task.name);
    free((void *)node->task.uses);
    free(node);
}

static void add_link(struct skv__node *node, struct skv__variable *variable, skv_access access)
{
    if (variable->slot >= node->link_count || node->links[variable->slot].variable != variable) {
        variable->slot = node->link_count++;
        node->links[variable->slot].variable = variable;
    }
    node->links[variable->slot].access |= access;
}

static bool copy_task(skv_graph *graph, struct skv__node *node, const skv_task *given)
{
    skv_task *task = &node->task;
    skv_use *uses = calloc(given->use_count + 1, sizeof *uses);
    *task = *given;
    task->uses = uses;
    task->name = node->name.name = strdup(given->name);
    if (given->argument_size > 0)
        task->argument = malloc(given->argument_size);
    if (!uses || !task->name || (given->argument_size > 0 && !task->argument))
        return false;
    if (given->argument_size > 0)
        memcpy(task->argument, given->argument, given->argument_size);

    bool writes = false;
    for (size_t i = 0; i < given->use_count; i++) {
        uses[i] = given->uses[i];
        struct skv__variable *variable = variable_of(graph, uses[i].tensor);
        if (!variable)
            return false;
        add_link(node, variable, uses[i].access);
        writes |= uses[i].access & SKV_WRITE;
    }
    if (writes)
        return true;
    const int64_t empty = 0;
    if (skv_tensor_create(graph->store->runtime, SKV_INT32, 1, &empty, &node->token) != SKV_OK)
        return false;
    uses[task->use_count++] = (skv_use){node->token, SKV_WRITE};
    return true;
}

static skv_status read_task(const char *call, const skv_graph *graph, const skv_task *given,
                            skv_task *task)
{
    if (!given)
        return SKV__NULL_ARGUMENT(call, "node");
    skv_status status = skv__task_read(call, graph->store->runtime, given, task);
    if (status != SKV_OK)
        return status;
    if (!task->name || !*task->name)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: the node's name is empty or null", call);
    if (task->priority != 0)
        return SKV__FAIL(SKV_ERR_INVALID,
                         "%s: node %s has a priority; leave it 0, and override the derived one "
                         "with skv_graph_set_priority()",
                         call, skv__quoted(task->name).text);
    if (tfind(&(skv_key){task->name, 0}, &graph->tasks_by_name, skv__name_compare))
        return SKV__FAIL(SKV_ERR_EXISTS, "%s: graph %s has a node %s already", call,
                         skv__quoted(graph->name).text, skv__quoted(task->name).text);
    return SKV_OK;
}

skv_status skv_graph_add_node(skv_graph *graph, const skv_task *given)
{
    skv_task task;
    skv_status status = skv__graph_check(__func__, graph, false);
    if (status == SKV_OK)
        status = read_task(__func__, graph, given, &task);
    if (status != SKV_OK)
        return status;
    struct skv__node *node = new_node(graph, task.use_count);
    if (!node || !copy_task(graph, node, &task) ||
        !tsearch(node, &graph->tasks_by_name, skv__name_compare)) {
        free_node(node);
        return SKV__NO_MEMORY(__func__);
    }
    graph->nodes[graph->node_count++] = node;
    graph->task_count++;
    return SKV_OK;
}

/* ---- Parameters ---- */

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
    if (given->gradient_count > MOST_PARTS)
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
    struct skv__variable **value =
        tfind(&given->value, &graph->variables_by_tensor, compare_tensors);
    if (value && (*value)->parameter)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: the value of %s is that of %s already", call,
                         key.text, skv__key_text((*value)->parameter->name).text);
    return SKV_OK;
}

static void free_parameter(const skv_graph *graph, struct skv__parameter *parameter)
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
    parameter->value = variable_of(graph, given->value);
    parameter->gradients = calloc(given->gradient_count + 1, sizeof *parameter->gradients);
    bool copied = parameter->value && parameter->gradients;
    for (size_t i = 0; copied && i < given->gradient_count; i++)
        copied = (parameter->gradients[i] = variable_of(graph, given->gradients[i])) != NULL;
    if (copied && given->ids)
        copied = (parameter->ids = variable_of(graph, given->ids)) != NULL;
    if (copied && given->ids_function)
        copied = (parameter->id_lists = calloc(graph->step_count, sizeof(skv_tensor *))) != NULL;
    return copied;
}

/* False, and the graph has not taken it, without memory. */
static bool list_parameter(skv_graph *graph, struct skv__parameter *parameter)
{
    struct skv__node *row_pull = skv__pulls_rows(parameter) ? new_node(graph, 2) : NULL;
    if ((skv__pulls_rows(parameter) && !row_pull) ||
        !reserve(&graph->parameters, graph->parameter_count) ||
        !tsearch(parameter, &graph->parameters_by_name, skv__name_compare)) {
        free_node(row_pull);
        return false;
    }
    if (row_pull) {
        row_pull->parameter = parameter;
        if (parameter->ids)
            add_link(row_pull, parameter->ids, SKV_READ);
        add_link(row_pull, parameter->value, SKV_WRITE);
        graph->nodes[graph->node_count++] = row_pull;
    }
    graph->parameters[graph->parameter_count++] = parameter;
    parameter->value->parameter = parameter;
    if (parameter->initial) {
        parameter->initial_shape = parameter->initial->shape;
        count_use(graph, parameter->initial, 1);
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
        free_parameter(graph, parameter);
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

/* ---- Letting go ---- */

void skv__graph_release_initials(skv_graph *graph)
{
    for (size_t i = 0; i < graph->parameter_count; i++) {
        struct skv__parameter *parameter = graph->parameters[i];
        if (parameter->initial)
            count_use(graph, parameter->initial, -1);
        parameter->initial = NULL;
    }
}

static void keep_item(void *item)
{
    (void)item;
}

void skv__graph_free_parts(skv_graph *graph)
{
    tdestroy(graph->variables_by_tensor, keep_item);
    tdestroy(graph->tasks_by_name, keep_item);
    tdestroy(graph->parameters_by_name, keep_item);
    skv__graph_release_initials(graph);
    for (size_t i = 0; i < graph->node_count; i++)
        free_node(graph->nodes[i]);
    for (size_t i = 0; i < graph->parameter_count; i++)
        free_parameter(graph, graph->parameters[i]);
    while (!STAILQ_EMPTY(&graph->variables)) {
        struct skv__variable *variable = STAILQ_FIRST(&graph->variables);
        STAILQ_REMOVE_HEAD(&graph->variables, link);
        count_use(graph, variable->tensor, -1);
        free(variable->name);
        free(variable);
    }
    free(graph->nodes);
    free(graph->parameters);
}
