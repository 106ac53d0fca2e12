#include "ops/checkpoint/safetensors.h"

#include "runtime/trace/json.h"
#include "runtime/utf8.h"

#include <inttypes.h>
#include <stdio.h>

#define METADATA "__metadata__"
#define MOST_HEADER_BYTES 100000000 /* that the safetensors package reads */

struct tensor {
    char *name;
    const struct skv__listed_key *key;
    struct skv__shape shape;
    int64_t *offset;
};

struct header {
    struct skv__json json;
    struct skv__bytes *bytes;
};

static const char *const type_names[] = {
    [SKV_FLOAT32] = "F32",   [SKV_FLOAT64] = "F64", [SKV_FLOAT16] = "F16",
    [SKV_BFLOAT16] = "BF16", [SKV_INT32] = "I32",   [SKV_INT64] = "I64"};

/* Null without memory. */
static char *name_of(skv_key key, const char *suffix)
{
    char *name;
    int length = key.name ? asprintf(&name, "%s%s", key.name, suffix)
                          : asprintf(&name, "%" PRId64 "%s", key.number, suffix);
    return length < 0 ? NULL : name;
}

static skv_status describe(const char *call, struct tensor *tensor, struct skv__exported *item,
                           bool is_ids)
{
    const struct skv__shape *shape = &item->key->shape;
    int64_t extents[SKV_MAX_DIMS];
    memcpy(extents, shape->extents, sizeof extents);
    extents[0] = item->has_ids ? item->rows : extents[0];
    const char *suffix = item->has_ids ? ".rows" : "";
    *tensor = (struct tensor){name_of(item->key->name, is_ids ? ".ids" : suffix), item->key,
                              .offset = is_ids ? &item->ids_at : &item->values_at};
    if (!tensor->name)
        return SKV__NO_MEMORY(call);
    for (const char *next = tensor->name; *next; next += skv__utf8_length(next))
        if (skv__utf8_length(next) == 0)
            return SKV__FAIL(SKV_ERR_UNSUPPORTED,
                             "%s: the name of %s is not UTF-8, which safetensors needs", call,
                             skv__key_text(item->key->name).text);
    if (strcmp(tensor->name, METADATA) == 0)
        return SKV__FAIL(SKV_ERR_UNSUPPORTED, "%s: safetensors reserves the name of %s", call,
                         skv__key_text(item->key->name).text);
    return skv__shape_init(call, &tensor->shape, is_ids ? SKV_INT64 : item->dtype,
                           is_ids ? 1 : shape->ndim, extents);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct tensor *)a)->name, ((const struct tensor *)b)->name);
}

/* The format allows no gaps, so this order is what aligns every tensor. */
static int widest_first(const void *a, const void *b)
{
    int narrower = (int)skv_dtype_size(((const struct tensor *)b)->shape.dtype) -
                   (int)skv_dtype_size(((const struct tensor *)a)->shape.dtype);
    return narrower ? narrower : by_name(a, b);
}

static skv_status check_distinct(const char *call, struct tensor *tensors, size_t count)
{
    qsort(tensors, count, sizeof *tensors, by_name);
    for (size_t i = 1; i < count; i++)
        if (by_name(&tensors[i - 1], &tensors[i]) == 0)
            return SKV__FAIL(SKV_ERR_UNSUPPORTED,
                             "%s: %s and %s would both give a tensor named \"%.300s\"; export them "
                             "to different files",
                             call, skv__key_text(tensors[i - 1].key->name).text,
                             skv__key_text(tensors[i].key->name).text, tensors[i].name);
    return SKV_OK;
}

static void take_text(struct skv__json *json)
{
    skv__bytes_append(SKV__CONTAINER(json, struct header, json)->bytes, json->block->text,
                      json->block->length);
}

static void put_list(struct skv__json *json, const int64_t *numbers, int count)
{
    skv__json_raw(json, "[");
    for (int i = 0; i < count; i++) {
        skv__json_raw(json, i ? "," : "");
        skv__json_integer(json, numbers[i]);
    }
    skv__json_raw(json, "]");
}

/* Leaves the field's value to the caller. */
static void begin_field(struct skv__json *json, skv_key key, const char *suffix)
{
    skv__json_reserve(json);
    skv__json_raw(json, ",\"");
    if (key.name)
        skv__json_escaped(json, key.name);
    else
        skv__json_integer(json, key.number);
    skv__json_raw(json, suffix);
}

