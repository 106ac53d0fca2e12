/* The sums that skv_accumulate() keeps for the next push, above every back end. All of this needs
 * submit_lock. */
#ifndef SKV_OPS_ACCUMULATE_H
#define SKV_OPS_ACCUMULATE_H

#include <starkv/base.h>

struct skv__group;
struct skv__key;
struct skv__plan;

/* A key's. All zeros is an empty one. */
struct skv__accumulator {
    skv_tensor *sum;      /* null while it is empty */
    skv_tensor **tensors; /* that have held sums; the one that began its sum last comes last */
    size_t tensor_count;
};

bool skv__has_accumulated(const struct skv__key *key);

/* Empties the sum. The second also frees its memory, once pending work has done with that. */
void skv__accumulated_drop(struct skv__key *key);
void skv__accumulated_free(struct skv__key *key);

/* In place of skv__plan_submit(): adds each of the plan's inputs to its key's sum. */
skv_status skv__accumulations_submit(struct skv__plan *plan);

/* Comes before a push's own inputs: gives it the key's sum, if there is one. The plan needs room
 * for that. */
void skv__plan_accumulated(struct skv__plan *plan, struct skv__group *push);

/* Submits a plan of pushes, as part of the open step if there is one, and empties the sums that
 * they take. */
skv_status skv__pushes_submit(struct skv__plan *plan);

#endif
