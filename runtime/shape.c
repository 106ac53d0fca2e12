#include "runtime/shape.h"

#include "runtime/error.h"
#include "runtime/util.h"

#include <inttypes.h>
#include <string.h>

skv_status skv__shape_init(const char *call, struct skv__shape *shape, skv_dtype dtype, int ndim,
                           const int64_t *extents)
{
    if (skv_dtype_size(dtype) == 0)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %d is not an element type", call, (int)dtype);
    if (ndim < 0 || ndim > SKV_MAX_DIMS)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: ndim is %d; it must be 0 to %d", call, ndim,
                         SKV_MAX_DIMS);
    if (ndim > 0 && !extents)
        return SKV__NULL_ARGUMENT(call, "shape");

    *shape = (struct skv__shape){.dtype = dtype, .ndim = ndim};
    /* Empty extents count as 1 here, so that a part of the shape, such as a row, fits too. */
    int64_t bytes = (int64_t)skv_dtype_size(dtype);
    bool overflows = false;
    bool empty = false;
    for (int i = 0; i < ndim; i++) {
        if (extents[i] < 0)
            return SKV__FAIL(SKV_ERR_INVALID,
                             "%s: extent %d of the shape is negative (%" PRId64 ")", call, i,
                             extents[i]);
        shape->extents[i] = extents[i];
        empty |= extents[i] == 0;
        overflows |= __builtin_mul_overflow(bytes, SKV__MAX(extents[i], 1), &bytes);
    }
    if (overflows)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: the size of %s overflows 64 bits", call,
                         skv__shape_text(shape).text);
    shape->elements = empty ? 0 : bytes / (int64_t)skv_dtype_size(dtype);
    return SKV_OK;
}

bool skv__same_extents(const struct skv__shape *a, const struct skv__shape *b)
{
    return a->ndim == b->ndim && memcmp(a->extents, b->extents, sizeof a->extents) == 0;
}

struct skv__shape_text skv__shape_text(const struct skv__shape *shape)
{
    struct skv__shape_text result = {""};
    skv__append(result.text, sizeof result.text, "%s%s (", shape->is_sparse ? "row-sparse " : "",
                skv_dtype_name(shape->dtype));
    for (int i = 0; i < shape->ndim && i < SKV_MAX_DIMS; i++)
        skv__append(result.text, sizeof result.text, "%s%" PRId64, i ? "," : "", shape->extents[i]);
    skv__append(result.text, sizeof result.text, ")");
    return result;
}
