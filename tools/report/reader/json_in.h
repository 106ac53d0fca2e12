/* Streams a JSON file through YAJL. */
#ifndef TOOLS_REPORT_READER_JSON_IN_H
#define TOOLS_REPORT_READER_JSON_IN_H

#include <starkv/base.h>

#include <yajl/yajl_parse.h>

/* What the callbacks keep up to date; the first member of their context. */
struct json_progress {
    int64_t tokens;
    int depth;
    skv_status status; /* of the skv_fail() of a callback that returned 0 */
};

/* The file may be compressed with gzip, and "-" is standard input. Strings reach the callbacks
 * unchecked for UTF-8. A failure's message does not name the file. */
skv_status json_stream(const char *path, const yajl_callbacks *callbacks,
                       struct json_progress *progress);

#endif
