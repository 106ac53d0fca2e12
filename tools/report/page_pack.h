/* Writes arrays of structs column by column, deflated and in base64, for page/unpack.js. All of a
 * trace's text reaches the page in this form, so none of it can be taken for markup.
 *
 *     table:  name, row count, column count, columns
 *     column: name, encoding, one value for each row
 *
 * Names and texts end with a zero byte. Counts and integers are zigzag varints. */
#ifndef TOOLS_REPORT_PAGE_PACK_H
#define TOOLS_REPORT_PAGE_PACK_H

#include <starkv/base.h>

#include <stdio.h>

enum encoding {
    ENCODE_INTEGER, /* a bool, an enum, an int32_t or an int64_t */
    ENCODE_INDEX,   /* the same, as differences: for values that are near the one before */
    ENCODE_TIME,    /* a double of microseconds, as differences in nanoseconds */
    ENCODE_REAL,    /* a double, as its bits with the lowest byte first */
    ENCODE_TEXT     /* a char pointer; null is written as "" */
};

struct column {
    const char *name; /* null ends a list */
    enum encoding encoding;
    size_t offset;
    size_t size;
};

struct pack;

/* Returns null if there is no memory. */
struct pack *pack_begin(FILE *stream);
void pack_table(struct pack *pack, const char *name, const struct column *columns, const void *rows,
                size_t row_size, size_t count);
void pack_end(struct pack *pack);

#endif
