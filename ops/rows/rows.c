#include "ops/rows/rows.h"

#include "ops/compute/compute.h"
#include "runtime/tensor.h"

#include <inttypes.h>

struct skv__rows skv__rows_of(const skv_tensor *tensor)
{
    const struct skv__shape *shape = &tensor->shape;
    return (struct skv__rows){
        .count = shape->is_sparse ? tensor->row_count : skv__row_count(shape),
        .ids = tensor->ids,
        .data = tensor->data,
        .dtype = shape->dtype,
        .width = skv__row_length(shape),
    };
}

struct skv__rows skv__ids_of(const skv_tensor *tensor)
{
    if (tensor->shape.is_sparse)
        return (struct skv__rows){.count = tensor->row_count, .ids = tensor->ids};
    return (struct skv__rows){.count = tensor->shape.elements,
                              .ids = tensor->data,
                              .ids_are_int32 = tensor->shape.dtype == SKV_INT32};
}

skv_status skv__check_ids(const struct skv__rows *rows, int64_t limit)
{
    for (int64_t i = 0; rows->ids && i < rows->count; i++) {
        int64_t id = skv__row_id(rows, i);
        if (id < 0 || id >= limit)
            return SKV__FAIL(SKV_ERR_INVALID,
                             "row id %" PRId64 ", at position %" PRId64
                             ", is outside the range 0 to %" PRId64 " of its %" PRId64 " rows",
                             id, i, limit - 1, limit);
    }
    return SKV_OK;
}

skv_status skv__fetch_ids(struct skv__rows *rows, int64_t limit)
{
    if (rows->count > 0 && skv__device_of(rows->ids)) {
        size_t bytes =
            (size_t)rows->count * (rows->ids_are_int32 ? sizeof(int32_t) : sizeof(int64_t));
        rows->device_ids = rows->ids;
        rows->ids = skv__bring_to_host(rows->ids, bytes);
        if (!rows->ids)
            return SKV__FAIL(SKV_ERR_SYSTEM, "the ids could not be read from their device");
    }
    return skv__check_ids(rows, limit);
}

int64_t skv__lookup_rows(const struct skv__shape *source, const struct skv__shape *out)
{
    int leading = out->ndim - (source->ndim - 1);
    if (leading < 0)
        return -1;
    for (int i = 1; i < source->ndim; i++)
        if (out->extents[leading + i - 1] != source->extents[i])
            return -1;
    int64_t rows = 1;
    for (int i = 0; i < leading; i++)
        rows *= out->extents[i];
    return rows;
}

skv_status skv__check_fetch(const char *call, const char *what, const struct skv__shape *source,
                            const skv_tensor *ids, const skv_tensor *out)
{
    const struct skv__shape *id_shape = &ids->shape;
    if (source->ndim == 0)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %s has no dimensions, and so no rows", call, what);
    if (!id_shape->is_sparse && !skv__is_integer(id_shape->dtype))
        return SKV__FAIL(SKV_ERR_INVALID, "%s: the ids for %s are %s; they must be int32 or int64",
                         call, what, skv__shape_text(id_shape).text);
    if (out->shape.is_sparse) {
        if (skv__same_extents(source, &out->shape))
            return SKV_OK;
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %s is %s, but the output is %s", call, what,
                         skv__shape_text(source).text, skv__shape_text(&out->shape).text);
    }
    int64_t room = skv__lookup_rows(source, &out->shape);
    if (room >= 0 && (id_shape->is_sparse || room == id_shape->elements))
        return SKV_OK;
    return SKV__FAIL(
        SKV_ERR_INVALID,
        "%s: %s is %s and the ids are %s, but the output is %s; a dense output has one "
        "row for each id",
        call, what, skv__shape_text(source).text, skv__shape_text(id_shape).text,
        skv__shape_text(&out->shape).text);
}
