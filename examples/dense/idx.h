/* Reads arrays of bytes in the IDX format of MNIST, compressed with gzip or plain. */
#ifndef EXAMPLES_DENSE_IDX_H
#define EXAMPLES_DENSE_IDX_H

#include <starkv.h>

#define IDX_MAX_DIMS 3

struct idx_array {
    size_t shape[IDX_MAX_DIMS];
    uint8_t *data;
};

/* Reads a file that must have `ndim` dimensions. A failure's message names the file and the cause.
 * The caller frees `array->data`, whatever the result. */
skv_status idx_read(const char *path, int ndim, struct idx_array *array);

#endif
