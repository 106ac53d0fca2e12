/* A file is two zero bytes, a type, a dimension count, big-endian 32-bit extents, and the data. */
#include "examples/dense/idx.h"

#include "examples/common/try.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum {
    TYPE_UNSIGNED_BYTE = 0x08,
    FIRST_CAPACITY = 1 << 20
};

struct source {
    gzFile file;
    const char *path;
};

/* Reads `wanted` bytes, or fewer where the file ends properly before that. */
static skv_status read_some(const struct source *source, uint8_t *buffer, size_t wanted,
                            size_t *got)
{
    *got = gzfread(buffer, 1, wanted, source->file);
    int code = Z_OK;
    const char *message = gzerror(source->file, &code); /* starts with the path */
    switch (code) {
    case Z_OK:
        return SKV_OK;
    case Z_BUF_ERROR:
        return skv_fail(SKV_ERR_INVALID, "%s: truncated: the gzip stream ends early", source->path);
    case Z_DATA_ERROR:
        return skv_fail(SKV_ERR_INVALID, "%s: the gzip stream is corrupt", message);
    default:
        return skv_fail(SKV_ERR_SYSTEM, "cannot read %s", message);
    }
}

static skv_status read_header_word(const struct source *source, uint8_t word[4])
{
    size_t got = 0;
    TRY(read_some(source, word, 4, &got));
    if (got < 4)
        return skv_fail(SKV_ERR_INVALID, "%s: %s", source->path,
                        gztell(source->file) == 0 ? "the file is empty"
                                                  : "too short for an IDX header");
    return SKV_OK;
}

static skv_status read_magic(const struct source *source, int ndim)
{
    uint8_t magic[4];
    TRY(read_header_word(source, magic));
    if (magic[0] == 0x1f && magic[1] == 0x8b)
        return skv_fail(SKV_ERR_INVALID, "%s: compressed twice; run gunzip on it", source->path);
    if (magic[0] != 0 || magic[1] != 0)
        return skv_fail(SKV_ERR_INVALID, "%s: not an IDX file: it starts with %02x %02x %02x %02x",
                        source->path, magic[0], magic[1], magic[2], magic[3]);
    if (magic[2] != TYPE_UNSIGNED_BYTE)
        return skv_fail(SKV_ERR_INVALID, "%s: its elements have type 0x%02x, not unsigned bytes",
                        source->path, magic[2]);
    if (magic[3] != ndim)
        return skv_fail(SKV_ERR_INVALID,
                        "%s: the array is %d-dimensional, not %d-dimensional; are images and "
                        "labels swapped?",
                        source->path, magic[3], ndim);
    return SKV_OK;
}

static skv_status read_shape(const struct source *source, int ndim, size_t *shape, size_t *bytes)
{
    *bytes = 1;
    for (int i = 0; i < ndim; i++) {
        uint8_t word[4];
        TRY(read_header_word(source, word));
        shape[i] = (size_t)word[0] << 24 | (size_t)word[1] << 16 | (size_t)word[2] << 8 | word[3];
        if (shape[i] != 0 && *bytes > SIZE_MAX / 4 / shape[i])
            return skv_fail(SKV_ERR_INVALID, "%s: the header gives an impossible size",
                            source->path);
        *bytes *= shape[i];
    }
    return SKV_OK;
}

/* The buffer grows with what arrives, so a wrong header cannot exhaust memory. Asking for one byte
 * too many finds surplus data, and makes zlib go on to check the CRC. */
static skv_status read_data(const struct source *source, size_t bytes, uint8_t **data)
{
    size_t filled = 0;
    size_t capacity = 0;
    while (filled == capacity && filled <= bytes) {
        capacity = capacity ? 2 * capacity : FIRST_CAPACITY;
        if (capacity >= bytes)
            capacity = bytes + 1;
        uint8_t *grown = realloc(*data, capacity);
        if (!grown)
            return skv_fail(SKV_ERR_NO_MEMORY, "%s: no memory for %zu bytes", source->path, bytes);
        *data = grown;
        size_t got = 0;
        TRY(read_some(source, grown + filled, capacity - filled, &got));
        filled += got;
    }
    if (filled < bytes)
        return skv_fail(SKV_ERR_INVALID, "%s: truncated: it has %zu of its %zu bytes of data",
                        source->path, filled, bytes);
    if (filled > bytes)
        return skv_fail(SKV_ERR_INVALID, "%s: corrupt: more data than the header's %zu bytes",
                        source->path, bytes);
    return SKV_OK;
}

static skv_status read_array(const struct source *source, int ndim, struct idx_array *array)
{
    size_t bytes = 0;
    TRY(read_magic(source, ndim));
    TRY(read_shape(source, ndim, array->shape, &bytes));
    return read_data(source, bytes, &array->data);
}

skv_status idx_read(const char *path, int ndim, struct idx_array *array)
{
    *array = (struct idx_array){0};
    const struct source source = {gzopen(path, "rb"), path};
    if (!source.file)
        return skv_fail(SKV_ERR_SYSTEM, "cannot open %s: %s", path, strerror(errno));
    skv_status status = read_array(&source, ndim, array);
    gzclose(source.file);
    return status;
}
