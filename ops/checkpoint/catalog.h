/* What a store is apart from its data: its keys, and its own and their settings. */
#ifndef SKV_OPS_CHECKPOINT_CATALOG_H
#define SKV_OPS_CHECKPOINT_CATALOG_H

#include "ops/checkpoint/settings.h"

struct skv__listed_key {
    skv_key name;
    struct skv__shape shape;
    struct skv__initializer initializer;
    int64_t slice_bytes; /* as in its options */
    struct skv__settings settings;
    struct skv__key *key; /* the store's, or null */
};

struct skv__catalog {
    int64_t ranks;
    struct skv__settings settings;
    struct skv__listed_key *keys; /* in the order of skv_keys(); the caller frees them */
    size_t key_count;
};

/* Of a store that is being saved or loaded, whose keys therefore stay. Takes submit_lock. False
 * without memory. */
bool skv__catalog_of(skv_store *store, struct skv__catalog *catalog);

struct skv__listed_key *skv__catalog_find(const struct skv__catalog *catalog, skv_key name);

/* The key's own rule, or else the store's. */
const struct skv__recipe *skv__listed_recipe(const struct skv__catalog *catalog, size_t key);

const char *skv__initializer_name(const struct skv__initializer *initializer);

/* For skv__key_add(). */
skv_key_options skv__listed_options(const struct skv__listed_key *listed);

/* Adds the keys' names and layouts, for skv__party_compare(). */
void skv__catalog_terms(const struct skv__catalog *catalog, struct skv__bytes *terms);

void skv__catalog_encode(const struct skv__catalog *catalog, struct skv__bytes *body);

/* Makes the checks of skv_init() and of the setters that need no store. Names point into `body`. */
skv_status skv__catalog_decode(const char *call, const struct skv__bytes *body,
                               struct skv__catalog *catalog);

#endif
