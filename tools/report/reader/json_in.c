#include "tools/report/reader/json_in.h"

#include "examples/common/try.h"
#include "tools/report/reader/containers.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum {
    CHUNK_BYTES = 64 << 10,
    LONGEST_TOKEN_MIB = 4 /* YAJL keeps a token whole, and scans it anew with each chunk */
};

struct stream {
    gzFile file;
    yajl_handle parser;
    struct json_progress *progress;
    int64_t bytes; /* these two of what has been parsed */
    int64_t line;
    int64_t bytes_without_token;
};

static void advance(struct stream *stream, const unsigned char *bytes, size_t length)
{
    stream->bytes += length;
    for (const unsigned char *c = bytes; (c = memchr(c, '\n', bytes + length - c)); c++)
        stream->line++;
}

static skv_status refuse_syntax(const struct stream *stream)
{
    if (stream->progress->depth == 0 && stream->progress->tokens <= 1)
        return skv_fail(SKV_ERR_INVALID, "not a StarKV trace: it is not JSON");
    char *cause = (char *)yajl_get_error(stream->parser, false, NULL, 0);
    if (!cause)
        return no_memory_to_read();
    skv_fail(SKV_ERR_INVALID, "not valid JSON at line %" PRId64 " (byte %" PRId64 "): %.*s",
             stream->line, stream->bytes, (int)strcspn(cause, "\n"), cause);
    yajl_free_error(stream->parser, (unsigned char *)cause);
    return SKV_ERR_INVALID;
}

static skv_status refuse_truncated(const struct stream *stream)
{
    return skv_fail(SKV_ERR_INVALID,
                    "the file is truncated: it ends at line %" PRId64 ", after %" PRId64
                    " bytes of JSON. Is it still being written or copied, or was the disk full?",
                    stream->line, stream->bytes);
}

static skv_status parse_chunk(struct stream *stream, const unsigned char *bytes, size_t length)
{
    if (stream->bytes == 0 && length >= 3) {
        if (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0)
            return skv_fail(SKV_ERR_INVALID, "the file is UTF-16 or UTF-32, and a trace is UTF-8");
        if (memcmp(bytes, "\xef\xbb\xbf", 3) == 0) {
            stream->bytes = 3;
            bytes += 3;
            length -= 3;
        }
    }
    int64_t tokens = stream->progress->tokens;
    yajl_status status = yajl_parse(stream->parser, bytes, length);
    if (status == yajl_status_client_canceled)
        return stream->progress->status;
    if (status != yajl_status_ok) {
        size_t consumed = yajl_get_bytes_consumed(stream->parser);
        advance(stream, bytes, consumed < length ? consumed : length);
        return refuse_syntax(stream);
    }
    advance(stream, bytes, length);
    stream->bytes_without_token =
        stream->progress->tokens == tokens ? stream->bytes_without_token + (int64_t)length : 0;
    if (stream->bytes_without_token > LONGEST_TOKEN_MIB << 20)
        return skv_fail(SKV_ERR_INVALID, "a value at line %" PRId64 " is longer than %d MiB",
                        stream->line, LONGEST_TOKEN_MIB);
    return SKV_OK;
}

/* Call it straight after the last read, for errno's sake. */
static skv_status check_input(const struct stream *stream)
{
    int code;
    gzerror(stream->file, &code);
    switch (code) {
    case Z_OK:
        return SKV_OK;
    case Z_BUF_ERROR:
        return refuse_truncated(stream);
    case Z_MEM_ERROR:
        return no_memory_to_read();
    case Z_ERRNO:
        return skv_fail(SKV_ERR_SYSTEM, "cannot read it: %s", strerror(errno));
    default:
        return skv_fail(SKV_ERR_INVALID, "its gzip data is damaged");
    }
}

static skv_status parse_file(struct stream *stream)
{
    unsigned char chunk[CHUNK_BYTES];
    for (int length; (length = gzread(stream->file, chunk, sizeof chunk)) > 0;)
        TRY(parse_chunk(stream, chunk, length));
    TRY(check_input(stream));
    if (stream->bytes == 0)
        return skv_fail(SKV_ERR_INVALID,
                        "the file is empty. A job creates its trace at the start, and fills it "
                        "when it stops the trace or destroys its runtime");
    if (stream->progress->depth > 0)
        return refuse_truncated(stream);
    return yajl_complete_parse(stream->parser) == yajl_status_ok ? SKV_OK : refuse_syntax(stream);
}

skv_status json_stream(const char *path, const yajl_callbacks *callbacks,
                       struct json_progress *progress)
{
    struct stream stream = {.progress = progress, .line = 1};
    stream.file = strcmp(path, "-") == 0 ? gzdopen(STDIN_FILENO, "rb") : gzopen(path, "rb");
    if (!stream.file)
        return skv_fail(SKV_ERR_SYSTEM, "cannot open it: %s", strerror(errno));
    stream.parser = yajl_alloc(callbacks, NULL, progress);
    yajl_config(stream.parser, yajl_dont_validate_strings, 1);
    skv_status status = parse_file(&stream);
    yajl_free(stream.parser);
    gzclose(stream.file);
    return status;
}
