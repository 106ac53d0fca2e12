#include "ops/kernels/kernels.h"
#include "tests/kernels/checks.h"

#include <CUnit/Basic.h>
#include <stdlib.h>
#include <string.h>

/* CUnit passes a test nothing, so it finds its check by name. */
static void run_current_check(void)
{
    size_t index = 0;
    while (strcmp(check_at(index)->name, CU_get_current_test()->pName) != 0)
        index++;
    const struct check *check = check_at(index);
    CU_ASSERT(check_passes(check, "reference"));

    static const char *const vector_sets[] = {"avx2", "neon"};
    for (size_t i = 0; i < sizeof vector_sets / sizeof *vector_sets; i++) {
        if (skv__kernels_select(vector_sets[i]))
            CU_ASSERT(check_passes(check, vector_sets[i]));
    }
}

int main(void)
{
    if (CU_initialize_registry() != CUE_SUCCESS)
        return EXIT_FAILURE;
    CU_set_error_action(CUEA_ABORT);

    CU_pSuite suite = CU_add_suite("kernels", NULL, NULL);
    for (size_t i = 0; check_at(i); i++)
        CU_add_test(suite, check_at(i)->name, run_current_check);

    CU_basic_set_mode(CU_BRM_VERBOSE);
    bool passed = CU_basic_run_tests() == CUE_SUCCESS && CU_get_number_of_failures() == 0;
    CU_cleanup_registry();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
