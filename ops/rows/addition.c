#include "ops/rows/addition.h"

#include "ops/compute/compute.h"
#include "ops/rows/selection.h"
#include "runtime/runtime.h"
#include "runtime/tensor.h"

/* Sums the selection's two lists into `sum`: rows of that very tensor, and then the value's. */
static skv_status add_selected(skv_tensor *sum, const struct skv__selection *selection)
{
    const struct skv__rows *held = &selection->lists[0];
    const struct skv__rows *added = &selection->lists[1];
    int64_t width = added->width;
    skv_dtype dtype = sum->shape.dtype;
    bool is_sparse = sum->shape.is_sparse;
    void *terms = skv__work_scratch(skv__work_place(), (size_t)(selection->pick_count * width) *
                                                           skv__dtype_size(dtype));
    int64_t *from = skv__work_scratch(NULL, (size_t)selection->pick_count * sizeof *from);
    if (!terms || !from)
        return SKV__FAIL(SKV_ERR_NO_MEMORY, "out of memory");
    for (int64_t i = 0; i < selection->pick_count; i++)
        from[i] = selection->picks[i].position;
    skv__compute_rows(&(struct skv__row_pass){held->count, width, skv__row_at(held, 0), width,
                                              (struct skv__target){terms, dtype}, width,
                                              .from = is_sparse ? NULL : held->ids});
    skv__transfer(skv__elements_at(terms, dtype, held->count * width), skv__row_at(added, 0),
                  (size_t)(added->count * width));

    skv_status status =
        is_sparse ? skv__selection_prepare(selection, &sum->shape, &sum, 1) : SKV_OK;
    if (status == SKV_OK)
        skv__compute_rows(
            &(struct skv__row_pass){selection->count, width, (struct skv__source){terms, dtype},
                                    width, (struct skv__target){sum->data, dtype}, width,
                                    selection->starts, from, is_sparse ? NULL : selection->ids});
    return status;
}

skv_status skv__add_rows(skv_tensor *sum, const skv_tensor *value)
{
    struct skv__pool *pool = &sum->runtime->pool;
    int64_t limit = skv__row_count(&sum->shape);
    struct skv__rows lists[] = {skv__rows_of(sum), skv__rows_of(value)};
    skv_status status = skv__fetch_ids(&lists[1], limit);
    if (status == SKV_OK && sum->shape.is_sparse)
        status = skv__fetch_ids(&lists[0], limit);
    if (status != SKV_OK || lists[1].count == 0)
        return status;

    /* Of a dense sum, only the rows that the value lists take part. */
    struct skv__selection listed = {0};
    struct skv__selection both = {0};
    bool selected = sum->shape.is_sparse || skv__select(&listed, pool, &lists[1], 1);
    if (!sum->shape.is_sparse) {
        lists[0].count = listed.count;
        lists[0].ids = listed.ids;
    }
    status = selected && skv__select(&both, pool, lists, SKV__COUNT(lists))
                 ? add_selected(sum, &both)
                 : SKV__FAIL(SKV_ERR_NO_MEMORY, "out of memory");
    skv__selection_free(&both);
    skv__selection_free(&listed);
    return status;
}
