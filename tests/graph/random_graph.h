/* Random training graphs, and what running them one node at a time gives.
 *
 * A node hashes all that it reads, and fills what it writes from that digest. A node that runs too
 * early or too late thus has another digest. All numbers are small integers, so sums are exact. */
#ifndef SKV_TESTS_GRAPH_RANDOM_GRAPH_H
#define SKV_TESTS_GRAPH_RANDOM_GRAPH_H

#include "tests/harness.h"

enum {
    ROWS = 6,
    WIDTH = 2,
    BATCH = 3,
    MOST_NODES = 16,
    MOST_USES = 6,
    MOST_PARAMETERS = 6,
    MOST_GRADIENTS = 3,
    MOST_VARIABLES = 3 * MOST_NODES + MOST_PARAMETERS + 2,
    EPOCHS = 2,
    MOST_STEPS = 5, /* in an epoch */
    NONE = -1
};

enum form {
    DENSE,   /* (ROWS, WIDTH) */
    SPARSE,  /* the same, row-sparse */
    ID_LIST, /* BATCH ids */
    LOOK_UP  /* (BATCH, WIDTH) */
};

/* What the form does not use is zeros. */
struct contents {
    int64_t id_count;
    int64_t ids[ROWS];
    float numbers[ROWS * WIDTH];
};

struct variable {
    enum form form;
    bool is_input;
    bool is_refilled; /* an input that the caller writes before every step */
    bool is_written;  /* by a node */
    bool is_final;    /* no later node may change it */
};

struct node {
    int use_count;
    int variables[MOST_USES];
    skv_access accesses[MOST_USES];
    bool changes; /* it has a SKV_READ_WRITE */
};

struct parameter {
    int value; /* whole if DENSE */
    int ids;   /* NONE: from a function, if the value is not whole */
    int before_node;
    bool has_sparse_key;
    int gradient_count;
    int gradients[MOST_GRADIENTS];
};

struct epoch {
    int steps[MAX_RANKS];
    int overwritten;  /* the parameter that the caller overwrites after the first step, or NONE */
    bool accumulates; /* the steps after that lie between one begin and commit */
};

struct random_graph {
    uint64_t seed;
    int variable_count;
    int node_count;
    int parameter_count;
    struct variable variables[MOST_VARIABLES];
    struct node nodes[MOST_NODES]; /* in an order in which they can run */
    struct parameter parameters[MOST_PARAMETERS];
    int declared[MOST_NODES]; /* the order in which they are added */
    struct epoch epochs[EPOCHS];
    int steps_in_flight;
    skv_schedule schedule;
};

struct outcome {
    uint64_t digests[EPOCHS * MOST_STEPS][MOST_NODES];
    float keys[MOST_PARAMETERS][ROWS * WIDTH];
};

void generate_graph(uint64_t seed, int ranks, struct random_graph *graph);

/* Contents that depend on these arguments alone. */
struct contents made_up(enum form form, uint64_t seed, int purpose, int rank, int64_t step);

/* Runs a node on the contents of its uses, and gives its digest. */
uint64_t compute_node(const struct random_graph *graph, int number, int rank, int64_t step,
                      struct contents *const *uses);

/* Simulates every rank, without the library, and gives what `rank` sees. */
void run_reference(const struct random_graph *graph, int ranks, int rank, struct outcome *outcome);

#endif
