/* How a key is cut into slices. A slice is a run of whole rows or, where one row is too long, a run
 * of elements within a row; either way it is contiguous in a dense tensor. */
#ifndef SKV_OPS_SLICING_H
#define SKV_OPS_SLICING_H

#include "runtime/shape.h"

/* Has no padding, so it can be compared and sent as bytes. */
struct skv__slicing {
    int64_t count; /* at least 1 */
    int64_t rows;
    int64_t row_length;
    int64_t rows_per_slice;
    int64_t slices_per_row;
    int64_t width; /* elements of one row in a full slice */
};

struct skv__region {
    int64_t offset;
    int64_t elements;
};

/* `slice_bytes` is positive, or SKV_UNSLICED. */
struct skv__slicing skv__slicing_of(const struct skv__shape *shape, int64_t slice_bytes);

struct skv__region skv__region_of(const struct skv__slicing *slicing, int64_t slice);

#endif
