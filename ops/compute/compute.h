/* Arithmetic on arrays that may lie anywhere, inside work (runtime/device/work.h).
 *
 * Operands are copied to where the kernel runs, and results back. A failure is the work's. In a
 * process without devices, these are the host's kernels and nothing more. */
#ifndef SKV_OPS_COMPUTE_COMPUTE_H
#define SKV_OPS_COMPUTE_COMPUTE_H

#include "ops/kernels/device_kernels.h"
#include "runtime/device/work.h"

/* As skv__run_pass(), at the work's place. */
void skv__compute(const struct skv__pass *pass);

/* As skv__convert(), at one of the two ends. */
void skv__transfer(struct skv__target target, struct skv__source source, size_t count);

/* As skv__encode(), skv__decode() and skv__sum_of_squares(), at the work's place. `result` is in
 * host memory, and is written by the time that the work has ended. */
void skv__compute_codes(struct skv__coding coding, const float *gradient, float *residual,
                        void *codes, size_t count);
void skv__compute_decoded(struct skv__coding coding, const void *codes, float *values,
                          size_t count);
void skv__compute_squares(struct skv__source source, size_t count, double *result);

/* Its three lists of indices are in host memory. Between two places, only the `count` resulting
 * rows travel. */
void skv__compute_rows(const struct skv__row_pass *pass);

/* The array itself if it is on `device`, or else a copy that lasts as long as the work. The second
 * also waits for it, and gives null after a failure. */
const void *skv__bring(struct skv__device *device, const void *data, size_t bytes);
const void *skv__bring_to_host(const void *data, size_t bytes);

/* Where each id of a device's array comes from once they are sorted, stably: host memory that lasts
 * as long as the work. Null if that device cannot sort, or after a failure. */
const int64_t *skv__sort_on_device(struct skv__source ids, int64_t count);

/* The device if it has kernels, or else null: the host. The first call for it loads them. */
struct skv__device *skv__if_it_computes(struct skv__device *device);

#endif
