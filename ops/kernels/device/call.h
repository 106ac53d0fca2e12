/* What the host tells a device's kernel. Both compilers read this, and so all fields have eight
 * bytes.
 *
 * A kernel's work is a number of items. An item is a group of elements, moved with vector loads and
 * stores, where the arrays' alignment allows that, and otherwise one element. */
#ifndef SKV_OPS_KERNELS_DEVICE_CALL_H
#define SKV_OPS_KERNELS_DEVICE_CALL_H

#include "ops/kernels/settings.h"

#define SKV__GROUP 4
#define SKV__STATES 3

/* The places in a kernel's list of arrays. A row pass has its lists of indices after its source. */
enum {
    SKV__FIRST_SOURCE = 0,
    SKV__STARTS = 1,
    SKV__FROM = 2,
    SKV__TO = 3,
    SKV__VALUE = 8,
    SKV__FIRST_STATE = 9,
    SKV__RESIDUAL = 9,
    SKV__REMAINDER = SKV__FIRST_STATE + SKV__STATES,
    SKV__FIRST_COPY = 13,
    SKV__ARRAYS = 21
};

struct skv__call {
    int64_t items;
    int64_t groups; /* the first items, or those of each row */
    int64_t value_dtype;
    int64_t source_count;
    int64_t source_dtypes[SKV__VALUE];
    int64_t copy_count; /* all of the value's type */
    struct skv__update_settings settings;

    int64_t items_per_row;
    int64_t source_stride;
    int64_t target_stride;

    int64_t count; /* of elements, for the kernels of gradients.h */
    int64_t code_bits;
    int64_t last_word; /* its index in the codes */
    double threshold;
    int64_t squares;
};

#endif
