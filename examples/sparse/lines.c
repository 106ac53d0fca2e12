/* This calls inflate() itself because gzread() takes a damaged later member for the file's end. */
#include "examples/sparse/lines.h"

#include "examples/common/try.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#define GZIP_MAGIC "\x1f\x8b"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    CHUNK_BYTES = 1 << 16,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS
};

struct lines {
    FILE *file;
    bool compressed;
    bool inside_member; /* a gzip file is one member or several */
    bool unreadable;
    bool after_cr;
    z_stream stream;
    const char *next; /* the text not yet taken */
    const char *end;
    char raw[CHUNK_BYTES];
    char inflated[CHUNK_BYTES];
    char line[MAX_LINE_BYTES + 1]; /* pages that no line reaches cost no memory */
};

static bool text_starts_with(const struct lines *lines, const char *magic)
{
    const size_t length = strlen(magic);
    return (size_t)(lines->end - lines->next) >= length && memcmp(lines->next, magic, length) == 0;
}

static skv_status read_raw(struct lines *lines, size_t *bytes)
{
    *bytes = fread(lines->raw, 1, CHUNK_BYTES, lines->file);
    if (ferror(lines->file))
        return skv_fail(SKV_ERR_SYSTEM, "cannot read: %s", strerror(errno));
    return SKV_OK;
}

static skv_status inflate_some(struct lines *lines)
{
    z_stream *stream = &lines->stream;
    /* Tapes and tar pad a file with zeros. */
    if (!lines->inside_member && *stream->next_in == 0) {
        stream->next_in++;
        stream->avail_in--;
        return SKV_OK;
    }
    const int code = inflate(stream, Z_NO_FLUSH);
    lines->inside_member = code != Z_STREAM_END;
    if (code == Z_STREAM_END)
        inflateReset(stream);
    else if (code == Z_MEM_ERROR)
        return skv_fail(SKV_ERR_NO_MEMORY, "no memory to decompress the file");
    else if (code == Z_BUF_ERROR)
        return skv_fail(SKV_ERR_INVALID, "truncated: the gzip stream ends early");
    else if (code != Z_OK)
        return skv_fail(SKV_ERR_INVALID, "the gzip stream is corrupt: %s",
                        stream->msg ? stream->msg : zError(code));
    return SKV_OK;
}

static skv_status read_inflated(struct lines *lines, size_t *bytes)
{
    z_stream *stream = &lines->stream;
    stream->next_out = (Bytef *)lines->inflated;
    stream->avail_out = CHUNK_BYTES;
    while (stream->avail_out == CHUNK_BYTES) {
        if (stream->avail_in == 0) {
            size_t raw_bytes = 0;
            TRY(read_raw(lines, &raw_bytes));
            if (raw_bytes == 0 && !lines->inside_member)
                break;
            stream->next_in = (Bytef *)lines->raw;
            stream->avail_in = (uInt)raw_bytes;
        }
        TRY(inflate_some(lines));
    }
    *bytes = CHUNK_BYTES - stream->avail_out;
    return SKV_OK;
}

/* Leaves no text at the end of the file. */
static skv_status refill(struct lines *lines)
{
    size_t bytes = 0;
    const skv_status status =
        lines->compressed ? read_inflated(lines, &bytes) : read_raw(lines, &bytes);
    lines->unreadable = status != SKV_OK;
    lines->next = lines->compressed ? lines->inflated : lines->raw;
    lines->end = lines->next + bytes;
    return status;
}

static skv_status start_inflating(struct lines *lines)
{
    lines->stream.next_in = (Bytef *)lines->raw;
    lines->stream.avail_in = (uInt)(lines->end - lines->next);
    if (inflateInit2(&lines->stream, GZIP_WINDOW_BITS) != Z_OK)
        return skv_fail(SKV_ERR_NO_MEMORY, "no memory to decompress the file");
    lines->compressed = true;
    return refill(lines);
}

static skv_status refuse_other_formats(const struct lines *lines)
{
    static const struct {
        const char *magic;
        const char *cause;
    } formats[] = {
        {"\xff\xfe", "the text is UTF-16 or UTF-32; save it as UTF-8"},
        {"\xfe\xff", "the text is UTF-16; save it as UTF-8"},
        {GZIP_MAGIC, "compressed twice; run gunzip on it"},
        {"BZh", "compressed with bzip2, not gzip; run bunzip2 on it"},
        {"\3757zXZ", "compressed with xz, not gzip; run unxz on it"},
        {"\x28\xb5\x2f\xfd", "compressed with zstd, not gzip; run unzstd on it"},
        {"PK\3\4", "a zip archive, not text; unpack it"},
    };
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (text_starts_with(lines, formats[i].magic))
            return skv_fail(SKV_ERR_INVALID, "%s", formats[i].cause);
    return SKV_OK;
}

skv_status lines_open(const char *path, bool shared, struct lines **lines)
{
    *lines = NULL;
    struct stat about;
    if (stat(path, &about) != 0)
        return skv_fail(SKV_ERR_SYSTEM, "cannot open: %s", strerror(errno));
    if (S_ISDIR(about.st_mode))
        return skv_fail(SKV_ERR_INVALID, "a directory, not a file");
    if (shared && !S_ISREG(about.st_mode))
        return skv_fail(SKV_ERR_INVALID, "not a regular file, so several ranks cannot read it");

    struct lines *opened = calloc(1, sizeof *opened);
    if (!opened)
        return skv_fail(SKV_ERR_NO_MEMORY, "no memory to read the file");
    *lines = opened;
    opened->file = fopen(path, "rb");
    if (!opened->file)
        return skv_fail(SKV_ERR_SYSTEM, "cannot open: %s", strerror(errno));
    TRY(refill(opened));
    if (text_starts_with(opened, GZIP_MAGIC))
        TRY(start_inflating(opened));
    return refuse_other_formats(opened);
}

skv_status lines_next(struct lines *lines, char **line)
{
    *line = NULL;
    size_t length = 0;
    for (;;) {
        if (lines->next == lines->end)
            TRY(refill(lines));
        if (lines->next == lines->end) {
            if (length == 0)
                return SKV_OK;
            break;
        }
        const char byte = *lines->next++;
        const bool completes_crlf = lines->after_cr && byte == '\n';
        lines->after_cr = byte == '\r';
        if (completes_crlf)
            continue;
        if (byte == '\n' || byte == '\r')
            break;
        if (byte == '\0')
            return skv_fail(SKV_ERR_INVALID, "a NUL byte: the file is binary or UTF-16, not UTF-8");
        if (length == MAX_LINE_BYTES)
            return skv_fail(SKV_ERR_INVALID, "the line is longer than the limit of %d MiB",
                            MAX_LINE_BYTES >> 20);
        lines->line[length++] = byte;
    }
    lines->line[length] = '\0';
    *line = lines->line;
    /* On any line, since files get concatenated. */
    while (strncmp(*line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        *line += strlen(BYTE_ORDER_MARK);
    return SKV_OK;
}

skv_status lines_explain_failure(struct lines *lines, skv_status status)
{
    if (!lines->compressed || lines->unreadable)
        return status;
    do {
        TRY(refill(lines));
    } while (lines->next != lines->end);
    return status;
}

void lines_close(struct lines *lines)
{
    if (!lines)
        return;
    if (lines->compressed)
        inflateEnd(&lines->stream);
    if (lines->file)
        fclose(lines->file);
    free(lines);
}
