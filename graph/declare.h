/* Adding to a graph. What a later addition could not put right is refused at once if it can be
 * seen, and the rest at the compilation. */
#ifndef SKV_GRAPH_DECLARE_H
#define SKV_GRAPH_DECLARE_H

#include "graph/graph.h"

#include <limits.h>

/* Priorities are ints, and every node and parameter has its own. */
#define SKV__MOST_PARTS (INT_MAX / 4)

/* Makes room for one more in a list whose capacity is the next power of two. */
bool skv__parts_reserve(void *list, size_t count);

/* A tensor cannot be destroyed while its count is above 0. */
void skv__count_graph_use(skv_graph *graph, skv_tensor *tensor, int change);

/* The first gives null for a tensor that the graph lacks. The second adds it, memory allowing. */
struct skv__variable *skv__variable_find(const skv_graph *graph, skv_tensor *tensor);
struct skv__variable *skv__variable_of(skv_graph *graph, skv_tensor *tensor);

/* Also makes room for it in the graph's list. Null without memory. */
struct skv__node *skv__node_new(skv_graph *graph, size_t most_links);
void skv__node_link(struct skv__node *node, struct skv__variable *variable, skv_access access);
void skv__node_free(struct skv__node *node);

void skv__parameter_free(const skv_graph *graph, struct skv__parameter *parameter);

#endif
