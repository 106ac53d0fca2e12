#include "ops/rows/initializer.h"

#include "runtime/error.h"
#include "runtime/util.h"

#include <math.h>

enum {
    BLOCK = 64 /* even, since normal values come in pairs */
};

skv_status skv__initializer_read(const char *call, const skv_key_options *options,
                                 const struct skv__shape *shape, struct skv__initializer *result)
{
    *result = (struct skv__initializer){0};
    if (options->initializer == SKV_INIT_ZEROS)
        return SKV_OK;
    if ((unsigned)options->initializer > SKV_INIT_NORMAL)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %d is not an initializer", call,
                         (int)options->initializer);
    if (!shape->is_sparse || skv__is_integer(shape->dtype))
        return SKV__FAIL(SKV_ERR_INVALID,
                         "%s: an initializer needs a row-sparse value of a floating type, not %s",
                         call, skv__shape_text(shape).text);
    if (!isfinite(options->scale) || options->scale <= 0)
        return SKV__FAIL(SKV_ERR_INVALID,
                         "%s: the initializer's scale is %g; it must be finite and above 0", call,
                         options->scale);
    *result = (struct skv__initializer){options->initializer, options->seed, options->scale};
    return SKV_OK;
}

/* Strictly between 0 and 1. Users' results depend on these values: they may never change. */
static double uniform(uint64_t row_seed, int64_t column)
{
    return ((double)(skv__mix(row_seed + (uint64_t)column) >> 12) + 0.5) * 0x1p-52;
}

static void draw(const struct skv__initializer *initializer, uint64_t row_seed, int64_t column,
                 double pair[2])
{
    double first = uniform(row_seed, column);
    double second = uniform(row_seed, column + 1);
    if (initializer->kind == SKV_INIT_UNIFORM) {
        pair[0] = initializer->scale * (2 * first - 1);
        pair[1] = initializer->scale * (2 * second - 1);
    } else {
        double radius = initializer->scale * sqrt(-2 * log(first)); /* Box and Muller */
        pair[0] = radius * cos(2 * M_PI * second);
        pair[1] = radius * sin(2 * M_PI * second);
    }
}

void skv__initial_row(const struct skv__initializer *initializer, skv_dtype key_dtype, int64_t id,
                      int64_t length, struct skv__target row)
{
    if (initializer->kind == SKV_INIT_ZEROS) {
        if (length > 0)
            memset(row.data, 0, (size_t)length * skv_dtype_size(row.dtype));
        return;
    }
    uint64_t row_seed = skv__mix(skv__mix(initializer->seed) ^ (uint64_t)id);
    for (int64_t column = 0; column < length; column += BLOCK) {
        int64_t count = SKV__MIN(BLOCK, length - column);
        double drawn[BLOCK];
        double room[BLOCK];
        struct skv__target rounded = {room, key_dtype};
        for (int64_t i = 0; i < count; i += 2)
            draw(initializer, row_seed, column + i, &drawn[i]);
        skv__convert(rounded, (struct skv__source){drawn, SKV_FLOAT64}, (size_t)count);
        skv__convert(skv__elements_at(row.data, row.dtype, column), skv__as_source(rounded),
                     (size_t)count);
    }
}
