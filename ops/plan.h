/* Turns one call into operations: all of them, or none and no change.
 *
 * Take submit_lock, begin, name the keys with their inputs and outputs, submit, and end. */
#ifndef SKV_OPS_PLAN_H
#define SKV_OPS_PLAN_H

#include "ops/op.h"

/* All that a call does to one key, or to one key with one tensor of ids. */
struct skv__group {
    struct skv__op_spec spec; /* a PULL until the caller says otherwise; the plan fills the lists */
    bool is_new;              /* the call has created the key */
    bool names_output;        /* even if a later entry takes that tensor */
    size_t value_count;       /* entries among the call's values, whether they are read or not */
    const skv_tensor *ids;
    struct skv__group *earlier; /* of the same key */
};

struct skv__plan_item {
    struct skv__group *group;
    skv_tensor *tensor;
};

struct skv__plan {
    const char *call;
    skv_store *store;
    struct skv__group *groups; /* in order of first mention */
    size_t group_count;
    struct skv__plan_item *inputs;
    size_t input_count;
    struct skv__plan_item *outputs;
    size_t output_count;
    skv_use *written;
    skv_tensor **lists;
};

/* Has room for `entries` groups, inputs and outputs each. End it even if this fails. */
skv_status skv__plan_begin(struct skv__plan *plan, const char *call, skv_store *store,
                           size_t entries);

struct skv__group *skv__plan_group(struct skv__plan *plan, struct skv__key *key, int priority);
struct skv__group *skv__plan_fetch(struct skv__plan *plan, struct skv__key *key, skv_tensor *ids,
                                   int priority);
void skv__plan_input(struct skv__plan *plan, struct skv__group *group, skv_tensor *tensor);
void skv__plan_output(struct skv__plan *plan, struct skv__group *group, skv_tensor *tensor);

/* Submits the operations, unless it refuses them all. */
skv_status skv__plan_submit(struct skv__plan *plan);

/* Removes new keys again unless `status` is SKV_OK, unlocks, waits for any key whose backlog is too
 * long, and returns `status`. */
skv_status skv__plan_end(struct skv__plan *plan, skv_status status);

#endif
