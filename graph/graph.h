/* A graph's parts. One thread at a time uses a graph, and workers see only its steps and what is
 * constant once it is compiled, so it has no lock of its own. */
#ifndef SKV_GRAPH_GRAPH_H
#define SKV_GRAPH_GRAPH_H

#include "ops/store.h"

#include <starkv/graph.h>

struct skv__node;
struct skv__parameter;

/* A tensor as one graph knows it. The tensor cannot be destroyed while this exists. */
struct skv__variable {
    skv_tensor *tensor; /* first, for the search tree */
    char *name;         /* may be null */
    size_t number;      /* in order of first mention */
    bool is_input;
    struct skv__parameter *parameter; /* whose value it is */
    struct skv__node *last_writer;    /* in a step; known once the graph is ordered */
    size_t slot; /* scratch: where it may be among the links of the node being declared */
    STAILQ_ENTRY(skv__variable) link;
};

/* All of one node's uses of one tensor. */
struct skv__link {
    struct skv__variable *variable;
    skv_access access;
    /* The node of the same step that leaves what this one reads. These are all the edges. */
    struct skv__node *source;
};

/* One of the caller's tasks or, with `parameter`, the inserted pull of that one's rows. A push
 * needs no node, since nothing follows it in its step. */
struct skv__node {
    skv_key name; /* first, for the search tree */
    size_t number;
    struct skv__parameter *parameter;
    skv_task task; /* owns its name, uses and copied argument, and has the node's priority */
    /* One more use, for a task that writes nothing: it keeps the node's steps in order. */
    skv_tensor *token;
    size_t link_count;
    struct skv__link links[];
};

struct skv__parameter {
    skv_key name; /* first, for the search tree */
    size_t number;
    struct skv__key *key; /* a reference to the one that the tensors were last found to fit */
    int priority;
    bool is_broadcast; /* the compilation has created the key */
    struct skv__variable *value;
    struct skv__variable **gradients;
    size_t gradient_count;

    struct skv__variable *ids;
    skv_row_ids_function ids_function;
    void *ids_argument;
    skv_tensor **id_lists; /* for the function's results: null, or a tensor, for each of `steps` */

    skv_tensor *initial; /* may be null; kept from being destroyed until the compilation */
    struct skv__shape initial_shape; /* all zeros if there was none */
    skv_key_options key_options;
    struct skv__rule rule; /* the key's own, if it is an optimizer */

    char name_room[];
};

struct skv__graph_step {
    skv_graph *graph;
    struct skv__watch tasks;
    struct skv__watch operations;
    atomic_size_t tasks_left; /* queued or not */
    bool accumulates;         /* its gradients, and does not push them */
    size_t round;             /* its place in the graph's `rounds` */
};

/* A step that pushes, with those that accumulate for it. Ranks agree on the number of rounds but
 * not of steps, so a failure waits here, under one of these two origins, for its turn. */
struct skv__graph_round {
    char tasks;
    char operations;
};

struct skv_graph {
    skv_store *store;
    struct skv__dependent dependent; /* guarded by submit_lock */
    char *name;
    bool is_compiled;

    STAILQ_HEAD(, skv__variable) variables;
    size_t variable_count;
    struct skv__node **nodes; /* by number */
    size_t node_count;
    size_t task_count;
    struct skv__parameter **parameters; /* by number */
    size_t parameter_count;
    void *variables_by_tensor; /* search trees */
    void *tasks_by_name;
    void *parameters_by_name;

    struct skv__node **order; /* each node after its sources */

    /* A ring, with one more than may be in flight: a step's pushes outlast its tasks. */
    struct skv__graph_step *steps;
    size_t step_count;
    int64_t next_step;
    struct skv__graph_round rounds[SKV_MAX_STEPS_IN_FLIGHT + 1]; /* a ring of `step_count` too */
    size_t round;         /* the place in it of the next step's */
    bool round_has_begun; /* with a step that accumulates */
    size_t queued; /* how many nodes, and then pushes, of that step an interrupted run has queued */
    bool is_running;
    atomic_uint_fast64_t marked_trace; /* that has the last boundary between steps, or 0 */
};

static inline bool skv__pulls_rows(const struct skv__parameter *parameter)
{
    return parameter->ids || parameter->ids_function;
}

/* Refuses a null graph, and one that is not in the state that the call needs. */
skv_status skv__graph_check(const char *call, const skv_graph *graph, bool is_compiled);

/* Refuses a call from a task, or from one of the graph's own functions for ids. */
skv_status skv__graph_check_may_wait(const char *call, const skv_graph *graph);

/* Lets go of what only the compilation needs, and of everything that was declared. */
void skv__graph_release_initials(skv_graph *graph);
void skv__graph_free_parts(skv_graph *graph);

/* Checks who writes and reads each tensor, and finds the links' sources and the order. */
skv_status skv__graph_order(const char *call, skv_graph *graph);

/* Needs the order. */
skv_status skv__graph_derive_priorities(const char *call, skv_graph *graph);

/* Waits for all that is queued, and gives its first unreported failure. */
struct skv__error *skv__graph_drain(const char *call, skv_graph *graph);

#endif
