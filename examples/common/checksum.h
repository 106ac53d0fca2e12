/* A checksum that tells whether two runs, or two ranks, hold the same bits. */
#ifndef EXAMPLES_COMMON_CHECKSUM_H
#define EXAMPLES_COMMON_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>
#include <zlib.h>

/* Extends `checksum`, which starts at 0. */
static inline uint32_t checksum_add(uint32_t checksum, const void *data, size_t bytes)
{
    return (uint32_t)crc32_z(checksum, data, bytes);
}

#endif
