/* The sum of squares, in the order that settings.h describes. */
#include "ops/kernels/set.h"

#include <string.h>

enum {
    LEAF_COUNT = SKV__SQUARES_WIDTH * SKV__SQUARES_FAN_IN
};

static void sum_leaf(const struct skv__kernel_set *set, struct skv__source source, size_t count,
                     double *sums)
{
    const size_t element_size = skv_dtype_size(source.dtype);
    const size_t whole = count - count % SKV__SQUARES_WIDTH;
    const char *elements = source.data;
    union skv__block wide;

    for (size_t done = 0; done < whole; done += SKV__BLOCK_COUNT) {
        size_t part = whole - done < SKV__BLOCK_COUNT ? whole - done : SKV__BLOCK_COUNT;
        const void *block = elements + done * element_size;
        if (source.dtype == SKV_FLOAT32) {
            set->from_float32[SKV_FLOAT64](&wide, block, part);
            block = &wide;
        }
        set->add_squares(sums, block, part);
    }
    for (size_t i = whole; i < count; i++) {
        double element = source.dtype == SKV_FLOAT32 ? ((const float *)source.data)[i]
                                                     : ((const double *)source.data)[i];
        sums[i - whole] += element * element;
    }
}

/* Reduces the elements to one row. */
// NOLINTNEXTLINE(misc-no-recursion): one level for each factor of SKV__SQUARES_FAN_IN
static void sum_tree(const struct skv__kernel_set *set, struct skv__source source, size_t count,
                     double *sums)
{
    memset(sums, 0, SKV__SQUARES_WIDTH * sizeof *sums);
    if (count <= LEAF_COUNT) {
        sum_leaf(set, source, count, sums);
        return;
    }
    size_t branch = LEAF_COUNT;
    while (branch * SKV__SQUARES_FAN_IN < count)
        branch *= SKV__SQUARES_FAN_IN;
    for (size_t done = 0; done < count; done += branch) {
        double row[SKV__SQUARES_WIDTH];
        const char *first = (const char *)source.data + done * skv_dtype_size(source.dtype);
        sum_tree(set, (struct skv__source){first, source.dtype},
                 count - done < branch ? count - done : branch, row);
        set->add[SKV_FLOAT64](sums, sums, row, SKV__SQUARES_WIDTH);
    }
}

double skv__sum_of_squares(struct skv__source source, size_t count)
{
    double sums[SKV__SQUARES_WIDTH];
    sum_tree(skv__active_kernels(), source, count, sums);
    double total = 0;
    for (size_t i = 0; i < SKV__SQUARES_WIDTH; i++)
        total += sums[i];
    return total;
}
