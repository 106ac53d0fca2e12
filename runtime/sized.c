#include "runtime/sized.h"

#include "runtime/error.h"
#include "runtime/util.h"

#include <string.h>

/* A larger size is taken for an uninitialised field. */
#define LARGEST_STRUCT 4096

static skv_status read_size(const char *call, const void *theirs, size_t *size)
{
    memcpy(size, theirs, sizeof *size);
    if (*size < sizeof *size || *size > LARGEST_STRUCT)
        return SKV__FAIL(SKV_ERR_INVALID,
                         "%s: the struct's size field is %zu; set it to its sizeof", call, *size);
    return SKV_OK;
}

skv_status skv__sized_read(const char *call, const void *theirs, void *ours, size_t our_size)
{
    memset(ours, 0, our_size);
    if (theirs) {
        size_t size;
        skv_status status = read_size(call, theirs, &size);
        if (status != SKV_OK)
            return status;
        for (size_t i = our_size; i < size; i++)
            if (((const char *)theirs)[i] != 0)
                return SKV__FAIL(SKV_ERR_UNSUPPORTED,
                                 "%s: the struct sets a field that StarKV %s does not know (its "
                                 "size is %zu, ours is %zu)",
                                 call, skv_version(), size, our_size);
        memcpy(ours, theirs, SKV__MIN(size, our_size));
    }
    memcpy(ours, &our_size, sizeof our_size);
    return SKV_OK;
}

skv_status skv__sized_write(const char *call, void *theirs, const void *ours, size_t our_size)
{
    if (!theirs)
        return SKV__NULL_ARGUMENT(call, "info");
    size_t size;
    skv_status status = read_size(call, theirs, &size);
    if (status != SKV_OK)
        return status;
    memset(theirs, 0, size);
    memcpy(theirs, ours, SKV__MIN(size, our_size));
    memcpy(theirs, &size, sizeof size);
    return SKV_OK;
}
