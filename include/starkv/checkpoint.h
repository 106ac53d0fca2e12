/* Saving a store to one file, loading it again, and exporting its weights.
 *
 * Every rank makes each call, outside a step. It waits for the store's pending operations and for
 * the other ranks, and returns the same result on all. Only rank 0 opens the file, so the others'
 * `path` is not used. Data passes through it in blocks, and no rank holds more than its share. */
#ifndef STARKV_CHECKPOINT_H
#define STARKV_CHECKPOINT_H

#include <starkv/store.h>

typedef struct skv_save_options {
    size_t size;
    /* The caller's own state, such as its place in the data. Rank 0's is saved. */
    const void *note;
    size_t note_bytes;
} skv_save_options;

/* Saves every key's description, value, optimizer state, number of updates and residuals, and the
 * settings of the store and its keys. Whatever happens, `path` afterwards holds either the whole
 * new checkpoint or what it held before. */
SKV_API skv_status skv_save(skv_store *store, const char *path, const skv_save_options *options);

/* Takes only values and initializers, as overwrites would; rules, settings and state stay. */
#define SKV_LOAD_WEIGHTS_ONLY 1u
/* Takes the store's settings and the keys that both have; other keys keep values and state. */
#define SKV_LOAD_COMMON_KEYS 2u

typedef struct skv_load_options {
    size_t size;
    uint64_t flags;
    /* If `note` is not null, it gets the note on every rank, and `note_bytes`, if not null, its
     * length. A note longer than `note_room` is a mismatch. */
    void *note;
    size_t note_room;
    size_t *note_bytes;
} skv_load_options;

/* Loads a checkpoint of any built-in type of store and any number of ranks. A store with no keys
 * gets those of the file; any other must have the same keys, shapes and element types. An updater
 * cannot be saved, so install it first. A load that fails changes nothing. Pull afterwards. */
SKV_API skv_status skv_load(skv_store *store, const char *path, const skv_load_options *options);

/* A row-sparse key becomes two tensors, NAME.ids and NAME.rows, with its stored rows in no
 * particular order. This is the default for a key whose other rows are zeros; for one with an
 * initializer, choose a flag. */
#define SKV_EXPORT_STORED_ROWS 1u
/* It becomes one tensor of its whole shape, in which rows never written have their initial values.
 */
#define SKV_EXPORT_ALL_ROWS 2u

typedef struct skv_export_options {
    size_t size;
    const skv_key *keys; /* Default: all */
    size_t key_count;
    skv_dtype dtype; /* for the floating keys. Default: each key's own */
    uint32_t flags;
} skv_export_options;

/* Writes the keys' values as a safetensors file, which is replaced as a checkpoint is. */
SKV_API skv_status skv_export_safetensors(skv_store *store, const char *path,
                                          const skv_export_options *options);

#endif
