/* What an owner keeps of one slice: rows of values and of optimizer state, by slot.
 *
 * A dense key's slice has a slot for each of its rows. A row-sparse key's has one for each row that
 * has been written, found through a hash table. Only a round's job changes the contents, and
 * nothing reads them meanwhile. Values and state may be on a device, so what touches them runs
 * inside work; ids are always on the host. */
#ifndef SKV_OPS_SHARDED_CONTENTS_H
#define SKV_OPS_SHARDED_CONTENTS_H

#include "ops/key.h"
#include "ops/sharded/payload.h"

struct bucket {
    int64_t id;
    int64_t slot_after; /* the slot + 1, so that zeros are an empty table */
};

/* After the optimizer's arrays: the `remainder` of a pass, for a half-precision key. */
#define REMAINDER SKV__MAX_STATE_ARRAYS
#define STATE_ARRAYS (REMAINDER + 1)

struct contents {
    const struct skv__key *key;
    struct skv__device *device;
    struct skv__region region;
    int64_t slots;
    int64_t capacity;
    void *value;               /* the contents' own only for a row-sparse key */
    void *state[STATE_ARRAYS]; /* of the sum type; null stands for zeros */
    int64_t updates;
    skv_optimizer_kind state_kind;
    uint64_t installation; /* of the rule that the state belongs to */

    int64_t *ids; /* by slot */
    bool *listed; /* by slot; false for a row that an overwrite has left with nothing but state */
    struct bucket *buckets;
    size_t bucket_count; /* 0 or a power of two */

    struct skv__error *failure; /* the mark */
    bool is_damaged;            /* by a device; the mark then stays until the value is replaced */
    struct payload held;        /* the open step's total */
    double held_squares;
    struct skv__error *held_failure;
};

static inline struct skv__target contents_row(const struct contents *contents, int64_t slot)
{
    return skv__elements_at(contents->value, contents->key->shape.dtype,
                            slot * contents->region.width);
}

/* Arrays that last. The first runs inside work, and gives null without memory. */
void *skv__zeros_on(struct skv__device *device, size_t bytes);
void skv__free_on(const struct skv__device *device, void *array);

void skv__contents_free(struct contents *contents);

/* Gives the slots of `count` ids of this slice, with -1 for rows that have none. */
void skv__contents_find(const struct contents *contents, const int64_t *ids, int64_t count,
                        int64_t *slots);

/* As above, but adds the missing rows, unlisted and with their initial values. These two give
 * false, and change nothing, without memory. */
bool skv__contents_add(struct contents *contents, const int64_t *ids, int64_t count,
                       int64_t *slots);
bool skv__contents_ensure_state(struct contents *contents, int array);

/* Whether an update by the recipe would go on from the optimizer's state. A new rule drops the old
 * one's only with the second call, which comes before its first change to the state. */
bool skv__contents_serve(const struct contents *contents, const struct skv__recipe *recipe);
void skv__contents_adopt(struct contents *contents, const struct skv__recipe *recipe);

void skv__contents_drop_state(struct contents *contents); /* the optimizer's */
void skv__contents_drop_remainder(struct contents *contents);

/* Returns a row-sparse key's rows to their initial values, and keeps any optimizer state. */
void skv__contents_clear(struct contents *contents);

/* The rows that `wanted` lists; or, if it has no ids, the whole value. False without memory. */
bool skv__contents_read(const struct contents *contents, const struct payload *wanted,
                        skv_dtype dtype, struct skv__pool *pool, struct payload *result);

#endif
