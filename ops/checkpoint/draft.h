/* A file that takes another's place whole or not at all.
 *
 * It is written as PATH.starkv-partial, under a lock. What a killed writer leaves there is removed
 * by the next draft for that path. Failures go to the party, and once that has one, nothing more is
 * written. */
#ifndef SKV_OPS_CHECKPOINT_DRAFT_H
#define SKV_OPS_CHECKPOINT_DRAFT_H

#include "ops/checkpoint/party.h"

#include <sys/types.h>

struct skv__draft {
    struct skv__party *party;
    const char *path;
    char *partial; /* null unless the draft is open */
    int descriptor;
    size_t unflushed_bytes;
    bool replaces;
    mode_t mode; /* for it to end with, if it replaces a file */
};

void skv__draft_open(struct skv__draft *draft, struct skv__party *party, const char *path);

/* Gives the file its final size, as zeros, unless the disk has no room for that much. */
void skv__draft_resize(struct skv__draft *draft, int64_t bytes);

void skv__draft_write(struct skv__draft *draft, int64_t offset, const void *data, size_t length);

/* Puts it in its place, or removes it if the party has failed. All zeros is allowed. */
void skv__draft_close(struct skv__draft *draft);

#endif
