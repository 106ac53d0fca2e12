#include "ops/sharded/total.h"

static skv_dtype sum_type_of(const struct slice *slice)
{
    return skv__sum_type(slice->key->front->shape.dtype);
}

static size_t list_contributions(const struct slice *slice, bool with_held, struct skv__rows *lists)
{
    const struct skv__region *region = &slice->contents.region;
    size_t count = 0;
    const struct request *request;
    TAILQ_FOREACH (request, &slice->round, link) {
        if (is_codes(request->payload.form))
            lists[count++] = (struct skv__rows){region->rows, .first_id = region->first_row,
                                                skv__decoded(request, (size_t)region->elements),
                                                SKV_FLOAT32, region->width};
        else if (request->payload.form != PAYLOAD_NONE)
            lists[count++] = skv__payload_rows(&request->payload, region);
        for (size_t i = 0; request->reads_inputs && i < request->op->spec.input_count; i++) {
            struct skv__target input = tensor_part(request->op->spec.inputs[i], region);
            lists[count++] = (struct skv__rows){region->rows, .first_id = region->first_row,
                                                input.data, input.dtype, region->width};
        }
    }
    /* Last, so that a round's own total is formed first. */
    if (with_held && slice->contents.held.form != PAYLOAD_NONE)
        lists[count++] = skv__payload_rows(&slice->contents.held, region);
    return count;
}

/* With a dense list among them every row is there, and the sum is dense too. */
static bool sum_rows(struct total *total, const struct slice *slice, const struct skv__rows *lists,
                     size_t count, bool is_dense)
{
    const struct skv__region *region = &slice->contents.region;
    struct skv__selection selection;
    if (!skv__select(&selection, pool_of(slice->key), lists, count))
        return false;
    total->sum = skv__payload_of(is_dense ? PAYLOAD_BLOCK : PAYLOAD_ROWS, sum_type_of(slice),
                                 selection.count, region->width);
    bool allocated = skv__selection_fetch_sums(&selection, total->sum.dtype) &&
                     skv__payload_allocate(&total->sum, pool_of(slice->key));
    if (allocated) {
        struct skv__rows sum = skv__payload_rows(&total->sum, region);
        for (int64_t i = 0; i < selection.count; i++)
            skv__selection_sum(&selection, i, 0, sum.width,
                               skv__elements_at(sum.data, sum.dtype, i * sum.width));
        if (is_dense) {
            total->terms[total->term_count++] = skv__row_at(&sum, 0);
        } else {
            memcpy(total->sum.data, selection.ids, (size_t)selection.count * sizeof(int64_t));
            total->rows = sum;
        }
    }
    skv__selection_free(&selection);
    return allocated;
}

bool skv__total_collect(struct total *total, const struct slice *slice, bool with_held)
{
    size_t most = 1;
    const struct request *request;
    TAILQ_FOREACH (request, &slice->round, link)
        most += request->reads_inputs ? request->op->spec.input_count : 1;
    *total = (struct total){
        .terms = skv__pool_alloc(pool_of(slice->key),
                                 most * (sizeof(struct skv__source) + sizeof(struct skv__rows)))};
    if (!total->terms)
        return false;
    struct skv__rows *lists = (struct skv__rows *)(total->terms + most);
    size_t count = list_contributions(slice, with_held, lists);
    if (skv__work_has_failed())
        return false;
    size_t dense = 0;
    for (size_t i = 0; i < count; i++)
        dense += !lists[i].ids;
    if (dense < count)
        return sum_rows(total, slice, lists, count, dense > 0);
    for (size_t i = 0; i < count; i++)
        total->terms[total->term_count++] = skv__row_at(&lists[i], 0);
    return true;
}

bool skv__total_spread(struct total *total, const struct slice *slice, const int64_t *slot_of)
{
    const struct skv__rows *rows = &total->rows;
    struct payload dense =
        skv__payload_of(PAYLOAD_BLOCK, rows->dtype, slice->contents.slots, rows->width);
    if (!skv__payload_allocate_on(&dense, skv__work_place(), pool_of(slice->key)))
        return false;
    skv__work_zero(dense.data, dense.bytes);
    skv__compute_rows(&(struct skv__row_pass){rows->count,
                                              rows->width,
                                              skv__row_at(rows, 0),
                                              rows->width,
                                              {dense.data, dense.dtype},
                                              rows->width,
                                              .to = slot_of});
    skv__payload_free(&total->sum);
    *total = (struct total){total->terms, 1, .sum = dense};
    total->terms[0] = (struct skv__source){dense.data, dense.dtype};
    return true;
}

/* Whether the commit will want a norm is not known yet, and the total is in the cache now. */
static void measure_held(struct contents *contents)
{
    contents->held_squares = 0;
    if (contents->held.form == PAYLOAD_NONE || skv__is_integer(contents->held.dtype))
        return;
    struct skv__rows rows = skv__payload_rows(&contents->held, &contents->region);
    skv__compute_squares(skv__row_at(&rows, 0), (size_t)(rows.count * rows.width),
                         &contents->held_squares);
}

bool skv__total_hold(struct slice *slice)
{
    struct contents *contents = &slice->contents;
    const struct skv__region *region = &contents->region;
    struct total total;
    bool allocated = skv__total_collect(&total, slice, true);
    if (allocated && total.term_count > 0 && total.sum.form == PAYLOAD_NONE) {
        total.sum = skv__payload_of(PAYLOAD_BLOCK, sum_type_of(slice), region->rows, region->width);
        allocated = skv__payload_allocate_on(&total.sum, skv__work_place(), pool_of(slice->key));
        if (allocated)
            skv__compute(&(struct skv__pass){(size_t)region->elements, total.terms,
                                             total.term_count,
                                             .value = {total.sum.data, total.sum.dtype}});
    }
    if (allocated) {
        skv__payload_free(&contents->held);
        contents->held = total.sum;
        total.sum = (struct payload){0};
        measure_held(contents);
    }
    skv__total_free(&total);
    return allocated;
}

void skv__total_free(struct total *total)
{
    skv__pool_free(total->terms);
    skv__payload_free(&total->sum);
}
