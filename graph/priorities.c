/* Deriving priorities from the graph's shape, and overriding them.
 *
 * Keys get 0, -1, -2 and so on, in the order in which the next step needs them. Tasks come below
 * all keys: the store's short jobs share the workers with them, and every link waits for those. */
#include "graph/text.h"
#include "runtime/util.h"

#include <search.h>

#define NO_GRADIENT SIZE_MAX

/* Paths are measured in nodes. */
struct measures {
    size_t depth;        /* the longest path that ends here */
    size_t height;       /* the longest that starts here */
    size_t deadline;     /* the turn of the first gradient that needs it */
    bool follows_update; /* it needs a trained value, so it cannot run ahead of the last step */
};

/* What is sorted: the smallest criteria first, and then by number. */
struct candidate {
    size_t criteria[3];
    size_t number;
};

static int compare_candidates(const void *a, const void *b)
{
    const struct candidate *left = a;
    const struct candidate *right = b;
    for (size_t i = 0; i < sizeof left->criteria / sizeof *left->criteria; i++)
        if (left->criteria[i] != right->criteria[i])
            return left->criteria[i] < right->criteria[i] ? -1 : 1;
    return (left->number > right->number) - (left->number < right->number);
}

static size_t largest_first(size_t value)
{
    return SIZE_MAX - value;
}

static void measure_paths(const skv_graph *graph, struct measures *measures)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct skv__node *node = graph->order[i];
        struct measures *own = &measures[node->number];
        *own = (struct measures){.depth = 1, .height = 1, .deadline = NO_GRADIENT};
        for (size_t j = 0; j < node->link_count; j++) {
            const struct skv__link *link = &node->links[j];
            const struct skv__parameter *parameter = link->variable->parameter;
            own->follows_update |= parameter && parameter->gradient_count > 0;
            if (link->source) {
                own->depth = SKV__MAX(own->depth, measures[link->source->number].depth + 1);
                own->follows_update |= measures[link->source->number].follows_update;
            }
        }
    }
}

/* Hands heights and deadlines back from each node to those that it waits for. */
static void measure_backwards(const skv_graph *graph, struct measures *measures)
{
    for (size_t i = graph->node_count; i-- > 0;) {
        const struct skv__node *node = graph->order[i];
        const struct measures *own = &measures[node->number];
        for (size_t j = 0; j < node->link_count; j++) {
            if (!node->links[j].source)
                continue;
            struct measures *source = &measures[node->links[j].source->number];
            source->height = SKV__MAX(source->height, own->height + 1);
            source->deadline = SKV__MIN(source->deadline, own->deadline);
        }
    }
}

/* A key is as urgent as the longest path from any reader of its value. Of equal paths, the one that
 * starts earlier in the order wins. */
static void rank_keys(skv_graph *graph, const struct measures *measures,
                      struct candidate *candidates)
{
    for (size_t i = 0; i < graph->parameter_count; i++)
        candidates[i] = (struct candidate){{largest_first(0)}, i};
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct skv__node *node = graph->order[i];
        for (size_t j = 0; j < node->link_count; j++) {
            const struct skv__parameter *parameter = node->links[j].variable->parameter;
            if (!parameter || node->parameter == parameter)
                continue;
            struct candidate reading = {{largest_first(measures[node->number].height), i},
                                        parameter->number};
            if (compare_candidates(&reading, &candidates[parameter->number]) < 0)
                candidates[parameter->number] = reading;
        }
    }
    qsort(candidates, graph->parameter_count, sizeof *candidates, compare_candidates);
    for (size_t i = 0; i < graph->parameter_count; i++)
        graph->parameters[candidates[i].number]->priority = -(int)i;
}

/* The links idle until there is something to send, so the gradients that can exist soonest are made
 * first, and of those the most urgent. */
static void set_deadlines(const skv_graph *graph, struct measures *measures,
                          struct candidate *candidates)
{
    for (size_t i = 0; i < graph->parameter_count; i++) {
        const struct skv__parameter *parameter = graph->parameters[i];
        size_t depth = 0;
        for (size_t j = 0; j < parameter->gradient_count; j++)
            depth = SKV__MAX(depth, measures[parameter->gradients[j]->last_writer->number].depth);
        candidates[i] = (struct candidate){{depth, (size_t)-parameter->priority}, i};
    }
    qsort(candidates, graph->parameter_count, sizeof *candidates, compare_candidates);
    for (size_t turn = 0; turn < graph->parameter_count; turn++) {
        const struct skv__parameter *parameter = graph->parameters[candidates[turn].number];
        for (size_t j = 0; j < parameter->gradient_count; j++) {
            struct measures *writer = &measures[parameter->gradients[j]->last_writer->number];
            writer->deadline = SKV__MIN(writer->deadline, turn);
        }
    }
}

