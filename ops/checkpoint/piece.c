#include "ops/checkpoint/piece.h"

#include "ops/checkpoint/records.h"
#include "runtime/device/work.h"

#include <inttypes.h>
#include <math.h>

/* Far above any real count, and far enough below an overflow. */
#define MOST_UPDATES (INT64_MAX / 2)

size_t skv__item_bytes(const struct skv__shape *shape, int array)
{
    skv_dtype dtype = array == SKV__VALUE_ARRAY ? shape->dtype : skv__sum_type(shape->dtype);
    return skv_dtype_size(dtype) * (size_t)(shape->is_sparse ? skv__row_length(shape) : 1);
}

struct skv__piece skv__piece_part(const struct skv__piece *piece, const struct skv__shape *shape,
                                  int64_t skipped, int64_t count)
{
    struct skv__piece part = *piece;
    part.count = count;
    if (!shape->is_sparse) {
        part.first += skipped;
    } else if (skipped > 0) {
        part.ids += skipped;
        part.listed += skipped;
    }
    for (int i = 0; i < SKV__PIECE_ARRAYS; i++)
        if (part.arrays[i])
            part.arrays[i] = (const char *)part.arrays[i] + skipped * skv__item_bytes(shape, i);
    return part;
}

/* Null for an array that the key cannot have in such a record. */
static const char *array_name(const struct skv__catalog *catalog, size_t key, uint32_t tag,
                              int array)
{
    const struct skv__shape *shape = &catalog->keys[key].shape;
    skv_dtype sum_type = skv__sum_type(shape->dtype);
    if (tag == SKV__RESIDUAL_RECORD) {
        bool has_codes = !shape->is_sparse && sum_type == SKV_FLOAT32;
        return array == SKV__RESIDUAL_ARRAY && has_codes ? "residual" : NULL;
    }
    if (array == SKV__VALUE_ARRAY)
        return "value";
    if (array == SKV__REMAINDER_ARRAY)
        return sum_type != shape->dtype ? "remainder" : NULL;
    const struct skv__recipe *recipe = skv__listed_recipe(catalog, key);
    bool has_state = recipe->kind == SKV__OPTIMIZER && !skv__is_integer(shape->dtype);
    return has_state && array < SKV__MAX_STATE_ARRAYS
               ? skv__state_name(recipe->optimizer.kind, array)
               : NULL;
}

static void put_items(struct skv__bytes *body, const void *items, size_t item_bytes, int64_t count,
                      const int64_t *picks)
{
    char *room = skv__put_array(body, (size_t)count * item_bytes);
    if (!room || count == 0 || item_bytes == 0)
        return;
    for (int64_t i = 0; picks && i < count; i++)
        memcpy(room + i * item_bytes, (const char *)items + picks[i] * item_bytes, item_bytes);
    if (!picks) {
        skv__work_copy(room, items, (size_t)count * item_bytes);
        skv__work_wait(); /* the body may move */
    }
}

uint32_t skv__piece_encode(const struct skv__catalog *catalog, const struct skv__piece *piece,
                           const int64_t *picks, struct skv__bytes *body)
{
    const struct skv__shape *shape = &catalog->keys[piece->key].shape;
    uint32_t tag = skv__has_residuals(piece) ? SKV__RESIDUAL_RECORD : SKV__DATA_RECORD;
    body->length = 0;
    skv__put_integer(body, (int64_t)piece->key);
    skv__put_integer(body, piece->first);
    skv__put_integer(body, piece->count);
    skv__put_integer(body, tag == SKV__DATA_RECORD ? piece->updates : piece->rank);
    if (shape->is_sparse) {
        put_items(body, piece->ids, sizeof *piece->ids, piece->count, picks);
        put_items(body, piece->listed, sizeof *piece->listed, piece->count, picks);
    }
    for (int i = 0; i < SKV__PIECE_ARRAYS; i++) {
        const char *name = array_name(catalog, piece->key, tag, i);
        if (name && (piece->arrays[i] || i == SKV__VALUE_ARRAY)) {
            skv__put_text(body, name);
            put_items(body, piece->arrays[i], skv__item_bytes(shape, i), piece->count, picks);
        }
    }
    return tag;
}

