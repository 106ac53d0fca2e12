#include "faults.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define REAL(function) (__extension__(__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

static _Thread_local struct fault planted;
static _Thread_local const char *hit;

void plant_fault(struct fault fault)
{
    planted = fault;
    hit = NULL;
}

const char *lift_fault(void)
{
    planted = (struct fault){0};
    return hit;
}

static bool fails_on_path(const char *call, const char *path)
{
    if (!planted.folder || strncmp(path, planted.folder, strlen(planted.folder)) != 0 ||
        planted.index-- != 0)
        return false;
    hit = call;
    if (planted.before)
        planted.before();
    errno = planted.error;
    return planted.error != 0;
}

static bool fails(const char *call, int descriptor)
{
    char link[64];
    char path[PATH_MAX] = "";
    if (!planted.folder)
        return false;
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && fails_on_path(call, path);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved */

ssize_t pwrite(int descriptor, const void *data, size_t length, off_t offset)
{
    size_t taken = planted.halves_writes ? (length + 1) / 2 : length;
    return fails(__func__, descriptor) ? -1 : REAL(pwrite)(descriptor, data, taken, offset);
}

int ftruncate(int descriptor, off_t length)
{
    return fails(__func__, descriptor) ? -1 : REAL(ftruncate)(descriptor, length);
}

int fsync(int descriptor)
{
    return fails(__func__, descriptor) ? -1 : REAL(fsync)(descriptor);
}

int rename(const char *from, const char *to)
{
    return fails_on_path(__func__, to) ? -1 : REAL(rename)(from, to);
}

/* As on Linux, it closes the descriptor even when it fails. */
int close(int descriptor)
{
    bool is_hit = fails(__func__, descriptor);
    int result = REAL(close)(descriptor);
    if (is_hit)
        errno = planted.error;
    return is_hit ? -1 : result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
