/* Public structs that begin with their size, as older and newer programs pass them. */
#ifndef SKV_RUNTIME_SIZED_H
#define SKV_RUNTIME_SIZED_H

#include <starkv/base.h>

/* Copies the caller's struct, which may be null, into ours, with zeros for the fields it lacks.
 * Refuses one that sets a field that this release does not know. */
skv_status skv__sized_read(const char *call, const void *theirs, void *ours, size_t our_size);

/* Copies as much of our struct as the caller's holds, and zeroes the rest of theirs. */
skv_status skv__sized_write(const char *call, void *theirs, const void *ours, size_t our_size);

#endif
