/* Queueing one kernel on a device that has kernels, with all its arrays there. */
#ifndef SKV_OPS_COMPUTE_LAUNCH_H
#define SKV_OPS_COMPUTE_LAUNCH_H

#include "ops/compute/compute.h"
#include "ops/kernels/device/plan.h"

void skv__launch_pass(struct skv__device *device, const struct skv__pass *pass);
void skv__launch_rows(struct skv__device *device, const struct skv__row_pass *pass);
void skv__launch_call(struct skv__device *device, struct skv__planned_call call);

/* Where a kernel at the place is to write `result`: that itself if it is there, or else scratch.
 * The second then delivers it. */
void *skv__room_for(struct skv__device *place, void *result, size_t bytes);
void skv__copy_back(void *to, const void *from, size_t bytes);

#endif