/* A task that can run ahead, or that no gradient needs, is left to fill the waits for the store. */
static void rank_tasks(skv_graph *graph, const struct measures *measures,
                       struct candidate *candidates)
{
    size_t count = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct measures *own = &measures[i];
        bool is_filler = !own->follows_update || own->deadline == NO_GRADIENT;
        if (!graph->nodes[i]->parameter)
            candidates[count++] =
                (struct candidate){{is_filler, own->deadline, largest_first(own->height)}, i};
    }
    qsort(candidates, count, sizeof *candidates, compare_candidates);
    for (size_t i = 0; i < count; i++)
        graph->nodes[candidates[i].number]->task.priority = -(int64_t)(graph->parameter_count + i);
}

skv_status skv__graph_derive_priorities(const char *call, skv_graph *graph)
{
    struct measures *measures = calloc(graph->node_count + 1, sizeof *measures);
    struct candidate *candidates =
        calloc(SKV__MAX(graph->node_count, graph->parameter_count) + 1, sizeof *candidates);
    bool has_memory = measures && candidates;
    if (has_memory) {
        measure_paths(graph, measures);
        measure_backwards(graph, measures);
        rank_keys(graph, measures, candidates);
        set_deadlines(graph, measures, candidates);
        measure_backwards(graph, measures);
        rank_tasks(graph, measures, candidates);
    }
    free(measures);
    free(candidates);
    return has_memory ? SKV_OK : SKV__NO_MEMORY(call);
}

/* ---- Reading and overriding ---- */

static skv_status find_task(const char *call, const skv_graph *graph, const char *name,
                            skv_task **task)
{
    skv_status status = skv__graph_check(call, graph, true);
    if (status != SKV_OK)
        return status;
    if (!name)
        return SKV__NULL_ARGUMENT(call, "node");
    struct skv__node **found = tfind(&(skv_key){name, 0}, &graph->tasks_by_name, skv__name_compare);
    if (!found)
        return SKV__FAIL(SKV_ERR_NOT_FOUND, "%s: graph %s has no node %s", call,
                         skv__quoted(graph->name).text, skv__quoted(name).text);
    *task = &(*found)->task;
    return SKV_OK;
}

static skv_status find_parameter(const char *call, const skv_graph *graph, skv_key key,
                                 struct skv__parameter **parameter)
{
    skv_status status = skv__graph_check(call, graph, true);
    if (status != SKV_OK)
        return status;
    struct skv__parameter **found = tfind(&key, &graph->parameters_by_name, skv__name_compare);
    if (!found)
        return SKV__FAIL(SKV_ERR_NOT_FOUND, "%s: graph %s has no %s", call,
                         skv__quoted(graph->name).text, skv__key_text(key).text);
    *parameter = *found;
    return SKV_OK;
}

skv_status skv_graph_priority(const skv_graph *graph, const char *node, int *priority)
{
    if (!priority)
        return SKV__NULL_ARGUMENT(__func__, "priority");
    skv_task *task;
    skv_status status = find_task(__func__, graph, node, &task);
    if (status == SKV_OK)
        *priority = (int)task->priority;
    return status;
}

skv_status skv_graph_set_priority(skv_graph *graph, const char *node, int priority)
{
    skv_task *task;
    skv_status status = find_task(__func__, graph, node, &task);
    if (status == SKV_OK)
        task->priority = priority;
    return status;
}

skv_status skv_graph_key_priority(const skv_graph *graph, skv_key key, int *priority)
{
    if (!priority)
        return SKV__NULL_ARGUMENT(__func__, "priority");
    struct skv__parameter *parameter;
    skv_status status = find_parameter(__func__, graph, key, &parameter);
    if (status == SKV_OK)
        *priority = parameter->priority;
    return status;
}

skv_status skv_graph_set_key_priority(skv_graph *graph, skv_key key, int priority)
{
    struct skv__parameter *parameter;
    skv_status status = find_parameter(__func__, graph, key, &parameter);
    if (status == SKV_OK)
        parameter->priority = priority;
    return status;
}
