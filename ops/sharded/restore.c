/* Building a key's contents from a checkpoint's pieces, beside the old ones, and exchanging the
 * two.
 */
#include "ops/sharded/engine.h"
#include "ops/sharded/keeper.h"

#include <inttypes.h>

#define NO_COUNT (-1)

struct skv__staged {
    struct sharded_key *key;
    struct skv__key *likeness; /* of the key, with the checkpoint's initializer */
    bool only_values;
    void *values;
    struct contents *contents; /* one for each of our slices */
    float **residuals;         /* one for each lane */
    int64_t fewest_updates;    /* among a table's pieces; NO_COUNT before the first */
};

void skv__restore_discard(struct skv__staged *staged)
{
    if (!staged)
        return;
    const struct sharded_key *key = staged->key;
    for (int64_t i = 0; staged->contents && i < key->slice_count; i++)
        skv__contents_free(&staged->contents[i]);
    for (int64_t i = 0; staged->residuals && i < key->front->slicing.count; i++)
        skv__free_on(key->device, staged->residuals[i]);
    if (key->device)
        skv__device_free(staged->values);
    else
        skv__pool_free(staged->values);
    free(staged->likeness);
    free(staged->contents);
    free(staged->residuals);
    free(staged);
}

/* Laid out as the key's own. */
static bool allocate_values(struct skv__staged *staged)
{
    const struct sharded_key *key = staged->key;
    skv_dtype dtype = key->front->shape.dtype;
    size_t bytes = 0;
    for (int64_t i = 0; i < key->slice_count; i++)
        bytes += (size_t)staged->contents[i].region.elements * skv_dtype_size(dtype);
    staged->values = key->device ? skv__device_alloc(key->device, bytes)
                                 : skv__pool_alloc_zeros(pool_of(key), bytes);
    for (int64_t i = 0; staged->values && i < key->slice_count; i++) {
        struct contents *contents = &staged->contents[i];
        contents->value =
            (char *)staged->values + ((char *)key->slices[i].contents.value - (char *)key->values);
        contents->slots = contents->capacity = contents->region.rows;
    }
    return staged->values != NULL;
}

struct skv__staged *skv__restore_stage(struct skv__key *front,
                                       const struct skv__initializer *initializer, bool only_values)
{
    struct sharded_key *key = front->backend_state;
    struct skv__staged *staged = malloc(sizeof *staged);
    if (!staged)
        return NULL;
    *staged = (struct skv__staged){
        .key = key,
        .likeness = malloc(sizeof *staged->likeness),
        .only_values = only_values,
        .contents = calloc((size_t)key->slice_count + 1, sizeof *staged->contents),
        .residuals = calloc((size_t)front->slicing.count, sizeof *staged->residuals),
        .fewest_updates = NO_COUNT,
    };
    if (staged->likeness && staged->contents && staged->residuals) {
        *staged->likeness =
            (struct skv__key){front->name, front->shape, .initializer = *initializer};
        for (int64_t i = 0; i < key->slice_count; i++)
            staged->contents[i] = (struct contents){
                staged->likeness, key->device, key->slices[i].contents.region, .updates = NO_COUNT};
        if (front->shape.is_sparse || allocate_values(staged))
            return staged;
    }
    skv__restore_discard(staged);
    return NULL;
}

static struct contents *staged_slice(const struct skv__staged *staged, int64_t index)
{
    const struct slice *slice = own_slice(staged->key, index);
    return slice ? &staged->contents[slice - staged->key->slices] : NULL;
}

/* Copies one of a piece's arrays, whose items `move` chooses. False without memory. */
static bool store_array(struct contents *contents, int array, const void *data,
                        struct skv__row_pass move, int64_t target_offset)
{
    bool is_value = array == SKV__VALUE_ARRAY;
    skv_dtype dtype = contents->key->shape.dtype;
    dtype = is_value ? dtype : skv__sum_type(dtype);
    if (!data || move.count == 0 || move.width == 0)
        return true;
    if (!is_value && !skv__contents_ensure_state(contents, array))
        return false;
    move.source = (struct skv__source){data, dtype};
    move.target =
        skv__elements_at(is_value ? contents->value : contents->state[array], dtype, target_offset);
    move.source_stride = move.target_stride = move.width;
    if (move.to)
        skv__compute_rows(&move);
    else
        skv__work_copy(move.target.data, data,
                       (size_t)(move.count * move.width) * skv_dtype_size(dtype));
    return true;
}

