#include "ops/checkpoint/access.h"

#include <errno.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACCESS_LIST "system.posix_acl_access"

/* True also if there is none to copy. */
static bool copy_access_list(int descriptor, const char *path)
{
    char *list = malloc(XATTR_SIZE_MAX);
    if (!list)
        return false;
    ssize_t bytes = getxattr(path, ACCESS_LIST, list, XATTR_SIZE_MAX);
    bool is_copied = bytes < 0 ? errno == ENODATA || errno == ENOTSUP
                               : fsetxattr(descriptor, ACCESS_LIST, list, (size_t)bytes, 0) == 0;
    free(list);
    return is_copied;
}

mode_t skv__access_inherit(int descriptor, const char *path, const struct stat *old)
{
    mode_t mode = old->st_mode & ACCESSPERMS;
    fremovexattr(descriptor, ACCESS_LIST); /* which a new file gets from its folder */
    bool has_group = fchown(descriptor, old->st_uid, old->st_gid) == 0 ||
                     fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
    if (has_group && copy_access_list(descriptor, path))
        return mode;
    /* The group's bits were meant for other people. */
    return (mode & ~(mode_t)S_IRWXG) | (mode & (mode & S_IRWXO) << 3);
}
