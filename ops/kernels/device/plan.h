/* From a pass to calls of kernels, for any kind of device. */
#ifndef SKV_OPS_KERNELS_DEVICE_PLAN_H
#define SKV_OPS_KERNELS_DEVICE_PLAN_H

#include "ops/kernels/device/call.h"
#include "ops/kernels/device_kernels.h"

enum skv__kernel {
    SKV__CONVERT_KERNEL,
    SKV__PASS_KERNEL,
    SKV__ROWS_KERNEL,
    SKV__KERNELS
};

struct skv__planned_call {
    enum skv__kernel kernel;
    bool sums_in_double;
    const void *arrays[SKV__ARRAYS]; /* null where it has none */
    struct skv__call call;
};

/* Gives null, or why it could not. */
typedef const char *skv__queue_call(const struct skv__launch *launch,
                                    const struct skv__planned_call *planned);

SKV_LINKAGE const char *skv__plan_pass(const struct skv__launch *launch,
                                       const struct skv__pass *pass, skv__queue_call *queue);
SKV_LINKAGE const char *skv__plan_rows(const struct skv__launch *launch,
                                       const struct skv__row_pass *pass, skv__queue_call *queue);

#endif
