/* JSON text in blocks, each of which holds whole events. No number depends on the locale. */
#ifndef SKV_RUNTIME_TRACE_JSON_H
#define SKV_RUNTIME_TRACE_JSON_H

#include <starkv/base.h>

enum {
    SKV__BLOCK_BYTES = 512 << 10,
    SKV__LONGEST_EVENT_BYTES = 64 << 10
};

/* Travels to rank 0 as it is, up to the end of its text. */
struct skv__block {
    uint64_t length;
    char text[SKV__BLOCK_BYTES];
};

struct skv__json {
    struct skv__block *block;
    void (*flush)(struct skv__json *json); /* takes the block's text */
};

/* Makes room for one event. */
void skv__json_reserve(struct skv__json *json);

void skv__json_raw(struct skv__json *json, const char *text);
void skv__json_escaped(struct skv__json *json, const char *text); /* without the quotes */
void skv__json_integer(struct skv__json *json, int64_t value);

/* Each writes `,"name":` and the value. */
void skv__json_text_field(struct skv__json *json, const char *name, const char *text);
void skv__json_integer_field(struct skv__json *json, const char *name, int64_t value);
void skv__json_time_field(struct skv__json *json, const char *name, int64_t nanoseconds);

#endif
