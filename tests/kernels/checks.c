/* Every set, the reference included, is held to the same model on the same inputs. Equal values
 * with equal signs are equal bits, so the sets agree bit for bit, NaN payloads aside. */
#include "tests/kernels/checks.h"

#include "tests/kernels/arrays.h"

#include <string.h>

static void check_selection(void)
{
    const char *name = skv__kernels_name();

    EXPECT(!skv__kernels_select("sse9"));
    EXPECT(strcmp(skv_kernel_set(), name) == 0);
    EXPECT(skv__kernels_select("reference") && strcmp(skv_kernel_set(), "reference") == 0);

    const char *best = skv__kernels_select("avx2") ? "avx2" : "reference";
    if (skv__kernels_select("neon"))
        best = "neon";
    EXPECT(skv__kernels_select("reference") && skv__kernels_select(NULL));
    EXPECT(strcmp(skv_kernel_set(), best) == 0);
    EXPECT(skv__kernels_select("reference") && skv__kernels_select(""));
    EXPECT(strcmp(skv_kernel_set(), best) == 0);
}

static const struct check selection_checks[] = {{"selection", check_selection}, {NULL, NULL}};

const struct check *check_at(size_t index)
{
    static const struct check *const lists[] = {selection_checks, conversion_checks,
                                                known_pass_checks, random_pass_checks,
                                                gradient_checks};
    for (size_t list = 0; list < LENGTH(lists); list++)
        for (const struct check *check = lists[list]; check->name; check++)
            if (index-- == 0)
                return check;
    return NULL;
}

bool check_passes(const struct check *check, const char *set)
{
    if (!skv__kernels_select(set))
        return false;
    begin_check();
    check->run();
    return !has_check_failed();
}
