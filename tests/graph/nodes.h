/* Short forms for building graphs. Graphs are left for their store to destroy. */
#ifndef SKV_TESTS_GRAPH_NODES_H
#define SKV_TESTS_GRAPH_NODES_H

#include "tests/sparse_fixtures.h"

/* 0 is the default. */
skv_graph *new_graph(skv_store *store, int64_t steps_in_flight);

/* Each gives two arguments: a count and an array. */
#define USES(...) COUNT(((const skv_use[]){__VA_ARGS__})), ((const skv_use[]){__VA_ARGS__})
#define NO_USES 0, NULL

// clang-format off
#define READS(tensor) {tensor, SKV_READ}
#define WRITES(tensor) {tensor, SKV_WRITE}
#define CHANGES(tensor) {tensor, SKV_READ_WRITE}
// clang-format on

skv_status add_node(skv_graph *graph, const char *name, skv_task_function function, void *argument,
                    size_t use_count, const skv_use *uses);

/* On float32 tensors of one element: each that it writes gets `constant` plus all that it reads. */
void add_sum(skv_graph *graph, const char *name, float constant, size_t use_count,
             const skv_use *uses);

/* PARAMETER(graph, .key = ..., .value = ..., GRADIENTS(...)) gives the call's status. */
#define PARAMETER(graph, ...)                                                                      \
    skv_graph_add_parameter(graph, &(skv_parameter){.size = sizeof(skv_parameter), __VA_ARGS__})
#define GRADIENTS(...)                                                                             \
    .gradients = (skv_tensor *[]){__VA_ARGS__},                                                    \
    .gradient_count = COUNT(((skv_tensor *[]){__VA_ARGS__}))

void run_steps(skv_graph *graph, int steps);

/* Installs the rule that an update adds the gradient. */
void add_gradients_in(skv_store *store);

/* One parameter of one element. In each step "observe" copies the value to `seen`, and "gradient"
 * gives 1. */
struct tally {
    skv_graph *graph;
    skv_tensor *value;
    skv_tensor *seen;
};

/* Both compile the graph. The second has no "gradient". */
struct tally training_tally(skv_runtime *runtime, skv_store *store, skv_key key);
struct tally frozen_tally(skv_runtime *runtime, skv_store *store, skv_key key, skv_tensor *value);

/* Runs one step, and checks the value that it has used. */
#define SEES(tally, number) (run_steps((tally).graph, 1), HOLDS((tally).seen, number))

#endif
