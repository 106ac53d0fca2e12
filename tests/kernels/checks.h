/* The kernels' checks, free of CUnit so that they can be cross-compiled. */
#ifndef SKV_TESTS_KERNELS_CHECKS_H
#define SKV_TESTS_KERNELS_CHECKS_H

#include <stdbool.h>

struct check {
    const char *name;
    void (*run)(void);
};

/* Ends with a null name. */
extern const struct check checks[];

/* Runs the check on that instruction set, and prints what fails. */
bool check_passes(const struct check *check, const char *set);

#endif
