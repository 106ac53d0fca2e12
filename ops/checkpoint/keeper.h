/* What checkpoints need of a back end that keeps each slice of a key on one rank.
 *
 * From `settle` on, no rank has an operation pending, and none can start one. Failures go to the
 * party. */
#ifndef SKV_OPS_CHECKPOINT_KEEPER_H
#define SKV_OPS_CHECKPOINT_KEEPER_H

#include "ops/checkpoint/party.h"
#include "ops/checkpoint/piece.h"

/* Takes pieces of one key, whose arrays may be on a device. */
struct skv__sink {
    void (*take)(struct skv__sink *sink, const struct skv__piece *piece);
};

/* One key's new contents on one rank, beside the old. */
struct skv__staged;

struct skv__keeper {
    /* After a barrier. Gives the failure if some rank cannot take part. */
    struct skv__error *(*settle)(const char *call, skv_store *store);
    /* Lends the failure that this rank's part of the key is marked with, or gives null. */
    const struct skv__error *(*mark_of)(const struct skv__key *key);
    int (*owner_of)(const struct skv__key *key, int64_t slice);

    /* On its owner: all of a slice, with the state that `recipe` would go on from. */
    void (*give_slice)(const struct skv__key *key, int64_t slice, const struct skv__recipe *recipe,
                       struct skv__sink *sink);
    /* This rank's, in ascending order. */
    void (*give_residuals)(const struct skv__key *key, struct skv__sink *sink);

    /* The first four run inside work. The first gives null without memory. The second ignores what
     * is for other ranks' slices, and adds residuals up. */
    struct skv__staged *(*stage)(struct skv__key *key, const struct skv__initializer *initializer,
                                 bool only_values);
    void (*take)(struct skv__party *party, struct skv__staged *staged,
                 const struct skv__piece *piece);
    void (*complete)(struct skv__party *party, struct skv__staged *staged);
    void (*discard)(struct skv__staged *staged); /* also after a commit; null is allowed */
    /* Under submit_lock, with the key's new rule installed. The key may have had no operation. */
    void (*commit)(struct skv__staged *staged);
};

/* The `save` and `load` of a back end that has a keeper. */
skv_status skv__checkpoint_save(skv_store *store, const char *path,
                                const skv_save_options *options);
skv_status skv__checkpoint_load(skv_store *store, const char *path,
                                const skv_load_options *options);

#endif
