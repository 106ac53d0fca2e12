/* The reader's containers: growing arrays, and sets that number their members. */
#ifndef TOOLS_REPORT_READER_CONTAINERS_H
#define TOOLS_REPORT_READER_CONTAINERS_H

#include <starkv/base.h>

skv_status no_memory_to_read(void);

/* `array` is the address of a pointer, null at first, to `count` items that only this function has
 * allocated. Appends a copy of `item`. */
skv_status array_append(void *array, int32_t *count, const void *item, size_t size);

/* Numbers distinct strings of bytes from 0, in the order in which they are first seen. */
struct numbering {
    void *tree;
    int32_t count;
};

skv_status numbering_find_or_add(struct numbering *numbering, const void *bytes, size_t length,
                                 int32_t *number);
void numbering_free(struct numbering *numbering);

/* Distinct strings of valid UTF-8. Their user frees `items`, each item and `numbering`. */
struct texts {
    struct numbering numbering;
    char **items;
    int32_t count;
};

/* A zero byte, or one that is not valid UTF-8, becomes the four characters \xNN. */
skv_status texts_add(struct texts *texts, const char *bytes, size_t length, int32_t *index);

#endif
