/* Bringing keys' data to rank 0, in order and in pieces of a bounded size. */
#ifndef SKV_OPS_CHECKPOINT_COLLECT_H
#define SKV_OPS_CHECKPOINT_COLLECT_H

#include "ops/checkpoint/keeper.h"

/* Of a piece, unless one row alone is larger. */
#define SKV__PIECE_BYTES (1 << 20)

struct skv__collector {
    struct skv__party *party;
    const struct skv__catalog *catalog; /* the store's */
    bool only_values;
    /* On rank 0, unless it has failed. The piece's record is in `body`. */
    void (*deliver)(struct skv__collector *collector, uint32_t tag);

    struct skv__bytes body; /* the caller frees it */
    struct skv__sink sink;
    size_t key;
};

/* Fails the party if this rank's part of the key is marked with a failure. */
void skv__check_unmarked(struct skv__party *party, const struct skv__key *key);

/* On all ranks: the key's slices, and then each rank's residuals. */
void skv__collect(struct skv__collector *collector, size_t index);

#endif
