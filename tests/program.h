/* A random program for all ranks of a job, as plain data. Keys and tensors are indices; every rank
 * has the same tensors, with contents of its own.
 *
 * A new kind of operation needs a generator in program.c, a meaning in model.c and a call in
 * test_property.c. */
#ifndef SKV_TESTS_PROGRAM_H
#define SKV_TESTS_PROGRAM_H

#include "harness.h"
#include "numbers.h"

enum {
    KEYS = 6,
    SHAPES = 3,
    DTYPES_PER_SHAPE = 2,
    TENSORS_PER_DTYPE = 3,
    TENSORS_PER_SHAPE = DTYPES_PER_SHAPE * TENSORS_PER_DTYPE,
    DATA_TENSORS = SHAPES * TENSORS_PER_SHAPE,
    TENSORS = DATA_TENSORS + SHAPES, /* the last are dense lists of ids, one for each shape */
    MAX_FACTOR = 3,
    MAX_ITEMS = 16,
    MAX_OPERATIONS = 100
};

enum {
    NO_GRADIENT = -1
}; /* as a tensor */
enum {
    WHOLE_STORE = -1
}; /* as a key */

struct layout {
    skv_dtype dtype;
    int ndim;
    int64_t shape[3];
    size_t elements;
    size_t row_length;
    bool sparse;
    bool holds_ids; /* as many as its shape has rows, so that any dense tensor takes a look-up */
};

struct list {
    int count;
    struct item {
        int key;
        int tensor;
    } items[MAX_ITEMS];
};

struct rule {
    enum {
        RULE_NONE,
        RULE_OPTIMIZER,
        RULE_UPDATER,
        RULE_REPLACE /* only as a key's own */
    } kind;
    skv_optimizer optimizer;
    int factor; /* of apply_updater(); 0 unless keys keep their shapes */
};

/* Of the store or of a key. A part with no kind or no size is not set. */
struct settings {
    struct rule rule;
    skv_gradient_options gradient;
    skv_compression compression;
};

enum operation_kind {
    OP_INIT,
    OP_DELETE,
    OP_PUSH, /* a pushpull on the ranks that have outputs */
    OP_ACCUMULATE,
    OP_DROP_ACCUMULATED,
    OP_PULL,
    OP_ROW_PULL,
    OP_RETAIN, /* rows ids[0] of the source, into the target */
    OP_BROADCAST,
    OP_OVERWRITE,
    OP_SET_RULE,
    OP_SET_HYPERPARAMETERS,
    OP_SET_LEARNING_RATE,
    OP_SET_GRADIENT_OPTIONS,
    OP_SET_COMPRESSION,
    OP_BEGIN,
    OP_NORM,
    OP_COMMIT,
    OP_LEAVE,     /* by some ranks, or else by all the rest */
    OP_FILL_TASK, /* random_contents() into the target */
    OP_MIX_TASK,  /* mix_arrays(target, source) */
    OP_READ,      /* wait, and compare the target with the model's */
    OP_WRITE,     /* the same, then random_contents() into the target */
    OP_WAIT,
    OP_BARRIER,
    OP_SET_SCHEDULE
};

/* One rank's part in an operation. */
struct call {
    struct list values;
    struct list outs;
    bool in_place;      /* `outs` equals `values`, and the library gets null */
    int ids[MAX_ITEMS]; /* a tensor for each of `outs` */
    bool one_id_list;   /* they are all the same, and the library gets one */
    int target;
    int source;
    int priority;
    uint64_t seed;
};

struct operation {
    enum operation_kind kind;
    bool refused; /* must fail at the call and change nothing */
    int key;
    int root;
    /* A bit for each rank that has left. It makes the settings when it is back, and nothing else.
     */
    unsigned absent_ranks;
    unsigned leaving_ranks;
    skv_commit_options commit;
    bool returns_norm;
    skv_key_options key_options;
    skv_schedule schedule;
    struct settings settings;
    struct call calls[MAX_RANKS];
};

/* What a program must know of the store that it is for. */
struct store_traits {
    /* For "dist_async": one rank makes each push, and all pass a barrier before and after it. */
    bool asynchronous;
    /* For sums whose order is not ours to choose. */
    bool integers_only;
    bool compresses;
    int64_t default_slice_bytes;
};

struct program {
    uint64_t seed;
    int ranks;
    struct store_traits traits;
    /* Key k always has shape k % SHAPES, so an updater can work out where its rows lie. */
    bool keys_keep_shapes;
    int workers[MAX_RANKS];
    skv_schedule schedule;
    int64_t slice_bytes;
    struct layout tensors[TENSORS];
    int count;
    struct operation operations[MAX_OPERATIONS];
};

/* Free the result with free(). It ends outside a step, with all ranks present. */
struct program *generate_program(uint64_t seed, int ranks, struct store_traits traits);

static inline bool is_absent(const struct operation *operation, int rank)
{
    return operation->absent_ranks >> rank & 1;
}

static inline bool is_setting(enum operation_kind kind)
{
    return kind >= OP_SET_RULE && kind <= OP_SET_COMPRESSION;
}

bool is_compression_for(skv_compression_kind kind, const struct layout *layout);

/* An order in which the rank may issue the operations with the same result. Waits and store-wide
 * operations keep their places, and nothing moves past them. */
void choose_issue_order(const struct program *program, int rank, int order[MAX_OPERATIONS]);

/* Lists the first `count` operations on standard error. */
void print_program(const struct program *program, int count);

#endif
