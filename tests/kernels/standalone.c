/* The checks without CUnit, for a cross compiler. The argument names the instruction set to check,
 * which must also be the default. */
#include "ops/kernels/kernels.h"
#include "tests/kernels/checks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s KERNEL_SET\n", argv[0]);
        return EXIT_FAILURE;
    }
    if (strcmp(skv_kernel_set(), argv[1]) != 0) {
        fprintf(stderr, "the kernel set is %s, not %s\n", skv_kernel_set(), argv[1]);
        return EXIT_FAILURE;
    }

    int status = EXIT_SUCCESS;
    for (size_t i = 0; check_at(i); i++) {
        const struct check *check = check_at(i);
        bool passed = check_passes(check, argv[1]);
        printf("%s: %s\n", passed ? "passed" : "FAILED", check->name);
        if (!passed)
            status = EXIT_FAILURE;
    }
    return status;
}
