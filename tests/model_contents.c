/* The caller's own computations, as model.h declares them. */
#include "model.h"
#include "random.h"

#include <math.h>

static double random_real(struct random *random)
{
    static const int exponents[] = {0, 0, 0, 0, 0, 0, 1, 2, 3, -1, -2, -3, -7, -16, -22, 9, 14};
    if (one_in(random, 12))
        return one_in(random, 2) ? 0.0 : -0.0;
    double unit = (double)(int64_t)random_bits(random) * 0x1p-63;
    return ldexp(unit, RANDOM_ITEM(random, exponents));
}

static void fill_randomly(struct array array, uint64_t seed)
{
    struct random random = {seed};
    for (size_t i = 0; i < array.count; i++) {
        if (is_integer_type(array.dtype)) {
            int64_t divisor = (int64_t)1 << random_below(&random, 8) * 8;
            set_integer(array, i, (int64_t)random_bits(&random) / divisor);
        } else {
            set_real(array, i, random_real(&random));
        }
    }
}

/* Draws from a range of random width, so that some lists repeat ids a lot. */
static void fill_with_ids(struct array ids, int height, struct random *random)
{
    if (ids.count == 0)
        return;
    int width = 1 + random_below(random, height);
    int first = random_below(random, height);
    for (size_t i = 0; i < ids.count; i++)
        set_integer(ids, i, (first + random_below(random, width)) % height);
}

struct rows random_contents(const struct layout *layout, uint64_t seed)
{
    struct random random = {seed};
    int height = (int)layout->shape[0];
    int most = one_in(&random, 3) && height > 2 ? 3 : 2 * height;
    struct rows rows = new_rows(layout, (size_t)random_below(&random, most + 1));
    if (layout->holds_ids)
        fill_with_ids(rows.elements, height, &random);
    else
        fill_randomly(rows.elements, random_bits(&random));
    if (layout->sparse)
        fill_with_ids((struct array){rows.ids, SKV_INT64, rows.count}, height, &random);
    return rows;
}

struct rows initial_contents(const struct program *program, int rank, int tensor)
{
    uint64_t seed = (program->seed * MAX_RANKS + (uint64_t)rank) * TENSORS + (uint64_t)tensor;
    return random_contents(&program->tensors[tensor], seed);
}

void mix_arrays(struct array target, struct array source)
{
    for (size_t i = 0; i < target.count; i++) {
        if (is_integer_type(target.dtype))
            set_integer(target, i, get_integer(target, i) / 2 - get_integer(source, i) / 4);
        else
            set_real(target, i, get_real(target, i) / 2 - get_real(source, i) / 4);
    }
}

void apply_updater(struct array value, struct array gradient, int64_t offset, int factor)
{
    for (size_t i = 0; i < value.count; i++) {
        int64_t bias = (offset + (int64_t)i) % 7 * factor;
        if (is_integer_type(value.dtype))
            set_integer(value, i, get_integer(value, i) / 2 + bias);
        else
            set_real(value, i, get_real(value, i) / 2 + (double)bias / 8);
    }
    add_array(value, gradient);
}
