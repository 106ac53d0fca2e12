#include "runtime/trace/json.h"

#include "runtime/utf8.h"
#include "runtime/util.h"

#include <inttypes.h>
#include <stdio.h>

void skv__json_reserve(struct skv__json *json)
{
    if (json->block->length > SKV__BLOCK_BYTES - SKV__LONGEST_EVENT_BYTES) {
        json->flush(json);
        json->block->length = 0;
    }
}

static void put(struct skv__json *json, const void *text, size_t length)
{
    struct skv__block *block = json->block;
    length = SKV__MIN(length, SKV__BLOCK_BYTES - block->length);
    memcpy(block->text + block->length, text, length);
    block->length += length;
}

void skv__json_raw(struct skv__json *json, const char *text)
{
    put(json, text, strlen(text));
}

/* The short escapes are valid too, but Perfetto 52 misreads a string that ends with one. */
void skv__json_escaped(struct skv__json *json, const char *text)
{
    while (*text) {
        unsigned char byte = (unsigned char)*text;
        size_t length = skv__utf8_length(text);
        char escape[16] = "";
        if (length == 0)
            snprintf(escape, sizeof escape, "\\u005cx%02x", byte);
        else if (byte < ' ' || byte == '"' || byte == '\\')
            snprintf(escape, sizeof escape, "\\u%04x", byte);
        else
            put(json, text, length);
        skv__json_raw(json, escape);
        text += SKV__MAX(length, 1);
    }
}

void skv__json_integer(struct skv__json *json, int64_t value)
{
    char digits[24];
    put(json, digits, (size_t)snprintf(digits, sizeof digits, "%" PRId64, value));
}

static void begin_field(struct skv__json *json, const char *name)
{
    skv__json_raw(json, ",\"");
    skv__json_raw(json, name);
    skv__json_raw(json, "\":");
}

void skv__json_text_field(struct skv__json *json, const char *name, const char *text)
{
    begin_field(json, name);
    skv__json_raw(json, "\"");
    skv__json_escaped(json, text);
    skv__json_raw(json, "\"");
}

void skv__json_integer_field(struct skv__json *json, const char *name, int64_t value)
{
    begin_field(json, name);
    skv__json_integer(json, value);
}

void skv__json_time_field(struct skv__json *json, const char *name, int64_t nanoseconds)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%" PRId64 ".%03d", nanoseconds / 1000,
             (int)(nanoseconds % 1000));
    begin_field(json, name);
    skv__json_raw(json, digits);
}
