/* What the devices have done over a stretch of a test. */
#ifndef SKV_TESTS_DEVICE_USAGE_H
#define SKV_TESTS_DEVICE_USAGE_H

#include "tests/fixtures.h"

enum link {
    FROM_HOST,
    TO_HOST,
    FROM_PEERS,
    LINKS
};

enum {
    MAX_DEVICES = 16
};

struct usage {
    struct device_usage {
        double tasks;
        double kernels;
        double bytes[LINKS];
    } all, devices[MAX_DEVICES];
};

/* These wait for all work. The bytes are the test double's own count where it runs, and else, like
 * the rest, from skv_device_describe(). */
struct usage usage_so_far(skv_runtime *runtime);
struct usage usage_since(skv_runtime *runtime, const struct usage *before);

double bytes_moved(const struct usage *usage);

/* Only the double knows these; elsewhere the first is 0 and the second checks nothing. Stalls are
 * synchronisations and resets of a device, and uses of its default stream. */
uint64_t count_device_wide_stalls(void);
void check_devices_are_released(void);

#endif
