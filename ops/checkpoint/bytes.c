#include "ops/checkpoint/bytes.h"

#include "runtime/util.h"

#define FIELD_BYTES 8

void skv__bytes_free(struct skv__bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct skv__bytes){0};
}

void *skv__bytes_extend(struct skv__bytes *bytes, size_t length)
{
    bytes->lacks_memory |= length > SIZE_MAX / 4 - bytes->length;
    size_t needed = bytes->length + length;
    if (!bytes->lacks_memory && (needed > bytes->capacity || !bytes->data)) {
        size_t capacity = SKV__MAX(needed, 2 * bytes->capacity);
        bytes->lacks_memory = !skv__resize_array(&bytes->data, capacity, 1);
        bytes->capacity = bytes->lacks_memory ? bytes->capacity : capacity;
    }
    if (bytes->lacks_memory)
        return NULL;
    bytes->length = needed;
    return bytes->data + needed - length;
}

void skv__bytes_append(struct skv__bytes *bytes, const void *data, size_t length)
{
    void *room = skv__bytes_extend(bytes, length);
    if (room && length > 0)
        memcpy(room, data, length);
}

void skv__put_integer(struct skv__bytes *bytes, int64_t value)
{
    skv__bytes_append(bytes, &value, sizeof value);
}

void skv__put_number(struct skv__bytes *bytes, double value)
{
    skv__bytes_append(bytes, &value, sizeof value);
}

void *skv__put_array(struct skv__bytes *bytes, size_t length)
{
    size_t padded = skv__round_up(length, FIELD_BYTES);
    char *room = skv__bytes_extend(bytes, padded);
    if (room)
        memset(room + length, 0, padded - length);
    return room;
}

void skv__put_text(struct skv__bytes *bytes, const char *text)
{
    size_t length = strlen(text);
    skv__put_integer(bytes, (int64_t)length);
    char *room = skv__put_array(bytes, length + 1);
    if (room)
        memcpy(room, text, length + 1);
}

const void *skv__take_array(struct skv__cursor *cursor, int64_t count, size_t item_bytes)
{
    size_t length;
    cursor->is_bad |= __builtin_mul_overflow(count, item_bytes, &length) || length > cursor->left ||
                      skv__round_up(length, FIELD_BYTES) > cursor->left;
    if (cursor->is_bad)
        return NULL;
    const char *array = cursor->next;
    cursor->next += skv__round_up(length, FIELD_BYTES);
    cursor->left -= skv__round_up(length, FIELD_BYTES);
    return array;
}

int64_t skv__take_integer(struct skv__cursor *cursor)
{
    const int64_t *field = skv__take_array(cursor, 1, sizeof *field);
    return field ? *field : 0;
}

int64_t skv__take_count(struct skv__cursor *cursor, int64_t most)
{
    int64_t count = skv__take_integer(cursor);
    cursor->is_bad |= count < 0 || count > most;
    return cursor->is_bad ? 0 : count;
}

double skv__take_number(struct skv__cursor *cursor)
{
    const double *field = skv__take_array(cursor, 1, sizeof *field);
    return field ? *field : 0;
}

const char *skv__take_text(struct skv__cursor *cursor)
{
    int64_t length = skv__take_count(cursor, (int64_t)cursor->left);
    const char *text = skv__take_array(cursor, length + 1, 1);
    cursor->is_bad |= text && strnlen(text, (size_t)length + 1) != (size_t)length;
    return cursor->is_bad ? "" : text;
}
