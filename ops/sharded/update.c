/* Applying a round's total to a slice by the round's rule. Runs in the slice's job. */
#include "ops/sharded/total.h"

#include <inttypes.h>

struct update {
    struct slice *slice;
    struct contents *contents;
    struct skv__pool *pool;
    const struct skv__rule *rule;
    skv_dtype sum_type;
    bool uses[STATE_ARRAYS];
    struct total total;
    int64_t *slots; /* of the total's rows */
};

struct skv__error *skv__slice_out_of_memory(const struct slice *slice)
{
    return skv__error_new(SKV_ERR_NO_MEMORY, "%s: its owner, rank %d, is out of memory",
                          skv__key_text(slice->key->name).text, slice->key->engine->rank);
}

static struct skv__error *call_updater(const struct update *update, size_t count,
                                       const void *gradient, void *value)
{
    const struct sharded_key *key = update->slice->key;
    const struct skv__region *region = &update->contents->region;
    const struct skv__rows *rows = &update->total.rows;
    skv_update call = {
        .size = sizeof call,
        .key = key->name,
        .offset = rows->ids ? region->first_column : region->offset,
        .count = (int64_t)count,
        .gradient = gradient,
        .value = value,
        .dtype = update->sum_type,
        .rank = key->engine->rank,
        .row_ids = rows->ids,
        .row_count = rows->count,
        .row_length = rows->width,
    };
    skv__forget_message();
    skv_status status =
        update->rule->updater
            ? update->rule->updater(&call, update->rule->user)
            : SKV__FAIL(SKV_ERR_MISMATCH, "it has none; install it before the key is created, or "
                                          "before a barrier");
    if (status == SKV_OK)
        return NULL;
    return skv__error_new(skv__known_failure((int)status),
                          "push of %s, round %" PRIu64 ": the updater failed on rank %d: %s",
                          skv__key_text(key->name).text, update->slice->rounds, call.rank,
                          skv__message_or_status(status));
}

/* The updater works on a copy, so one that fails leaves the slice as it was. */
static struct skv__error *run_updater(const struct update *update, struct skv__pass pass)
{
    size_t bytes = pass.count * skv_dtype_size(update->sum_type);
    struct skv__target gradient = {skv__pool_alloc(update->pool, bytes), update->sum_type};
    struct skv__target value = {skv__pool_alloc(update->pool, bytes), update->sum_type};
    struct skv__error *failure;
    if (gradient.data && value.data) {
        struct skv__source master[] = {skv__as_source(pass.value), {pass.remainder, SKV_FLOAT32}};
        skv__compute(&(struct skv__pass){pass.count, pass.sources, pass.source_count,
                                         .value = gradient, .conditioning = pass.conditioning});
        skv__compute(
            &(struct skv__pass){pass.count, master, pass.remainder ? 2 : 1, .value = value});
        failure =
            skv__work_wait() ? call_updater(update, pass.count, gradient.data, value.data) : NULL;
    } else {
        failure = skv__slice_out_of_memory(update->slice);
    }
    if (!failure) {
        struct skv__source result = skv__as_source(value);
        pass.sources = &result;
        pass.source_count = 1;
        pass.conditioning = (struct skv__conditioning){0};
        skv__compute(&pass);
    }
    skv__pool_free(gradient.data);
    skv__pool_free(value.data);
    return failure;
}

/* `pass` has its sources, value and copies. */
static struct skv__error *run_rule(const struct update *update, struct skv__pass pass,
                                   void *const state[STATE_ARRAYS])
{
    const struct skv__recipe *recipe = &update->rule->recipe;
    memcpy(pass.state, state, sizeof pass.state);
    pass.remainder = state[REMAINDER];
    pass.conditioning = recipe->conditioning;
    if (recipe->kind == SKV__UPDATER)
        return run_updater(update, pass);
    if (recipe->kind == SKV__OPTIMIZER) {
        pass.optimizer = &recipe->optimizer;
        pass.step = ++update->contents->updates;
    }
    skv__compute(&pass);
    return NULL;
}

