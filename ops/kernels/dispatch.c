#include "ops/kernels/set.h"

#include <stdatomic.h>
#include <string.h>

static const struct skv__kernel_set *const sets_best_first[] = {
#ifdef SKV__HAVE_AVX2
    &skv__avx2_kernels,
#endif
#ifdef SKV__HAVE_NEON
    &skv__neon_kernels,
#endif
    &skv__reference_kernels,
    NULL,
};

static const struct skv__kernel_set *_Atomic active_set;
static atomic_bool is_reference_only;

/* The best supported set of that name, or of any name if `name` is empty. */
static const struct skv__kernel_set *find_set(const char *name)
{
    for (size_t i = 0; sets_best_first[i]; i++) {
        const struct skv__kernel_set *set = sets_best_first[i];
        bool is_wanted = name[0] == '\0' || strcmp(name, set->name) == 0;
        if (is_wanted && (!set->is_supported || set->is_supported()))
            return set;
    }
    return NULL;
}

const struct skv__kernel_set *skv__active_kernels(void)
{
    const struct skv__kernel_set *set = atomic_load(&active_set);
    if (set)
        return set;

    /* Another thread's choice in the meantime stands. */
    const struct skv__kernel_set *best = find_set("");
    return atomic_compare_exchange_strong(&active_set, &set, best) ? best : set;
}

bool skv__kernels_select(const char *name)
{
    const struct skv__kernel_set *set = find_set(name ? name : "");
    if (!set)
        return false;
    atomic_store(&active_set, set);
    is_reference_only = name && name[0] != '\0' && set == &skv__reference_kernels;
    return true;
}

const char *skv__kernels_name(void)
{
    return skv__active_kernels()->name;
}

bool skv__kernels_allow_devices(void)
{
    return !is_reference_only;
}

const char *skv_kernel_set(void)
{
    return skv__kernels_name();
}
