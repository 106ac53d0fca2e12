/* What happens to a gradient on its way to the update: accumulation, compression, the mean and
 * clipping by value. Clipping by norm belongs to a step's commit, in store.h.
 *
 * A push uses the settings in force when it is called, and a round fails if ranks push with
 * different ones. A key follows the store's settings unless it has its own. Those of the store pass
 * over keys that hold no gradients: integer keys, and keys given skv_key_set_replace(). */
#ifndef STARKV_GRADIENT_H
#define STARKV_GRADIENT_H

#include <starkv/store.h>

/* ---- Accumulation ---- */

/* Adds the value to a sum that this rank keeps for the key. Nothing travels, and ranks may make
 * different numbers of these calls. The key's next push, even of SKV_NO_GRADIENT, takes that sum as
 * its first value and empties it. */
SKV_API skv_status skv_accumulate(skv_store *store, skv_key key, skv_tensor *value, int priority);
SKV_API skv_status skv_accumulate_many(skv_store *store, const skv_entry *values, size_t count,
                                       int priority);

/* Empties the key's sum without a push. */
SKV_API skv_status skv_drop_accumulated(skv_store *store, skv_key key);

/* ---- The mean, and clipping by value ----
 *
 * Whatever the key's rule, it gets the total divided for the mean, then multiplied by the
 * optimizer's gradient_scale and by a commit's factor for max_norm, and then clipped by value. */

typedef struct skv_gradient_options {
    size_t size;
    int64_t mean;      /* nonzero: divide by the number of ranks, absent ones included */
    double clip_value; /* if not 0, each element is brought within this of 0; NaN stays NaN */
} skv_gradient_options;

/* Null gives a plain sum. Inside a step, the options in force at the commit count. */
SKV_API skv_status skv_store_set_gradient_options(skv_store *store,
                                                  const skv_gradient_options *options);

/* Null returns the key to the store's. */
SKV_API skv_status skv_key_set_gradient_options(skv_store *store, skv_key key,
                                                const skv_gradient_options *options);

/* ---- Compression ----
 *
 * It acts on each rank's exact sum of its values, also in a store of one rank. Init, broadcast and
 * overwrite always store exactly. The NCCL stores refuse it. */

typedef enum skv_compression_kind {
    SKV_COMPRESS_NONE = 0,

    /* For float32 keys. Pushes are rounded to this type. The owner sums and keeps the value in
     * float32, and every output gets that value rounded: the owner's too, and a broadcast's. */
    SKV_COMPRESS_BFLOAT16 = 1,
    SKV_COMPRESS_FLOAT16 = 2,

    /* For dense float32, float16 and bfloat16 keys. Outputs stay exact, and so does a push with any
     * row-sparse value. Each rank keeps a residual r for each element. A push adds to it, and takes
     * out what it sends:
     *
     *   2-bit  +threshold if r >= threshold, -threshold if r <= -threshold, and otherwise 0
     *   1-bit  +1 if r > threshold, and otherwise -1
     *
     * An element that would make r infinite or NaN leaves it alone, and makes its whole slice
     * arrive as NaN. A push with neither of these two kinds drops the residuals. */
    SKV_COMPRESS_2BIT = 3,
    SKV_COMPRESS_1BIT = 4
} skv_compression_kind;

typedef struct skv_compression {
    size_t size;
    skv_compression_kind kind;
    uint32_t flags;   /* must be 0 */
    double threshold; /* rounded to float32; above 0 for 2-bit, and 0 for the two float types */
} skv_compression;

static inline skv_compression skv_compression_of(skv_compression_kind kind, double threshold)
{
    skv_compression compression = {sizeof compression, kind, 0, threshold};
    return compression;
}

/* For the keys that the kind is for; the others stay exact. Null turns it off. */
SKV_API skv_status skv_store_set_compression(skv_store *store, const skv_compression *compression);

/* Refused for a key that the kind is not for. Null returns the key to the store's. */
SKV_API skv_status skv_key_set_compression(skv_store *store, skv_key key,
                                           const skv_compression *compression);

#endif
