/* For other code that calls CUDA. Needs HAVE_CUDA. */
#ifndef SKV_RUNTIME_DEVICE_CUDA_DRIVER_H
#define SKV_RUNTIME_DEVICE_CUDA_DRIVER_H

#include "runtime/device/driver.h"

#include <cuda_runtime_api.h>

/* Null for success; otherwise why, and the thread's last error is cleared. */
const char *skv__cuda_problem(cudaError_t status);

/* The driver's `enter` and `leave`. */
const char *skv__cuda_enter(struct skv__device *device, int *before);
void skv__cuda_leave(int before);

#endif
