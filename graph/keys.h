/* A graph's parameters as keys of the store, and the operations on them. */
#ifndef SKV_GRAPH_KEYS_H
#define SKV_GRAPH_KEYS_H

#include "graph/graph.h"

/* Checks every parameter against its key, and creates and broadcasts those that the store lacks:
 * all of them, or none. Needs the order. */
skv_status skv__graph_create_keys(const char *call, skv_graph *graph);

/* Refuses a step that the store would refuse a part of. */
skv_status skv__graph_check_keys(const char *call, skv_graph *graph);

/* Each of these queues one operation, or nothing if it fails. The first pulls the whole value, and
 * only if its tensor may be out of date; the last also does, unless the parameter pulls rows. */
skv_status skv__refresh_value(const char *call, skv_store *store, struct skv__parameter *parameter,
                              struct skv__watch *watch);
skv_status skv__pull_rows(const char *call, skv_store *store, struct skv__parameter *parameter,
                          skv_tensor *ids, struct skv__watch *watch);
skv_status skv__push_gradients(const char *call, skv_store *store, struct skv__parameter *parameter,
                               struct skv__watch *watch);

/* Adds the gradients to their key's sum: all of them, or none. */
skv_status skv__accumulate_gradients(const char *call, skv_store *store,
                                     struct skv__parameter *parameter, struct skv__watch *watch);

#endif
