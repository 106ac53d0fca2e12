/* The kernels' checks, free of CUnit so that they can be cross-compiled. */
#ifndef SKV_TESTS_KERNELS_CHECKS_H
#define SKV_TESTS_KERNELS_CHECKS_H

#include <stdbool.h>
#include <stddef.h>

struct check {
    const char *name;
    void (*run)(void);
};

/* Each ends with a null name. */
extern const struct check conversion_checks[];
extern const struct check known_pass_checks[];
extern const struct check random_pass_checks[];
extern const struct check gradient_checks[];

/* Of all lists together. Null past the last. */
const struct check *check_at(size_t index);

/* Runs the check on that instruction set, and prints what fails. */
bool check_passes(const struct check *check, const char *set);

#endif