static skv_status take_arrays(const char *call, const struct skv__catalog *catalog, uint32_t tag,
                              struct skv__cursor *cursor, struct skv__piece *piece)
{
    const struct skv__listed_key *key = &catalog->keys[piece->key];
    while (cursor->left > 0) {
        const char *name = skv__take_text(cursor);
        int array = -1;
        for (int i = 0; i < SKV__PIECE_ARRAYS; i++) {
            const char *known = array_name(catalog, piece->key, tag, i);
            array = known && strcmp(known, name) == 0 ? i : array;
        }
        if (cursor->is_bad)
            break;
        if (array < 0)
            return skv__refuse_unknown(call, "array", name, skv__key_text(key->name).text);
        cursor->is_bad |= piece->arrays[array] != NULL;
        piece->arrays[array] =
            skv__take_array(cursor, piece->count, skv__item_bytes(&key->shape, array));
    }
    cursor->is_bad |= !piece->arrays[SKV__VALUE_ARRAY] && !skv__has_residuals(piece);
    return cursor->is_bad ? skv__refuse_fields(call) : SKV_OK;
}

static skv_status check_items(const char *call, const struct skv__listed_key *key,
                              const struct skv__piece *piece)
{
    const unsigned char *listed = (const unsigned char *)piece->listed;
    for (int64_t i = 0; piece->ids && i < piece->count; i++) {
        if (piece->ids[i] < 0 || piece->ids[i] >= skv__row_count(&key->shape))
            return SKV__FAIL(SKV_ERR_INVALID, "%s: %s has no row %" PRId64, call,
                             skv__key_text(key->name).text, piece->ids[i]);
        if (listed[i] > 1)
            return skv__refuse_fields(call);
    }
    const float *residuals = piece->arrays[SKV__RESIDUAL_ARRAY];
    for (int64_t i = 0; residuals && i < piece->count; i++)
        if (!isfinite(residuals[i]))
            return SKV__FAIL(SKV_ERR_INVALID, "%s: a residual of %s is not finite", call,
                             skv__key_text(key->name).text);
    return SKV_OK;
}

skv_status skv__piece_decode(const char *call, const struct skv__catalog *catalog, uint32_t tag,
                             const struct skv__bytes *body, struct skv__piece *piece)
{
    struct skv__cursor cursor = skv__cursor_on(body);
    *piece = (struct skv__piece){
        .key = (size_t)skv__take_count(&cursor, (int64_t)catalog->key_count - 1)};
    if (tag != SKV__DATA_RECORD && tag != SKV__RESIDUAL_RECORD)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: its tag is wrong", call);
    if (cursor.is_bad)
        return skv__refuse_fields(call);
    const struct skv__shape *shape = &catalog->keys[piece->key].shape;
    int64_t items = shape->is_sparse ? skv__row_count(shape) : shape->elements;
    piece->first = skv__take_count(&cursor, shape->is_sparse ? 0 : items);
    piece->count = skv__take_count(&cursor, items - piece->first);
    if (tag == SKV__DATA_RECORD)
        piece->updates = skv__take_count(&cursor, MOST_UPDATES);
    else
        piece->rank = skv__take_count(&cursor, catalog->ranks - 1);
    if (shape->is_sparse) {
        piece->ids = skv__take_array(&cursor, piece->count, sizeof *piece->ids);
        piece->listed = skv__take_array(&cursor, piece->count, sizeof *piece->listed);
    }
    skv_status status = take_arrays(call, catalog, tag, &cursor, piece);
    return status == SKV_OK ? check_items(call, &catalog->keys[piece->key], piece) : status;
}