/* Updates all slots from the dense terms, and copies the result to the outputs of `reader`. */
static struct skv__error *update_every_row(const struct update *update,
                                           const struct skv__op *reader)
{
    struct contents *contents = update->contents;
    size_t copy_count = reader ? reader->spec.output_count : 0;
    struct skv__target *copies = skv__pool_alloc(update->pool, copy_count * sizeof *copies);
    if (!copies)
        return skv__slice_out_of_memory(update->slice);
    for (size_t i = 0; i < copy_count; i++)
        copies[i] = tensor_part(reader->spec.outputs[i], &contents->region);
    struct skv__pass pass = {.count = (size_t)(contents->slots * contents->region.width),
                             .sources = update->total.terms,
                             .source_count = update->total.term_count,
                             .value = contents_row(contents, 0),
                             .copies = copies,
                             .copy_count = copy_count};
    struct skv__error *failure = run_rule(update, pass, contents->state);
    skv__pool_free(copies);
    return failure;
}

/* Between the total's rows in a stored array and the same rows, packed. */
static void move_rows(const struct update *update, struct skv__target stored, void *packed,
                      bool to_packed)
{
    const struct skv__rows *rows = &update->total.rows;
    skv__compute_rows(&(struct skv__row_pass){
        .count = rows->count,
        .width = rows->width,
        .source = {to_packed ? stored.data : packed, stored.dtype},
        .source_stride = rows->width,
        .target = {to_packed ? packed : stored.data, stored.dtype},
        .target_stride = rows->width,
        .from = to_packed ? update->slots : NULL,
        .to = to_packed ? NULL : update->slots,
    });
}

static void move_arrays(const struct update *update, void *value, void *const state[STATE_ARRAYS],
                        bool to_packed)
{
    const struct contents *contents = update->contents;
    move_rows(update, contents_row(contents, 0), value, to_packed);
    for (int i = 0; i < STATE_ARRAYS; i++)
        if (update->uses[i])
            move_rows(update, (struct skv__target){contents->state[i], update->sum_type}, state[i],
                      to_packed);
}

/* Packs the total's rows and their state, so that the dense kernels serve, and puts them back. */
static struct skv__error *update_listed_rows(const struct update *update)
{
    const struct skv__rows *rows = &update->total.rows;
    size_t count = (size_t)(rows->count * rows->width);
    size_t array_bytes = count * skv_dtype_size(update->sum_type);
    size_t arrays = 1;
    for (int i = 0; i < STATE_ARRAYS; i++)
        arrays += update->uses[i];
    char *packed = skv__work_scratch(skv__work_place(), arrays * array_bytes);
    if (!packed)
        return skv__slice_out_of_memory(update->slice);

    struct skv__source gradient = skv__row_at(rows, 0);
    struct skv__pass pass = {count, &gradient, 1,
                             .value = {packed, update->contents->key->shape.dtype}};
    void *state[STATE_ARRAYS];
    for (int i = 0; i < STATE_ARRAYS; i++)
        state[i] = update->uses[i] ? packed + --arrays * array_bytes : NULL;
    move_arrays(update, packed, state, true);
    struct skv__error *failure = run_rule(update, pass, state);
    if (!failure)
        move_arrays(update, packed, state, false);
    return failure;
}

/* After an overwrite, an unlisted row's old state may move it, and then it has been written. */
static void list_moved_rows(const struct update *update, void *initial)
{
    struct contents *contents = update->contents;
    const struct skv__key *key = contents->key;
    int64_t width = contents->region.width;
    size_t row_bytes = (size_t)width * skv_dtype_size(key->shape.dtype);
    const char *values = NULL;
    for (int64_t slot = 0; width > 0 && slot < contents->slots; slot++) {
        if (contents->listed[slot])
            continue;
        if (!values)
            values = skv__bring_to_host(contents->value, (size_t)contents->slots * row_bytes);
        if (!values)
            return;
        skv__initial_row(&key->initializer, key->shape.dtype, contents->ids[slot], width,
                         (struct skv__target){initial, key->shape.dtype});
        contents->listed[slot] = memcmp(initial, values + slot * row_bytes, row_bytes) != 0;
    }
}

