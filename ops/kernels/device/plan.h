/* From arithmetic to calls of kernels, for any kind of device. */
#ifndef SKV_OPS_KERNELS_DEVICE_PLAN_H
#define SKV_OPS_KERNELS_DEVICE_PLAN_H

#include "ops/kernels/device/call.h"
#include "ops/kernels/device_kernels.h"

enum skv__kernel {
    SKV__CONVERT_KERNEL,
    SKV__PASS_KERNEL,
    SKV__ROWS_KERNEL,
    SKV__ENCODE_KERNEL,
    SKV__DECODE_KERNEL,
    SKV__COLUMNS_KERNEL,
    SKV__KERNELS
};

struct skv__planned_call {
    enum skv__kernel kernel;
    bool sums_in_double;
    const void *arrays[SKV__ARRAYS]; /* null where it has none */
    struct skv__call call;
};

/* These queue as many calls as they need. The aliases of skv__run_pass() are allowed. */
const char *skv__plan_pass(const struct skv__launch *launch, const struct skv__pass *pass,
                           skv__queue_call *queue);
const char *skv__plan_rows(const struct skv__launch *launch, const struct skv__row_pass *pass,
                           skv__queue_call *queue);

/* The rest take one call each. The last word of `codes` must be 0 before the first. */
struct skv__planned_call skv__plan_encoding(struct skv__coding coding, const float *gradient,
                                            float *residual, void *codes, size_t count);
struct skv__planned_call skv__plan_decoding(struct skv__coding coding, const void *codes,
                                            float *values, size_t count);

/* The terms of one level of a sum of squares, as rows; see settings.h. */
struct skv__columns {
    struct skv__source source;
    size_t count;
    size_t width;
    bool squares; /* the elements are yet to be squared */
};

struct skv__planned_call skv__plan_columns(const struct skv__columns *terms, double *sums,
                                           size_t sum_count);

#endif
