/* Adding tensors and nodes to a graph, and letting go of all that was declared. */
#include "graph/declare.h"

#include "graph/text.h"
#include "runtime/task.h"
#include "runtime/tensor.h"
#include "runtime/util.h"

#include <search.h>

bool skv__parts_reserve(void *list, size_t count)
{
    bool is_full = (count & (count - 1)) == 0;
    return count < SKV__MOST_PARTS &&
           (!is_full || skv__resize_array(list, 2 * count, sizeof(void *)));
}

/* ---- Tensors ---- */

void skv__count_graph_use(skv_graph *graph, skv_tensor *tensor, int change)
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

struct skv__variable *skv__variable_find(const skv_graph *graph, skv_tensor *tensor)
{
    struct skv__variable **found = tfind(&tensor, &graph->variables_by_tensor, compare_tensors);
    return found ? *found : NULL;
}

struct skv__variable *skv__variable_of(skv_graph *graph, skv_tensor *tensor)
{
    struct skv__variable *variable = skv__variable_find(graph, tensor);
    if (variable)
        return variable;
    variable = malloc(sizeof *variable);
    if (!variable)
        return NULL;
    *variable = (struct skv__variable){.tensor = tensor, .number = graph->variable_count};
    if (!tsearch(variable, &graph->variables_by_tensor, compare_tensors)) {
        free(variable);
        return NULL;
    }
    STAILQ_INSERT_TAIL(&graph->variables, variable, link);
    graph->variable_count++;
    skv__count_graph_use(graph, tensor, 1);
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
    struct skv__variable *variable = skv__variable_of(graph, tensor);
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

struct skv__node *skv__node_new(skv_graph *graph, size_t most_links)
{
    if (!skv__parts_reserve(&graph->nodes, graph->node_count))
        return NULL;
    struct skv__node *node = calloc(1, sizeof *node + most_links * sizeof *node->links);
    if (node)
        node->number = graph->node_count;
    return node;
}

void skv__node_free(struct skv__node *node)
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

void skv__node_link(struct skv__node *node, struct skv__variable *variable, skv_access access)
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
        struct skv__variable *variable = skv__variable_of(graph, uses[i].tensor);
        if (!variable)
            return false;
        skv__node_link(node, variable, uses[i].access);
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
    struct skv__node *node = skv__node_new(graph, task.use_count);
    if (!node || !copy_task(graph, node, &task) ||
        !tsearch(node, &graph->tasks_by_name, skv__name_compare)) {
        skv__node_free(node);
        return SKV__NO_MEMORY(__func__);
    }
    graph->nodes[graph->node_count++] = node;
    graph->task_count++;
    return SKV_OK;
}

/* ---- Letting go ---- */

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
        skv__node_free(graph->nodes[i]);
    for (size_t i = 0; i < graph->parameter_count; i++)
        skv__parameter_free(graph, graph->parameters[i]);
    while (!STAILQ_EMPTY(&graph->variables)) {
        struct skv__variable *variable = STAILQ_FIRST(&graph->variables);
        STAILQ_REMOVE_HEAD(&graph->variables, link);
        skv__count_graph_use(graph, variable->tensor, -1);
        free(variable->name);
        free(variable);
    }
    free(graph->nodes);
    free(graph->parameters);
}
