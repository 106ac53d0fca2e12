/* Who may use a file that replaces another. */
#ifndef SKV_OPS_CHECKPOINT_ACCESS_H
#define SKV_OPS_CHECKPOINT_ACCESS_H

#include <sys/stat.h>

/* Gives the open file the owner, group and access list of `old`, the file at `path`, as far as this
 * user and file system can. Returns the mode that then lets nobody in whom `old` kept out. */
mode_t skv__access_inherit(int descriptor, const char *path, const struct stat *old);

#endif
