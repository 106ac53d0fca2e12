/* The fields of a checkpoint's records. Each takes a multiple of 8 bytes, so arrays are aligned. */
#ifndef SKV_OPS_CHECKPOINT_BYTES_H
#define SKV_OPS_CHECKPOINT_BYTES_H

#include <starkv/base.h>

/* A buffer that grows. All zeros is an empty one. */
struct skv__bytes {
    char *data;
    size_t length;
    size_t capacity;
    bool lacks_memory; /* stays set, and nothing more is added */
};

void skv__bytes_free(struct skv__bytes *bytes);

/* Adds `length` bytes for the caller to fill; null without memory. */
void *skv__bytes_extend(struct skv__bytes *bytes, size_t length);
void skv__bytes_append(struct skv__bytes *bytes, const void *data, size_t length);

void skv__put_integer(struct skv__bytes *bytes, int64_t value);
void skv__put_number(struct skv__bytes *bytes, double value);
void skv__put_text(struct skv__bytes *bytes, const char *text);
/* Room for an array, for the caller to fill before anything else is added; null without memory. */
void *skv__put_array(struct skv__bytes *bytes, size_t length);

/* Reading. What does not fit sets `is_bad`, and from then on all give 0, "" or null. */
struct skv__cursor {
    const char *next;
    size_t left;
    bool is_bad;
};

static inline struct skv__cursor skv__cursor_on(const struct skv__bytes *bytes)
{
    return (struct skv__cursor){bytes->data, bytes->length, false};
}

int64_t skv__take_integer(struct skv__cursor *cursor);
int64_t skv__take_count(struct skv__cursor *cursor, int64_t most); /* from 0 to `most` */
double skv__take_number(struct skv__cursor *cursor);
const char *skv__take_text(struct skv__cursor *cursor);
const void *skv__take_array(struct skv__cursor *cursor, int64_t count, size_t item_bytes);

#endif