/* Hugging Face's loaders ask for the format. */
static void put_metadata(struct skv__json *json, const struct skv__exported *items, size_t count)
{
    skv__json_raw(json, "\"" METADATA "\":{\"format\":\"pt\"");
    for (size_t i = 0; i < count; i++) {
        const struct skv__listed_key *key = items[i].key;
        if (!items[i].has_ids)
            continue;
        begin_field(json, key->name, ".shape\":\"");
        put_list(json, key->shape.extents, key->shape.ndim);
        skv__json_raw(json, "\"");
        begin_field(json, key->name, ".initializer\":\"");
        skv__json_raw(json, skv__initializer_name(&key->initializer));
        skv__json_raw(json, "\"");
    }
    skv__json_raw(json, "}");
}

/* Gives the bytes of data, from whose start the offsets count; -1 if they overflow. */
static int64_t put_tensors(struct skv__json *json, const struct tensor *tensors, size_t count)
{
    int64_t end = 0;
    for (size_t i = 0; i < count; i++) {
        const struct skv__shape *shape = &tensors[i].shape;
        *tensors[i].offset = end;
        if (skv__shape_bytes(shape) > (uint64_t)(INT64_MAX / 2 - end))
            return -1;
        end += (int64_t)skv__shape_bytes(shape);
        begin_field(json, skv_key_str(tensors[i].name), "\":{\"shape\":");
        put_list(json, shape->extents, shape->ndim);
        skv__json_text_field(json, "dtype", type_names[shape->dtype]);
        skv__json_raw(json, ",\"data_offsets\":");
        put_list(json, (const int64_t[]){*tensors[i].offset, end}, 2);
        skv__json_raw(json, "}");
    }
    return end;
}

static skv_status write_header(const char *call, const struct skv__exported *items, size_t count,
                               const struct tensor *tensors, size_t tensor_count,
                               struct skv__bytes *bytes, int64_t *file_bytes)
{
    struct header header = {{calloc(1, sizeof *header.json.block), take_text}, bytes};
    if (!header.json.block)
        return SKV__NO_MEMORY(call);
    skv__put_integer(bytes, 0);
    skv__json_raw(&header.json, "{");
    put_metadata(&header.json, items, count);
    int64_t data_bytes = put_tensors(&header.json, tensors, tensor_count);
    skv__json_raw(&header.json, "}");
    take_text(&header.json);
    free(header.json.block);
    skv__bytes_append(bytes, "       ", -bytes->length % sizeof(int64_t));
    if (bytes->lacks_memory)
        return SKV__NO_MEMORY(call);
    if (data_bytes < 0 || bytes->length > MOST_HEADER_BYTES)
        return SKV__FAIL(SKV_ERR_UNSUPPORTED, "%s: that is too much for one file; name fewer keys",
                         call);

    uint64_t text_bytes = bytes->length - sizeof text_bytes;
    memcpy(bytes->data, &text_bytes, sizeof text_bytes);
    for (size_t i = 0; i < tensor_count; i++)
        *tensors[i].offset += (int64_t)bytes->length;
    *file_bytes = (int64_t)bytes->length + data_bytes;
    return SKV_OK;
}

skv_status skv__safetensors_lay_out(const char *call, struct skv__exported *items, size_t count,
                                    struct skv__bytes *header, int64_t *file_bytes)
{
    struct tensor *tensors = calloc(2 * count + 1, sizeof *tensors);
    if (!tensors)
        return SKV__NO_MEMORY(call);
    size_t tensor_count = 0;
    skv_status status = SKV_OK;
    for (size_t i = 0; status == SKV_OK && i < count; i++) {
        status = describe(call, &tensors[tensor_count++], &items[i], false);
        if (status == SKV_OK && items[i].has_ids)
            status = describe(call, &tensors[tensor_count++], &items[i], true);
    }
    if (status == SKV_OK)
        status = check_distinct(call, tensors, tensor_count);
    if (status == SKV_OK) {
        qsort(tensors, tensor_count, sizeof *tensors, widest_first);
        status = write_header(call, items, count, tensors, tensor_count, header, file_bytes);
    }
    for (size_t i = 0; i < tensor_count; i++)
        free(tensors[i].name);
    free(tensors);
    return status;
}
