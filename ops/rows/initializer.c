#include "ops/rows/initializer.h"

#include "runtime/error.h"
#include "runtime/util.h"

#include <math.h>

/* Values are drawn a block at a time, whatever the length of the row. */
enum {
    LANES = 4,
    BLOCK = 4 * LANES
};

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t ints __attribute__((vector_size(LANES * sizeof(int32_t))));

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

/* For x in (0, 1]: x = m * 2^e with m near 1, and log m = 2 atanh((m - 1) / (m + 1)). */
static inline floats log_of(floats x)
{
    const int32_t sqrt_half = 0x3f3504f3;
    ints exponent = (((ints)x + (0x40000000 - sqrt_half)) >> 23) - 128;
    floats m = (floats)((ints)x - exponent * (1 << 23));
    floats s = (m - 1) / (m + 1);
    floats q = s * s;
    floats series = 1 + q * (1.F / 3 + q * (1.F / 5 + q * (1.F / 7)));
    return __builtin_convertvector(exponent, floats) * (float)M_LN2 + 2 * s * series;
}

static floats root_of(floats x)
{
#ifdef __SSE__
    return __builtin_ia32_sqrtps(x);
#else
    return (floats){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
#endif
}

/* These two are for x up to pi / 4 in size. */
static inline floats sine_of(floats x)
{
    floats q = x * x;
    return x * (1 - q * (1.F / 6 - q * (1.F / 120 - q * (1.F / 5040 - q * (1.F / 362880)))));
}

static inline floats cosine_of(floats x)
{
    floats q = x * x;
    return 1 - q * (1.F / 2 - q * (1.F / 24 - q * (1.F / 720 - q * (1.F / 40320))));
}

/* Box and Muller's method. The angle is drawn within a quarter turn; a swap and a sign choose the
 * quarter. Each stage does the whole block, so that the stages' long latencies overlap. */
static void draw_normal(uint64_t seed, float values[BLOCK])
{
    enum {
        VECTORS = BLOCK / LANES / 2
    };
    ints high[VECTORS];
    ints low[VECTORS];
    floats radius[VECTORS];
#pragma GCC unroll 2
    for (int i = 0; i < VECTORS; i++) {
        uint64_t first = seed + (uint64_t)(2 * LANES * i);
        uint64_t a = skv__mix(first), b = skv__mix(first + 1), c = skv__mix(first + 2),
                 d = skv__mix(first + 3);
        high[i] =
            (ints){(int32_t)(a >> 33), (int32_t)(b >> 33), (int32_t)(c >> 33), (int32_t)(d >> 33)};
        low[i] = (ints){(int32_t)a, (int32_t)b, (int32_t)c, (int32_t)d} & INT32_MAX;
    }
#pragma GCC unroll 2
    for (int i = 0; i < VECTORS; i++)
        radius[i] =
            root_of(-2 * log_of((__builtin_convertvector(high[i], floats) + 0.5F) * 0x1p-31F));
#pragma GCC unroll 2
    for (int i = 0; i < VECTORS; i++) {
        floats signed_radius = radius[i] * __builtin_convertvector(1 - (low[i] & 2), floats);
        floats angle =
            (__builtin_convertvector(low[i] >> 2, floats) * 0x1p-29F - 0.5F) * (float)M_PI_2;
        ints cosine = (ints)(signed_radius * cosine_of(angle));
        ints sine = (ints)(signed_radius * sine_of(angle));
        ints swap = (cosine ^ sine) & -(low[i] & 1);
        ints pair[] = {cosine ^ swap, sine ^ swap};
        memcpy(&values[2 * LANES * i], pair, sizeof pair);
    }
}

static void draw(const struct skv__initializer *initializer, uint64_t seed, double values[BLOCK])
{
    if (initializer->kind == SKV_INIT_NORMAL) {
        float standard[BLOCK];
        draw_normal(seed, standard);
        for (int i = 0; i < BLOCK; i++)
            values[i] = initializer->scale * standard[i];
        return;
    }
    for (int i = 0; i < BLOCK; i++) {
        int64_t bits = (int64_t)(skv__mix(seed + (uint64_t)i) >> 12);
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
        struct skv__target part = skv__elements_at(row.data, row.dtype, column);
        struct skv__target rounded =
            row.dtype == key_dtype ? part : (struct skv__target){room, key_dtype};
        draw(initializer, row_seed + (uint64_t)column, drawn);
        skv__convert(rounded, (struct skv__source){drawn, SKV_FLOAT64}, (size_t)count);
        if (row.dtype != key_dtype)
            skv__convert(part, skv__as_source(rounded), (size_t)count);
    }
}
