/* How messages name a graph's parts. Use as skv__node_text(node).text within one expression. */
#ifndef SKV_GRAPH_TEXT_H
#define SKV_GRAPH_TEXT_H

#include "graph/graph.h"

struct skv__graph_text {
    char text[640];
};

/* `"name"`, cut short if it is long. */
struct skv__graph_text skv__quoted(const char *name);

/* `node "loss"` or `the row pull of key 3`. */
struct skv__graph_text skv__node_text(const struct skv__node *node);

/* `tensor "logits"`, `the value of key 3` or `an unnamed float32 (2,3) tensor`. */
struct skv__graph_text skv__variable_text(const struct skv__variable *variable);

#endif
