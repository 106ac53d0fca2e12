#include "examples/dense/fashion_mnist.h"

#include "examples/common/checksum.h"
#include "examples/common/try.h"
#include "examples/dense/idx.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Finds DIRECTORY/PART-KIND-ubyte, with ".gz" or else without. */
static skv_status find_file(const char *directory, const char *part, const char *kind,
                            char path[PATH_MAX])
{
    int length = snprintf(path, PATH_MAX, "%s/%s-%s-ubyte.gz", directory, part, kind);
    if (length < 0 || length >= PATH_MAX)
        return skv_fail(SKV_ERR_INVALID, "the data directory's name is too long");
    if (access(path, F_OK) == 0)
        return SKV_OK;
    path[(size_t)length - strlen(".gz")] = '\0';
    if (access(path, F_OK) == 0)
        return SKV_OK;
    return skv_fail(SKV_ERR_NOT_FOUND,
                    "%s[.gz]: %s; install Debian's dataset-fashion-mnist, or name the directory "
                    "of its four files with --data",
                    path, strerror(errno));
}

static skv_status load_pixels(const char *path, struct images *images)
{
    struct idx_array array;
    skv_status status = idx_read(path, 3, &array);
    images->pixels = array.data;
    images->count = array.shape[0];
    TRY(status);
    if (array.shape[1] != IMAGE_SIDE || array.shape[2] != IMAGE_SIDE)
        return skv_fail(SKV_ERR_INVALID, "%s: the images are %zux%zu, not %dx%d", path,
                        array.shape[1], array.shape[2], IMAGE_SIDE, IMAGE_SIDE);
    if (images->count == 0)
        return skv_fail(SKV_ERR_INVALID, "%s: it holds no images", path);
    return SKV_OK;
}

static skv_status load_labels(const char *path, const char *pixels_path, struct images *images)
{
    struct idx_array array;
    skv_status status = idx_read(path, 1, &array);
    images->labels = array.data;
    TRY(status);
    if (array.shape[0] != images->count)
        return skv_fail(SKV_ERR_INVALID, "%s: %zu labels for the %zu images of %s", path,
                        array.shape[0], images->count, pixels_path);
    for (size_t i = 0; i < images->count; i++)
        if (images->labels[i] >= CLASSES)
            return skv_fail(SKV_ERR_INVALID, "%s: label %zu of %zu is %d, not a class from 0 to %d",
                            path, i + 1, images->count, images->labels[i], CLASSES - 1);
    return SKV_OK;
}

skv_status images_load(const char *directory, const char *part, struct images *images)
{
    char pixels_path[PATH_MAX];
    char labels_path[PATH_MAX];
    *images = (struct images){0};
    TRY(find_file(directory, part, "images-idx3", pixels_path));
    TRY(find_file(directory, part, "labels-idx1", labels_path));
    TRY(load_pixels(pixels_path, images));
    return load_labels(labels_path, pixels_path, images);
}

void images_free(struct images *images)
{
    free(images->pixels);
    free(images->labels);
}

uint32_t images_checksum(uint32_t checksum, const struct images *images)
{
    checksum = checksum_add(checksum, images->pixels, images->count * IMAGE_PIXELS);
    return checksum_add(checksum, images->labels, images->count);
}