/* A slice that is made of several takes the largest of their counts of updates. */
static bool store_piece(const struct skv__staged *staged, struct contents *contents,
                        const struct skv__piece *piece, struct skv__row_pass move,
                        int64_t target_offset)
{
    contents->updates = SKV__MAX(contents->updates, piece->updates);
    bool stored = true;
    for (int i = staged->only_values ? SKV__VALUE_ARRAY : 0; stored && i <= SKV__VALUE_ARRAY; i++)
        stored = store_array(contents, i, piece->arrays[i], move, target_offset);
    return stored;
}

static bool add_residuals(struct skv__staged *staged, int64_t slice,
                          const struct skv__region *region, const struct skv__piece *part)
{
    float **residual = &staged->residuals[slice];
    if (!*residual)
        *residual = skv__zeros_on(staged->key->device, (size_t)region->elements * sizeof(float));
    if (!*residual)
        return false;
    struct skv__target sum = skv__elements_at(*residual, SKV_FLOAT32, part->first - region->offset);
    struct skv__source terms[] = {skv__as_source(sum),
                                  {part->arrays[SKV__RESIDUAL_ARRAY], SKV_FLOAT32}};
    skv__compute(&(struct skv__pass){(size_t)part->count, terms, SKV__COUNT(terms), .value = sum});
    return true;
}

static bool take_elements(struct skv__staged *staged, const struct skv__piece *piece)
{
    const struct skv__key *front = staged->key->front;
    struct skv__slice_range range = skv__slices_of(&front->slicing, piece->first, piece->count);
    bool stored = true;
    for (int64_t slice = range.first; stored && slice < range.end; slice++) {
        struct skv__region region = skv__region_of(&front->slicing, slice);
        int64_t first = SKV__MAX(piece->first, region.offset);
        int64_t end = SKV__MIN(piece->first + piece->count, region.offset + region.elements);
        struct skv__piece part =
            skv__piece_part(piece, &front->shape, first - piece->first, end - first);
        struct contents *contents = staged_slice(staged, slice);
        if (skv__has_residuals(piece))
            stored = add_residuals(staged, slice, &region, &part);
        else if (contents)
            stored = store_piece(staged, contents, &part,
                                 (struct skv__row_pass){.count = 1, .width = part.count},
                                 first - region.offset);
    }
    return stored;
}

/* Those of a piece's rows that belong to one slice. */
struct picked_rows {
    int64_t count;
    int64_t *indices;
    int64_t *ids;
    int64_t *slots;
};

/* The id of a row that the contents had before the slots from `first_new` on, or have twice among
 * those; -1 if there is none. */
static int64_t repeated_row(const struct contents *contents, const struct picked_rows *rows,
                            int64_t first_new)
{
    skv__contents_find(contents, rows->ids, rows->count, rows->slots);
    for (int64_t i = 0; i < rows->count; i++)
        if (rows->slots[i] != first_new + i)
            return rows->ids[i];
    return -1;
}

static bool store_rows(struct skv__party *party, const struct skv__staged *staged,
                       struct contents *contents, const struct skv__piece *piece,
                       const struct picked_rows *rows)
{
    int64_t first_new = contents->slots;
    if (!skv__contents_add(contents, rows->ids, rows->count, rows->slots))
        return false;
    int64_t repeated = repeated_row(contents, rows, first_new);
    if (repeated >= 0) {
        skv__party_fail(party, skv__error_new(SKV_ERR_INVALID,
                                              "%s: the checkpoint is malformed: it has row %" PRId64
                                              " of %s twice",
                                              party->call, repeated,
                                              skv__key_text(staged->key->name).text));
        return true;
    }
    for (int64_t i = 0; i < rows->count; i++)
        contents->listed[rows->slots[i]] = piece->listed[rows->indices[i]];
    struct skv__row_pass move = {rows->count, contents->region.width, .from = rows->indices,
                                 .to = rows->slots};
    return store_piece(staged, contents, piece, move, 0);
}

