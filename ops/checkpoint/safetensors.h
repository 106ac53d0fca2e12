/* The header of a safetensors file, and where it puts each tensor. */
#ifndef SKV_OPS_CHECKPOINT_SAFETENSORS_H
#define SKV_OPS_CHECKPOINT_SAFETENSORS_H

#include "ops/checkpoint/catalog.h"

#include <starkv/checkpoint.h>

/* A key becomes one tensor, or the two NAME.ids and NAME.rows. */
struct skv__exported {
    const struct skv__listed_key *key;
    skv_dtype dtype;
    bool has_ids;
    int64_t rows; /* with ids */

    /* In the file. */
    int64_t values_at;
    int64_t ids_at;
};

/* Fills in the offsets, and gives all that comes before the data, and the file's size. Refuses
 * names that the format cannot hold or tell apart. */
skv_status skv__safetensors_lay_out(const char *call, struct skv__exported *items, size_t count,
                                    struct skv__bytes *header, int64_t *file_bytes);

/* In export.c. The options have their full size. */
skv_status skv__export(const char *call, skv_store *store, const char *path,
                       const skv_export_options *options);

#endif