/* The rows that the total does not list count as zeros. */
static struct skv__error *update_with_zeros(struct update *update)
{
    struct contents *contents = update->contents;
    void *row = skv__pool_alloc(update->pool,
                                (size_t)contents->region.width * skv_dtype_size(update->sum_type));
    if (!row || !skv__total_spread(&update->total, update->slice, update->slots)) {
        skv__pool_free(row);
        return skv__slice_out_of_memory(update->slice);
    }
    struct skv__error *failure = update_every_row(update, NULL);
    if (!failure && contents->key->shape.is_sparse)
        list_moved_rows(update, row);
    skv__pool_free(row);
    return failure;
}

static struct skv__error *update_from_rows(struct update *update)
{
    struct contents *contents = update->contents;
    const struct skv__recipe *recipe = &update->rule->recipe;
    bool is_table = contents->key->shape.is_sparse;
    int64_t count = update->total.rows.count;
    if (is_table && recipe->kind == SKV__REPLACE)
        skv__contents_clear(contents);
    update->slots = skv__pool_alloc(update->pool, (size_t)count * sizeof *update->slots);
    if (!update->slots ||
        !skv__contents_add(contents, update->total.rows.ids, count, update->slots))
        return skv__slice_out_of_memory(update->slice);

    bool moves_every_row = recipe->kind == SKV__REPLACE
                               ? !is_table
                               : (recipe->optimizer.flags & SKV_OPTIMIZER_NOT_LAZY) != 0;
    /* Listed first, so that only rows of an earlier overwrite are left to compare. */
    for (int64_t i = 0; moves_every_row && is_table && i < count; i++)
        contents->listed[update->slots[i]] = true;
    struct skv__error *failure =
        moves_every_row ? update_with_zeros(update) : update_listed_rows(update);
    for (int64_t i = 0; !failure && is_table && i < count; i++)
        contents->listed[update->slots[i]] = true;
    return failure;
}

/* Decides which arrays the rule uses, and makes them. False without memory. */
static bool prepare_state(struct update *update)
{
    struct contents *contents = update->contents;
    const struct skv__recipe *recipe = &update->rule->recipe;
    int arrays = recipe->kind == SKV__OPTIMIZER ? skv__state_arrays(&recipe->optimizer) : 0;
    for (int i = 0; i < arrays; i++)
        update->uses[i] = true;
    bool has_master = recipe->kind == SKV__REPLACE
                          ? TAILQ_FIRST(&update->slice->round)->ask.part == SKV__MASTER_PART
                          : !(recipe->optimizer.flags & SKV_OPTIMIZER_NO_MASTER_WEIGHTS);
    update->uses[REMAINDER] = has_master && update->sum_type != contents->key->shape.dtype;
    for (int i = 0; i < STATE_ARRAYS; i++)
        if (update->uses[i] && !skv__contents_ensure_state(contents, i))
            return false;
    if (!update->uses[REMAINDER])
        skv__contents_drop_remainder(contents);
    return true;
}

struct skv__error *skv__slice_update(struct slice *slice, const struct skv__rule *rule,
                                     bool from_held, const struct skv__op *reader, bool *delivered)
{
    struct contents *contents = &slice->contents;
    skv__contents_adopt(contents, &rule->recipe);
    struct update update = {slice, contents, pool_of(slice->key), rule,
                            .sum_type = skv__sum_type(contents->key->shape.dtype)};

    struct skv__error *failure = NULL;
    if (!skv__total_collect(&update.total, slice, from_held) ||
        (!total_is_absent(&update.total) && !prepare_state(&update))) {
        failure = skv__slice_out_of_memory(slice);
    } else if (!total_is_absent(&update.total)) {
        *delivered = !update.total.rows.ids;
        failure = *delivered ? update_every_row(&update, reader) : update_from_rows(&update);
        if (!failure)
            skv__error_assign(&contents->failure, NULL);
    }
    skv__pool_free(update.slots);
    skv__total_free(&update.total);
    return failure;
}
