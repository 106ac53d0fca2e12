/* Which processors are near a device. Best effort: what hwloc cannot tell stays unknown. */
#ifndef SKV_RUNTIME_DEVICE_LOCALITY_H
#define SKV_RUNTIME_DEVICE_LOCALITY_H

#include "runtime/placement.h"

/* Sets every device's `cpus` and `distance`. */
void skv__devices_find_cpus(const struct skv__placement *placement);

/* Binds every device's worker to the part of the rank's share that is near it, or else to the whole
 * share, and sets its `worker_cpus`. */
void skv__devices_bind_workers(const struct skv__placement *placement);

#endif
