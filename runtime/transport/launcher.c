#include "runtime/transport/launcher.h"

#include "runtime/util.h"

#include <limits.h>
#include <stdlib.h>

int skv__launched_ranks(void)
{
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"};
    for (size_t i = 0; i < SKV__COUNT(sizes); i++) {
        const char *text = getenv(sizes[i]);
        long size = text ? strtol(text, NULL, 10) : 0;
        if (size > 0 && size <= INT_MAX)
            return (int)size;
    }
    return getenv("PMIX_RANK") || getenv("PMI_RANK") ? 2 : 0;
}
