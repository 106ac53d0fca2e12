/* A short form of skv_graph_add_node():
 *
 *     ADD_NODE(graph, "scale", scale, &factor, {in, SKV_READ}, {out, SKV_WRITE})
 *
 * The function gets the tensors' memory in this order. Its argument must outlive the graph. */
#ifndef EXAMPLES_COMMON_NODE_H
#define EXAMPLES_COMMON_NODE_H

#include <starkv.h>

#define ADD_NODE(graph, node_name, node_function, node_argument, ...)                              \
    skv_graph_add_node(                                                                            \
        graph, &(skv_task){.size = sizeof(skv_task),                                               \
                           .name = (node_name),                                                    \
                           .function = (node_function),                                            \
                           .argument = (node_argument),                                            \
                           .uses = (skv_use[]){__VA_ARGS__},                                       \
                           .use_count = sizeof((skv_use[]){__VA_ARGS__}) / sizeof(skv_use)})

#endif
