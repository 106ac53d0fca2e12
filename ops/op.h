/* One operation on one key: a node of the task graph that holds its tensors while a back end works
 * on them. */
#ifndef SKV_OPS_OP_H
#define SKV_OPS_OP_H

#include "ops/part.h"
#include "runtime/deferred.h"
#include "runtime/hold.h"

/* Each then fills its outputs, if it has any, with the key's value. The first four are not
 * changes. */
enum skv__op_kind {
    SKV__PULL,
    SKV__LEAVING, /* no more will follow before this rank has left */
    SKV__PAUSING, /* or before it has reached a barrier */
    SKV__MEASURE, /* gives the sum of squares of what is held, or the failure of a HOLD */
    SKV__PUSH,    /* no inputs: no gradient */
    SKV__SET,     /* only the root has an input */
    SKV__HOLD,    /* a push inside a step */
    SKV__APPLY,   /* updates with what was held */
    SKV__DISCARD, /* drops it */
    SKV__CLEAR,   /* removes a failure mark */
    SKV__DELETE,
    SKV__OP_KINDS
};

static inline bool skv__is_change(enum skv__op_kind kind)
{
    return kind >= SKV__PUSH;
}

static inline bool skv__is_push(enum skv__op_kind kind)
{
    return kind == SKV__PUSH || kind == SKV__HOLD;
}

static inline bool skv__carries_rule(enum skv__op_kind kind, enum skv__part part)
{
    return kind == SKV__PUSH || kind == SKV__APPLY || skv__is_optimizers_part(part);
}

struct skv__norm;

struct skv__op_spec {
    enum skv__op_kind kind;
    const char *call; /* the public function, for messages */
    struct skv__key *key;
    int priority;
    int root;
    enum skv__part part; /* of a PULL or a SET; any but the value has one dense tensor at most */
    skv_tensor **inputs;
    size_t input_count;
    skv_tensor **outputs; /* all different; each may be an input too */
    size_t output_count;
    bool by_id;               /* a PULL of the rows that its one input lists */
    bool is_half;             /* a change whose outputs are those of the next op, or that PULL */
    struct skv__watch *watch; /* may be null */
    struct skv__norm *norm;   /* that a MEASURE is for, or that an APPLY waits for, if any */
};

enum {
    SKV__INPUTS_READY = 1,
    SKV__OUTPUTS_READY = 2
};

struct skv__op {
    /* Constant, for the back end to read. */
    struct skv__op_spec spec;
    skv_store *store;
    struct skv__rule rule; /* if skv__carries_rule() */
    skv_compression compression;
    bool blocks_writers; /* some input is not an output, so an early release helps */
    void *backend_state; /* zeros, of the size that the back end asked for */
    /* From SKV__INPUTS_READY on: set if an input is marked, and then none may be used. */
    struct skv__error *input_failure;
    bool is_skipped; /* likewise: an APPLY is to act as a DISCARD. Its rule is final only then */

    double squares; /* the back end's result of a MEASURE */

    size_t term; /* these two are the norm's */
    bool is_scaled;
    struct skv__hold *holds; /* those of the inputs come first */
    size_t hold_count;
    size_t input_hold_count;
    atomic_size_t inputs_waiting;
    atomic_size_t outputs_waiting;
    atomic_int endings_left;
    struct skv__deferred inputs_done;
    struct skv__deferred outputs_done;
    struct skv__error *failure;
    struct skv__event *event;
    STAILQ_ENTRY(skv__op) batch;
};

/* These need submit_lock. An op is either submitted or, unseen by the back end, discarded. */
struct skv__op *skv__op_new(skv_store *store, const struct skv__op_spec *spec);
void skv__op_submit(struct skv__op *op);
void skv__op_discard(struct skv__op *op);

/* Lets an op that has waited for its norm go on. Takes over `failure`, which may be null. */
void skv__op_open_gate(struct skv__op *op, struct skv__error *failure);

/* The back end calls each once, after the matching readiness, under any lock; they take effect in
 * skv__run_deferred(). After both the op is gone. The second takes over `failure`, which may be
 * null. */
void skv__op_inputs_done(struct skv__op *op);
void skv__op_finish(struct skv__op *op, struct skv__error *failure);

/* In a message, and in a trace. */
const char *skv__op_kind_name(enum skv__op_kind kind);
const char *skv__op_kind_id(enum skv__op_kind kind);

#endif
