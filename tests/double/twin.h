/* A twin is a function for the host that runs in place of a kernel. */
#ifndef SKV_TESTS_DOUBLE_TWIN_H
#define SKV_TESTS_DOUBLE_TWIN_H

#include "tests/double/double.h"

#ifdef __cplusplus
extern "C" {
#endif

struct launch {
    struct work work;
    const struct twin *twin;
    struct device *device;
    unsigned blocks, threads;
    __attribute__((aligned(16))) char arguments[1024];
};

struct twin {
    const char *name;
    const char *pattern; /* for fnmatch(), of the kernel's mangled name */
    /* Copies the arguments, with pointers that the host can follow. */
    void (*capture)(struct launch *launch, void **arguments);
    void (*run)(const struct launch *launch);
};

/* The last has no name. */
extern const struct twin twins[];

#ifdef __cplusplus
}
#endif

#endif
