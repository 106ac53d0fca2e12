/* From the owners' replies to an operation's outputs. Runs in jobs, without the lock. */
#include "ops/sharded/engine.h"

void skv__deliver_slice(const struct skv__op *op, int64_t slice, const void *value)
{
    struct skv__region region = skv__region_of(&op->spec.key->slicing, slice);
    for (size_t i = 0; i < op->spec.output_count; i++)
        skv__convert(tensor_part(op->spec.outputs[i], &region),
                     (struct skv__source){value, op->spec.key->shape.dtype},
                     (size_t)region.elements);
}

static skv_status assemble_by_id(const struct progress *progress)
{
    const struct skv__op_spec *spec = &progress->op->spec;
    const struct skv__slicing *slicing = &spec->key->slicing;
    skv_status status = skv__selection_prepare(&progress->selection, &spec->key->shape,
                                               spec->outputs, spec->output_count);
    for (int64_t slice = 0; status == SKV_OK && slice < slicing->count; slice++) {
        struct skv__region region = skv__region_of(slicing, slice);
        struct skv__rows reply = skv__payload_rows(&progress->shares[slice].reply, &region);
        struct picked picked = skv__picked_for(progress, slice);
        for (size_t out = 0; out < spec->output_count; out++)
            for (int64_t i = 0; i < picked.count; i++)
                skv__selection_put(&progress->selection, picked.indices[i], slicing->row_length,
                                   region.first_column, region.width, skv__row_at(&reply, i),
                                   spec->outputs[out]);
    }
    return status;
}

/* With all rows listed, a row-sparse output is laid out like a dense one. */
static skv_status assemble_dense_key(const struct progress *progress)
{
    const struct skv__op_spec *spec = &progress->op->spec;
    for (size_t i = 0; i < spec->output_count; i++) {
        skv_tensor *out = spec->outputs[i];
        if (out->shape.is_sparse && !skv__sparse_set_count(out, spec->key->slicing.rows))
            return SKV__FAIL(SKV_ERR_NO_MEMORY, "out of memory");
        for (int64_t id = 0; id < out->row_count; id++)
            out->ids[id] = id;
    }
    for (int64_t slice = 0; slice < spec->key->slicing.count; slice++)
        skv__deliver_slice(progress->op, slice, progress->shares[slice].reply.data);
    return SKV_OK;
}

static skv_status write_stored_rows(const struct skv__key *key, const struct skv__selection *stored,
                                    skv_tensor *out)
{
    int64_t length = key->slicing.row_length;
    bool is_sparse = out->shape.is_sparse;
    skv_status status = skv__selection_prepare(stored, &key->shape, &out, is_sparse);
    int64_t rows = is_sparse ? stored->count : key->slicing.rows;
    for (int64_t row = 0, next = 0; status == SKV_OK && length > 0 && row < rows; row++) {
        struct skv__target target = skv__elements_at(out->data, out->shape.dtype, row * length);
        if (is_sparse || (next < stored->count && stored->ids[next] == row))
            skv__selection_sum(stored, next++, 0, length, target);
        else
            skv__initial_row(&key->initializer, key->shape.dtype, row, length, target);
    }
    return status;
}

static skv_status assemble_sparse_key(const struct progress *progress)
{
    const struct skv__op_spec *spec = &progress->op->spec;
    struct skv__pool *pool = &progress->op->store->runtime->pool;
    int64_t slices = spec->key->slicing.count;
    struct skv__rows *lists = skv__pool_alloc(pool, (size_t)slices * sizeof *lists);
    for (int64_t i = 0; lists && i < slices; i++) {
        struct skv__region region = skv__region_of(&spec->key->slicing, i);
        lists[i] = skv__payload_rows(&progress->shares[i].reply, &region);
    }
    struct skv__selection stored = {0};
    skv_status status = lists && skv__select(&stored, pool, lists, (size_t)slices)
                            ? SKV_OK
                            : SKV__FAIL(SKV_ERR_NO_MEMORY, "out of memory");
    for (size_t i = 0; status == SKV_OK && i < spec->output_count; i++)
        status = write_stored_rows(spec->key, &stored, spec->outputs[i]);
    skv__selection_free(&stored);
    skv__pool_free(lists);
    return status;
}

skv_status skv__assemble(const struct progress *progress)
{
    const struct skv__op_spec *spec = &progress->op->spec;
    if (spec->by_id)
        return assemble_by_id(progress);
    return spec->key->shape.is_sparse ? assemble_sparse_key(progress)
                                      : assemble_dense_key(progress);
}