static bool take_rows(struct skv__party *party, struct skv__staged *staged,
                      const struct skv__piece *piece)
{
    const struct sharded_key *key = staged->key;
    int64_t *lists = skv__pool_alloc(pool_of(key), 3 * (size_t)piece->count * sizeof *lists);
    uint64_t salt = skv__name_hash(key->name);
    bool stored = lists != NULL;
    for (int64_t slice = 0; stored && slice < key->slice_count; slice++) {
        struct picked_rows rows = {0, lists, lists + piece->count, lists + 2 * piece->count};
        for (int64_t i = 0; i < piece->count; i++) {
            if (skv__band_of(&key->front->slicing, salt, piece->ids[i]) ==
                key->slices[slice].index) {
                rows.indices[rows.count] = i;
                rows.ids[rows.count++] = piece->ids[i];
            }
        }
        if (rows.count > 0)
            stored = store_rows(party, staged, &staged->contents[slice], piece, &rows);
    }
    skv__pool_free(lists);
    return stored;
}

void skv__restore_take(struct skv__party *party, struct skv__staged *staged,
                       const struct skv__piece *piece)
{
    if (piece->ids &&
        (staged->fewest_updates == NO_COUNT || piece->updates < staged->fewest_updates))
        staged->fewest_updates = piece->updates;
    if (!(piece->ids ? take_rows(party, staged, piece) : take_elements(staged, piece)))
        skv__party_out_of_memory(party);
}

/* As after an overwrite, a row that has only state stays, unlisted and with its initial value. */
static bool copy_state(struct contents *contents, const struct contents *old,
                       struct skv__pool *pool)
{
    contents->installation = old->installation;
    contents->state_kind = old->state_kind;
    contents->updates = old->is_damaged ? 0 : old->updates;
    bool has_state = false;
    for (int i = 0; i < SKV__MAX_STATE_ARRAYS; i++)
        has_state |= old->state[i] != NULL;
    if (!has_state || old->is_damaged)
        return true;

    int64_t *slots = old->ids ? skv__pool_alloc(pool, (size_t)old->slots * sizeof *slots) : NULL;
    bool copied = !old->ids || (slots && skv__contents_add(contents, old->ids, old->slots, slots));
    for (int i = 0; copied && i < SKV__MAX_STATE_ARRAYS; i++)
        copied = store_array(contents, i, old->state[i],
                             (struct skv__row_pass){old->slots, old->region.width, .to = slots}, 0);
    skv__pool_free(slots);
    return copied;
}

void skv__restore_complete(struct skv__party *party, struct skv__staged *staged)
{
    const struct sharded_key *key = staged->key;
    for (int64_t i = 0; i < key->slice_count; i++) {
        struct contents *contents = &staged->contents[i];
        /* Counts differ only where pushes were asynchronous, and there an empty slice has had none.
         */
        if (contents->updates == NO_COUNT)
            contents->updates = SKV__MAX(staged->fewest_updates, 0);
        if (staged->only_values && !copy_state(contents, &key->slices[i].contents, pool_of(key)))
            skv__party_out_of_memory(party);
    }
}

void skv__restore_commit(struct skv__staged *staged)
{
    struct sharded_key *key = staged->key;
    struct skv__recipe recipe = skv__rule_for(key->engine->store, key->front).recipe;
    skv__engine_lock(key->engine);
    for (int64_t i = 0; i < key->slice_count; i++) {
        struct contents loaded = staged->contents[i];
        loaded.key = key->front;
        if (!staged->only_values) {
            loaded.installation = recipe.installation;
            loaded.state_kind = recipe.optimizer.kind;
        }
        staged->contents[i] = key->slices[i].contents;
        key->slices[i].contents = loaded;
    }
    void *old_values = key->values;
    key->values = staged->values;
    staged->values = old_values;
    for (int64_t i = 0; i < key->front->slicing.count; i++) {
        struct lane *lane = &key->lanes[i];
        skv__error_assign(&lane->broken, NULL);
        if (!staged->only_values) {
            float *old = lane->residual;
            lane->residual = staged->residuals[i];
            staged->residuals[i] = old;
        }
    }
    skv__error_assign(&key->last_failure, NULL);
    key->state = KEY_LIVE; /* the ranks have agreed on it, so a new key needs no declaration */
    skv__engine_unlock(key->engine);
}
