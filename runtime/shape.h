/* The element type and extents of a tensor or a key. */
#ifndef SKV_RUNTIME_SHAPE_H
#define SKV_RUNTIME_SHAPE_H

#include <starkv/tensor.h>

/* Has no padding and unused extents are 0, so it can be compared and sent as bytes. */
struct skv__shape {
    skv_dtype dtype;
    int ndim;
    int64_t elements;
    int64_t extents[SKV_MAX_DIMS];
};

/* Checks the caller's description, whose size in bytes then fits in int64_t. */
skv_status skv__shape_init(const char *call, struct skv__shape *shape, skv_dtype dtype, int ndim,
                           const int64_t *extents);

bool skv__same_extents(const struct skv__shape *a, const struct skv__shape *b);

static inline size_t skv__shape_bytes(const struct skv__shape *shape)
{
    return (size_t)shape->elements * skv_dtype_size(shape->dtype);
}

/* "float32 (2,3)". Use as skv__shape_text(shape).text within one expression. */
struct skv__shape_text {
    char text[16 + 21 * SKV_MAX_DIMS];
};

struct skv__shape_text skv__shape_text(const struct skv__shape *shape);

#endif
