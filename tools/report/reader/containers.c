#include "tools/report/reader/containers.h"

#include "examples/common/try.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_ITEMS = 1 << 30
};

struct member {
    const void *bytes;
    size_t length;
    int32_t number;
};

skv_status no_memory_to_read(void)
{
    skv_fail(SKV_ERR_NO_MEMORY, "there is not enough memory to read it");
    return SKV_ERR_NO_MEMORY;
}

skv_status array_append(void *array, int32_t *count, const void *item, size_t size)
{
    char *items;
    memcpy(&items, array, sizeof items);
    bool is_full = (*count & (*count - 1)) == 0; /* the room is always a power of two */
    if (is_full) {
        items = *count < MOST_ITEMS ? reallocarray(items, *count ? 2 * *count : 1, size) : NULL;
        if (!items)
            return no_memory_to_read();
        memcpy(array, &items, sizeof items);
    }
    memcpy(items + (*count)++ * size, item, size);
    return SKV_OK;
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    if (a->length != b->length)
        return a->length < b->length ? -1 : 1;
    return memcmp(a->bytes, b->bytes, a->length);
}

skv_status numbering_find_or_add(struct numbering *numbering, const void *bytes, size_t length,
                                 int32_t *number)
{
    struct member wanted = {bytes, length, numbering->count};
    struct member **found = tfind(&wanted, &numbering->tree, compare_members);
    if (!found) {
        struct member *member = malloc(sizeof *member + length);
        if (!member)
            return no_memory_to_read();
        *member = wanted;
        member->bytes = memcpy(member + 1, bytes, length);
        found = tsearch(member, &numbering->tree, compare_members);
        if (!found) {
            free(member);
            return no_memory_to_read();
        }
        numbering->count++;
    }
    *number = (*found)->number;
    return SKV_OK;
}

void numbering_free(struct numbering *numbering)
{
    tdestroy(numbering->tree, free);
    *numbering = (struct numbering){0};
}

/* The length of the character at `bytes`, or 0 if it is NUL or not valid UTF-8. */
static size_t character_length(const unsigned char *bytes, size_t left)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (bytes[0] < 0x80)
        return bytes[0] != 0;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || length > left)
        return 0;
    uint32_t code = bytes[0] & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code < 0xe000;
    return code >= least[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

/* Returns the length of the valid form, and writes it to `valid` unless that is null. */
static size_t make_valid(const char *bytes, size_t length, char *valid)
{
    size_t used = 0;
    for (size_t i = 0; i < length;) {
        size_t step = character_length((const unsigned char *)bytes + i, length - i);
        if (valid && step)
            memcpy(valid + used, bytes + i, step);
        else if (valid)
            sprintf(valid + used, "\\x%02x", (unsigned char)bytes[i]);
        used += step ? step : 4;
        i += step ? step : 1;
    }
    return used;
}

static skv_status add_valid(struct texts *texts, const char *bytes, size_t length, int32_t *index)
{
    TRY(numbering_find_or_add(&texts->numbering, bytes, length, index));
    if (*index < texts->count)
        return SKV_OK;
    char *text = strndup(bytes, length);
    if (text && array_append(&texts->items, &texts->count, &text, sizeof text) == SKV_OK)
        return SKV_OK;
    free(text);
    return no_memory_to_read();
}

skv_status texts_add(struct texts *texts, const char *bytes, size_t length, int32_t *index)
{
    size_t valid_length = make_valid(bytes, length, NULL);
    if (valid_length == length)
        return add_valid(texts, bytes, length, index);
    char *valid = malloc(valid_length + 1);
    if (!valid)
        return no_memory_to_read();
    make_valid(bytes, length, valid);
    skv_status status = add_valid(texts, valid, valid_length, index);
    free(valid);
    return status;
}
