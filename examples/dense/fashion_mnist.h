/* Fashion-MNIST, or any data set in the same four files, such as MNIST. */
#ifndef EXAMPLES_DENSE_FASHION_MNIST_H
#define EXAMPLES_DENSE_FASHION_MNIST_H

#include <starkv.h>

enum {
    IMAGE_SIDE = 28,
    IMAGE_PIXELS = IMAGE_SIDE * IMAGE_SIDE,
    CLASSES = 10
};

struct images {
    size_t count;
    uint8_t *pixels; /* (count, IMAGE_PIXELS) */
    uint8_t *labels; /* (count), each below CLASSES */
};

/* `part` is "train" or "t10k". Call images_free() whatever the result. */
skv_status images_load(const char *directory, const char *part, struct images *images);
void images_free(struct images *images);

/* Extends a checksum with the pixels and the labels. */
uint32_t images_checksum(uint32_t checksum, const struct images *images);

#endif
