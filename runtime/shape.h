/* The element type and extents of a tensor or a key. */
#ifndef SKV_RUNTIME_SHAPE_H
#define SKV_RUNTIME_SHAPE_H

#include <starkv/tensor.h>

/* Has no padding and unused extents are 0, so it can be compared and sent as bytes. */
struct skv__shape {
    skv_dtype dtype;
    int16_t ndim;
    int16_t is_sparse;
    int64_t elements;
    int64_t extents[SKV_MAX_DIMS];
};

/* Checks the caller's description, whose size in bytes then fits in int64_t. */
skv_status skv__shape_init(const char *call, struct skv__shape *shape, skv_dtype dtype, int ndim,
                           const int64_t *extents);

bool skv__same_extents(const struct skv__shape *a, const struct skv__shape *b);

/* A tensor with no dimensions counts as one row of one element. */
static inline int64_t skv__row_count(const struct skv__shape *shape)
{
    return shape->ndim ? shape->extents[0] : 1;
}

static inline int64_t skv__row_length(const struct skv__shape *shape)
{
    int64_t length = 1;
    for (int i = 1; i < shape->ndim; i++)
        length *= shape->extents[i];
    return length;
}

static inline bool skv__is_integer(skv_dtype dtype)
{
    return dtype == SKV_INT32 || dtype == SKV_INT64;
}

/* Of the whole shape, held densely. */
static inline size_t skv__shape_bytes(const struct skv__shape *shape)
{
    return (size_t)shape->elements * skv_dtype_size(shape->dtype);
}

/* "float32 (2,3)". Use as skv__shape_text(shape).text within one expression. */
struct skv__shape_text {
    char text[32 + 21 * SKV_MAX_DIMS];
};

struct skv__shape_text skv__shape_text(const struct skv__shape *shape);

#endif
