/* The lines of a text file, which may be compressed with gzip. A line ends with LF, CRLF, CR or the
 * end of the file. Messages give the cause alone; the caller adds the file and the line. */
#ifndef EXAMPLES_SPARSE_LINES_H
#define EXAMPLES_SPARSE_LINES_H

#include <starkv.h>

enum {
    MAX_LINE_BYTES = 16 << 20
};

struct lines;

/* Call lines_close() whatever the result. A `shared` file is read by other processes too, so it may
 * not be a pipe. */
skv_status lines_open(const char *path, bool shared, struct lines **lines);

/* The next line, without its ending or a byte-order mark, or null after the last. The caller may
 * change it, and use it until the next call. */
skv_status lines_next(struct lines *lines, char **line);

/* Damage to a gzip stream can yield nonsense long before it is detected. Returns that damage if
 * the rest of the stream has any, and otherwise `status`. */
skv_status lines_explain_failure(struct lines *lines, skv_status status);

void lines_close(struct lines *lines);

#endif
