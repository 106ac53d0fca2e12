/* A run of a dense key's elements, or some rows of a row-sparse key, with all that is kept for
 * them. It has the same form in a file and between ranks. */
#ifndef SKV_OPS_CHECKPOINT_PIECE_H
#define SKV_OPS_CHECKPOINT_PIECE_H

#include "ops/checkpoint/catalog.h"

/* The optimizer's arrays come first, as in a pass. */
enum {
    SKV__REMAINDER_ARRAY = SKV__MAX_STATE_ARRAYS,
    SKV__VALUE_ARRAY,
    SKV__RESIDUAL_ARRAY,
    SKV__PIECE_ARRAYS
};

/* Has either values or residuals. */
struct skv__piece {
    size_t key;    /* its place in the catalog */
    int64_t first; /* element; 0 with rows */
    int64_t count; /* elements, or rows */
    int64_t updates;
    int64_t rank; /* whose residuals they are */
    const int64_t *ids;
    const bool *listed;
    const void *arrays[SKV__PIECE_ARRAYS]; /* null stands for zeros */
};

static inline bool skv__has_residuals(const struct skv__piece *piece)
{
    return piece->arrays[SKV__RESIDUAL_ARRAY] != NULL;
}

/* Of one of the `count`, in one of the arrays. */
size_t skv__item_bytes(const struct skv__shape *shape, int array);

/* `count` of its elements or rows, after the first `skipped`. */
struct skv__piece skv__piece_part(const struct skv__piece *piece, const struct skv__shape *shape,
                                  int64_t skipped, int64_t count);

/* Replaces `body`, and gives the record's tag. Inside work. With `picks`, the piece is on the host,
 * and `count` is that of those of its rows that are to be taken. */
uint32_t skv__piece_encode(const struct skv__catalog *catalog, const struct skv__piece *piece,
                           const int64_t *picks, struct skv__bytes *body);

/* Checks all that one record can show. The piece points into `body`. */
skv_status skv__piece_decode(const char *call, const struct skv__catalog *catalog, uint32_t tag,
                             const struct skv__bytes *body, struct skv__piece *piece);

#endif
