/* What the tests of devices share. */
#ifndef SKV_TESTS_DEVICE_DEVICES_H
#define SKV_TESTS_DEVICE_DEVICES_H

#include "tests/fixtures.h"

/* A runtime with at least two devices: those of STARKV_DEVICES, or else two of PoCL's. Skips the
 * test if there are not that many. */
skv_runtime *start_devices(void);

/* With two workers, and that option. */
skv_status start_with(const char *devices, skv_runtime **runtime);

/* A vector of int32, and one that counts up from `first`. */
skv_tensor *new_integers(skv_runtime *runtime, int device, int64_t count);
skv_tensor *new_sequence(skv_runtime *runtime, int device, int64_t count, int32_t first);

/* On memory anywhere, without waiting for a tensor. */
#define IS_SEQUENCE(data, count, first) check_sequence(HERE, data, count, first)
void check_sequence(struct place place, const void *data, int64_t count, int32_t first);

#endif
