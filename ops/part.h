/* What a PULL reads of a key, or a SET replaces: its value, or one named part of its state. */
#ifndef SKV_OPS_PART_H
#define SKV_OPS_PART_H

#include "ops/key.h"

enum skv__part {
    SKV__VALUE_PART,
    SKV__FIRST_ARRAY_PART, /* the optimizer's arrays, in the order of a pass */
    SKV__COUNT_PART = SKV__FIRST_ARRAY_PART + SKV__MAX_STATE_ARRAYS, /* of updates */
    SKV__MASTER_PART,
    SKV__PARTS
};

/* Such a part lasts only until another rule is installed, so its operations carry their rule. */
static inline bool skv__is_optimizers_part(enum skv__part part)
{
    return part != SKV__VALUE_PART && part != SKV__MASTER_PART;
}

/* As in starkv/state.h. Null for the value, and for an array that the recipe's optimizer lacks. */
static inline const char *skv__part_name(enum skv__part part, const struct skv__recipe *recipe)
{
    if (part == SKV__COUNT_PART || part == SKV__MASTER_PART)
        return part == SKV__COUNT_PART ? "step" : "master";
    return skv__state_name(recipe->optimizer.kind, (int)part - SKV__FIRST_ARRAY_PART);
}

static inline skv_dtype skv__part_type(const struct skv__key *key, enum skv__part part)
{
    if (part == SKV__VALUE_PART)
        return key->shape.dtype;
    return part == SKV__COUNT_PART ? SKV_INT64 : skv__sum_type(key->shape.dtype);
}

/* A slice's share of a tensor of that part. Every slice has the whole count. */
static inline struct skv__region skv__part_region(const struct skv__key *key, enum skv__part part,
                                                  int64_t slice)
{
    return part == SKV__COUNT_PART ? (struct skv__region){.elements = 1, .rows = 1, .width = 1}
                                   : skv__region_of(&key->slicing, slice);
}

#endif
