/* Queueing one kernel on a device that has kernels, with all its arrays there. */
#ifndef SKV_OPS_COMPUTE_LAUNCH_H
#define SKV_OPS_COMPUTE_LAUNCH_H

#include "ops/compute/compute.h"

void skv__launch_pass(struct skv__device *device, const struct skv__pass *pass);
void skv__launch_rows(struct skv__device *device, const struct skv__row_pass *pass);

#endif
