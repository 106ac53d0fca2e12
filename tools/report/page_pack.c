#include "tools/report/page_pack.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* A multiple of 3, so that only the last block's base64 is padded. */
#define BLOCK (3 * 16384)

/* Twice the difference of two such integers is still exact in JavaScript. */
#define LARGEST_INTEGER 0x1p50

struct pack {
    FILE *stream;
    z_stream deflater;
    size_t plain_size;
    unsigned char plain[BLOCK];
    unsigned char deflated[BLOCK];
    char text[BLOCK / 3 * 4];
};

static void write_base64(struct pack *pack)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const size_t size = BLOCK - pack->deflater.avail_out;
    size_t length = 0;
    for (size_t i = 0; i < size; i += 3) {
        uint32_t bits = 0;
        for (size_t j = 0; j < 3; j++)
            bits = bits << 8 | (i + j < size ? pack->deflated[i + j] : 0);
        for (size_t j = 0; j < 4; j++)
            pack->text[length++] = i + j <= size ? digits[bits >> (18 - 6 * j) & 63] : '=';
    }
    fwrite(pack->text, 1, length, pack->stream);
    pack->deflater.next_out = pack->deflated;
    pack->deflater.avail_out = BLOCK;
}

/* deflate() allocates nothing, and stops only for want of input or of room. */
static void deflate_plain(struct pack *pack, int flush)
{
    pack->deflater.next_in = pack->plain;
    pack->deflater.avail_in = (uInt)pack->plain_size;
    while (deflate(&pack->deflater, flush) == Z_OK && pack->deflater.avail_out == 0)
        write_base64(pack);
    pack->plain_size = 0;
}

static void put_byte(struct pack *pack, unsigned char byte)
{
    if (pack->plain_size == BLOCK)
        deflate_plain(pack, Z_NO_FLUSH);
    pack->plain[pack->plain_size++] = byte;
}

static void put_text(struct pack *pack, const char *text)
{
    for (; text && *text; text++)
        put_byte(pack, (unsigned char)*text);
    put_byte(pack, 0);
}

static void put_integer(struct pack *pack, int64_t value)
{
    uint64_t bits = value < 0 ? 2 * (uint64_t)-value - 1 : 2 * (uint64_t)value;
    for (; bits >= 128; bits >>= 7)
        put_byte(pack, (unsigned char)(bits | 128));
    put_byte(pack, (unsigned char)bits);
}

static void put_real(struct pack *pack, const void *field)
{
    uint64_t bits;
    memcpy(&bits, field, sizeof bits);
    for (int shift = 0; shift < 64; shift += 8)
        put_byte(pack, (unsigned char)(bits >> shift));
}

static int64_t integer_of(const struct column *column, const void *field)
{
    if (column->size == sizeof(bool))
        return *(const bool *)field;
    if (column->size == sizeof(int32_t))
        return *(const int32_t *)field;
    const double value = column->encoding == ENCODE_TIME ? *(const double *)field * 1000
                                                         : (double)*(const int64_t *)field;
    return llrint(fmax(-LARGEST_INTEGER, fmin(value, LARGEST_INTEGER)));
}

static void put_column(struct pack *pack, const struct column *column, const char *rows,
                       size_t row_size, size_t count)
{
    int64_t base = 0;
    put_text(pack, column->name);
    put_integer(pack, column->encoding);
    for (size_t i = 0; i < count; i++) {
        const void *field = rows + i * row_size + column->offset;
        if (column->encoding == ENCODE_TEXT) {
            put_text(pack, *(char *const *)field);
        } else if (column->encoding == ENCODE_REAL) {
            put_real(pack, field);
        } else {
            const int64_t value = integer_of(column, field);
            put_integer(pack, value - base);
            base = column->encoding == ENCODE_INTEGER ? 0 : value;
        }
    }
}

struct pack *pack_begin(FILE *stream)
{
    struct pack *pack = calloc(1, sizeof *pack);
    if (!pack || deflateInit(&pack->deflater, Z_BEST_SPEED) != Z_OK) {
        free(pack);
        return NULL;
    }
    pack->stream = stream;
    pack->deflater.next_out = pack->deflated;
    pack->deflater.avail_out = BLOCK;
    return pack;
}

void pack_table(struct pack *pack, const char *name, const struct column *columns, const void *rows,
                size_t row_size, size_t count)
{
    int column_count = 0;
    while (columns[column_count].name)
        column_count++;
    put_text(pack, name);
    put_integer(pack, (int64_t)count);
    put_integer(pack, column_count);
    for (int i = 0; i < column_count; i++)
        put_column(pack, &columns[i], rows, row_size, count);
}

void pack_end(struct pack *pack)
{
    deflate_plain(pack, Z_FINISH);
    write_base64(pack);
    deflateEnd(&pack->deflater);
    free(pack);
}
