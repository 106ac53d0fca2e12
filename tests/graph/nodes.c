#include "tests/graph/nodes.h"

enum {
    MOST_TERMS = 8
};

skv_graph *new_graph(skv_store *store, int64_t steps_in_flight)
{
    const skv_graph_options options = {sizeof options, .steps_in_flight = steps_in_flight};
    skv_graph *graph = NULL;
    OK(skv_graph_create(store, &options, &graph));
    return graph;
}

skv_status add_node(skv_graph *graph, const char *name, skv_task_function function, void *argument,
                    size_t use_count, const skv_use *uses)
{
    const skv_task node = {sizeof node, name, function, argument, 0, uses, use_count, 0, NULL};
    return skv_graph_add_node(graph, &node);
}

struct sum {
    float constant;
    size_t count;
    skv_access accesses[MOST_TERMS];
};

static skv_status compute_sum(void *const *data, void *argument)
{
    const struct sum *sum = argument;
    float total = sum->constant;
    for (size_t i = 0; i < sum->count; i++)
        if (sum->accesses[i] & SKV_READ)
            total += *(float *)data[i];
    for (size_t i = 0; i < sum->count; i++)
        if (sum->accesses[i] & SKV_WRITE)
            *(float *)data[i] = total;
    return SKV_OK;
}

void add_sum(skv_graph *graph, const char *name, float constant, size_t use_count,
             const skv_use *uses)
{
    CHECK(use_count <= MOST_TERMS);
    struct sum sum = {.constant = constant, .count = use_count};
    for (size_t i = 0; i < use_count; i++)
        sum.accesses[i] = uses[i].access;
    const skv_task node = {sizeof node, name,      compute_sum, &sum, sizeof sum,
                           uses,        use_count, 0,           NULL};
    OK(skv_graph_add_node(graph, &node));
}

void run_steps(skv_graph *graph, int steps)
{
    for (int i = 0; i < steps; i++)
        OK(skv_graph_run(graph));
}

void add_gradients_in(skv_store *store)
{
    OK(skv_store_set_updater(store, add_gradient, NULL));
}

static struct tally begin_tally(skv_runtime *runtime, skv_store *store, skv_tensor *value)
{
    struct tally tally = {new_graph(store, 0), value, VECTOR(runtime, -1)};
    add_sum(tally.graph, "observe", 0, USES(READS(value), WRITES(tally.seen)));
    return tally;
}

struct tally training_tally(skv_runtime *runtime, skv_store *store, skv_key key)
{
    struct tally tally = begin_tally(runtime, store, VECTOR(runtime, 0));
    skv_tensor *gradient = VECTOR(runtime, 0);
    add_sum(tally.graph, "gradient", 1, USES(WRITES(gradient)));
    OK(PARAMETER(tally.graph, .key = key, .value = tally.value, GRADIENTS(gradient)));
    OK(skv_graph_compile(tally.graph));
    return tally;
}

struct tally frozen_tally(skv_runtime *runtime, skv_store *store, skv_key key, skv_tensor *value)
{
    struct tally tally = begin_tally(runtime, store, value);
    OK(PARAMETER(tally.graph, .key = key, .value = value));
    OK(skv_graph_compile(tally.graph));
    return tally;
}
