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

/* Users' results depend on the values below, which may never change. They use no function of libm
 * but sqrt, because the others' last bits differ between machines, and cost several times as much.
 */

/* For x in (0, 1), to 1e-11: x = m * 2^e with m near 1, and log m = 2 atanh((m - 1) / (m + 1)). */
static double log_of(double x)
{
    const uint64_t sqrt_half = 0x3fe6a09e667f3bcd;
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    int64_t exponent = (int64_t)((bits + (1ull << 62) - sqrt_half) >> 52) - 1024;
    bits -= (uint64_t)exponent << 52;
    memcpy(&x, &bits, sizeof x);
    double s = (x - 1) / (x + 1);
    double q = s * s;
    double series = 1 + q * (1. / 3 + q * (1. / 5 + q * (1. / 7 + q * (1. / 9 + q * (1. / 11)))));
    return (double)exponent * M_LN2 + 2 * s * series;
}

/* For x up to pi / 4 in size, to 1e-11. */
static double sine_of(double x)
{
    double q = x * x;
    double tail = 1. / 5040 - q * (1. / 362880 - q * (1. / 39916800));
    return x * (1 - q * (1. / 6 - q * (1. / 120 - q * tail)));
}

static double cosine_of(double x)
{
    double q = x * x;
    double tail = 1. / 720 - q * (1. / 40320 - q * (1. / 3628800 - q * (1. / 479001600)));
    return 1 - q * (1. / 2 - q * (1. / 24 - q * tail));
}

/* Box and Muller's method. The angle is drawn within a quarter turn; two bits choose the quarter.
 */
static void draw_normal_pair(uint64_t bits, double scale, double pair[2])
{
    double radius = scale * sqrt(-2 * log_of(((double)(int64_t)(bits >> 30) + 0.5) * 0x1p-34));
    double angle = (((double)(int32_t)(bits >> 2 & 0xfffffff) + 0.5) * 0x1p-28 - 0.5) * M_PI_2;
    radius *= 1 - (double)(int32_t)(bits & 2);
    pair[bits & 1] = radius * cosine_of(angle);
    pair[~bits & 1] = radius * sine_of(angle);
}

static void draw(const struct skv__initializer *initializer, uint64_t first_seed, int64_t count,
                 double *values)
{
    if (initializer->kind == SKV_INIT_NORMAL) {
        for (int64_t i = 0; i < count; i += 2)
            draw_normal_pair(skv__mix(first_seed + (uint64_t)i), initializer->scale, &values[i]);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t bits = (int64_t)(skv__mix(first_seed + (uint64_t)i) >> 12);
        values[i] = initializer->scale * (2 * (((double)bits + 0.5) * 0x1p-52) - 1);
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
        draw(initializer, row_seed + (uint64_t)column, count, drawn);
        skv__convert(rounded, (struct skv__source){drawn, SKV_FLOAT64}, (size_t)count);
        skv__convert(skv__elements_at(row.data, row.dtype, column), skv__as_source(rounded),
                     (size_t)count);
    }
}
