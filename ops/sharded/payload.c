#include "ops/sharded/payload.h"

static size_t id_bytes(enum payload_form form, int64_t rows)
{
    return form == PAYLOAD_ROWS || form == PAYLOAD_IDS ? (size_t)rows * sizeof(int64_t) : 0;
}

struct payload skv__payload_of(enum payload_form form, skv_dtype dtype, int64_t rows, int64_t width)
{
    if (is_codes(form))
        return (struct payload){
            form, dtype, rows,
            .bytes = skv__code_bytes(form == PAYLOAD_1BIT ? 1 : 2, (size_t)rows * (size_t)width)};
    bool has_elements = form == PAYLOAD_BLOCK || form == PAYLOAD_ROWS;
    size_t element_bytes = has_elements ? (size_t)rows * (size_t)width * skv_dtype_size(dtype) : 0;
    return (struct payload){form, dtype, rows, .bytes = id_bytes(form, rows) + element_bytes};
}

bool skv__payload_allocate(struct payload *payload, struct skv__pool *pool)
{
    return skv__payload_allocate_on(payload, NULL, pool);
}

bool skv__payload_allocate_on(struct payload *payload, struct skv__device *device,
                              struct skv__pool *pool)
{
    payload->data =
        device ? skv__device_alloc(device, payload->bytes) : skv__pool_alloc(pool, payload->bytes);
    if (!payload->data)
        *payload = (struct payload){0};
    return payload->data != NULL;
}

void skv__payload_free(struct payload *payload)
{
    if (skv__device_of(payload->data))
        skv__device_free(payload->data);
    else
        skv__pool_free(payload->data);
    *payload = (struct payload){0};
}

struct skv__rows skv__payload_rows(const struct payload *payload, const struct skv__region *region)
{
    static const int64_t no_ids[1];
    size_t skipped = id_bytes(payload->form, payload->rows);
    const void *ids = payload->rows > 0 ? payload->data : no_ids;
    return (struct skv__rows){
        .count = payload->rows,
        .ids = payload->form == PAYLOAD_BLOCK ? NULL : ids,
        .first_id = region->first_row,
        .data = skipped ? (char *)payload->data + skipped : payload->data,
        .dtype = payload->dtype,
        .width = region->width,
    };
}
