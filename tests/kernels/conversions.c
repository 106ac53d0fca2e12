/* Conversions between element types. */
#include "tests/kernels/arrays.h"
#include "tests/kernels/checks.h"

#include <math.h>
#include <string.h>

enum {
    HALF_COUNT = 65536
};

static struct skv__target every_half(skv_dtype dtype)
{
    struct skv__target array = new_array(dtype, HALF_COUNT);
    for (size_t i = 0; i < HALF_COUNT; i++)
        set_bits(array, i, i);
    return array;
}

static void check_conversion(skv_dtype to, struct skv__source source, size_t count)
{
    struct skv__target target = new_array(to, count);
    skv__convert(target, source, count);
    expect_converted(target, source, count);
}

/* Literal bits, which anchor the model's idea of the formats too. */
static void check_known_halves(void)
{
    static const struct {
        double value;
        uint16_t bits[LENGTH(halves)];
    } cases[] = {
        {1, {0x3c00, 0x3f80}},
        {-0.0, {0x8000, 0x8000}},
        {0.1, {0x2e66, 0x3dcd}},
        {65519.99, {0x7bff, 0x4780}},
        {65520, {0x7c00, 0x4780}},
        {0x1p-25, {0x0000, 0x3300}},
        {0x1.0000000000001p-25, {0x0001, 0x3300}},
        {0x1.0100000000001p0, {0x3c04, 0x3f81}},
        {0x1p-133, {0x0000, 0x0001}},
        {-1e300, {0xfc00, 0xff80}},
    };

    for (size_t i = 0; i < LENGTH(cases); i++) {
        for (size_t half = 0; half < LENGTH(halves); half++) {
            uint16_t bits;
            struct skv__target target = {&bits, halves[half]};
            struct skv__source source = {&cases[i].value, SKV_FLOAT64};
            skv__convert(target, source, 1);
            EXPECT(bits == cases[i].bits[half]);
            expect_converted(target, source, 1);
        }
    }
}

static void check_every_half(void)
{
    for (size_t half = 0; half < LENGTH(halves); half++) {
        struct skv__source source = as_source(every_half(halves[half]));
        for (size_t to = 0; to < LENGTH(dtypes); to++)
            check_conversion(dtypes[to], source, HALF_COUNT);
        free_arrays();
    }
}

/* Each half value, the midpoint above it, and the midpoint's nearest neighbours in float32 and in
 * float64. Those in float64 go wrong if they are rounded to float32 on the way. */
static void check_ties_of(skv_dtype dtype)
{
    const size_t count = 4 * (size_t)(dtype == SKV_FLOAT16 ? 0x7c00 : 0x7f80);
    struct skv__target all = every_half(dtype);
    struct skv__target singles = new_array(SKV_FLOAT32, count);
    struct skv__target doubles = new_array(SKV_FLOAT64, count);

    for (size_t i = 0; i < count; i += 4) {
        double low = (double)model_read(dtype, all.data, i / 4);
        double high = (double)model_read(dtype, all.data, i / 4 + 1);
        if (isinf(high))
            high = dtype == SKV_FLOAT16 ? 0x1p16 : 0x1p128;
        double sign = random_below(2) ? 1 : -1;
        double tie = sign * (low + high) / 2;
        const float near_singles[] = {(float)(sign * low), (float)tie,
                                      nextafterf((float)tie, INFINITY),
                                      nextafterf((float)tie, -INFINITY)};
        const double near_doubles[] = {sign * low, tie, nextafter(tie, INFINITY),
                                       nextafter(tie, -INFINITY)};
        memcpy((float *)singles.data + i, near_singles, sizeof near_singles);
        memcpy((double *)doubles.data + i, near_doubles, sizeof near_doubles);
    }
    check_conversion(dtype, as_source(singles), count);
    check_conversion(dtype, as_source(doubles), count);
    free_arrays();
}

static void check_ties(void)
{
    for (size_t half = 0; half < LENGTH(halves); half++)
        check_ties_of(halves[half]);
}

/* +-(2^high + 2^low) and its neighbours: a tie of every format at every size, and the limits. */
static void check_integer_ties(void)
{
    enum {
        COUNT = 64 * 64 * 6
    };
    struct skv__target sources[] = {new_array(SKV_INT32, COUNT), new_array(SKV_INT64, COUNT)};

    for (size_t from = 0; from < LENGTH(sources); from++) {
        for (size_t i = 0; i < COUNT; i++) {
            size_t high = i / 6 / 64;
            size_t low = i / 6 % 64;
            uint64_t bits = ((uint64_t)1 << high) + ((uint64_t)1 << low) + i % 3 - 1;
            set_bits(sources[from], i, i % 2 ? bits : 0 - bits);
        }
        for (size_t to = 0; to < LENGTH(dtypes); to++)
            check_conversion(dtypes[to], as_source(sources[from]), COUNT);
    }
    free_arrays();
}

static void check_saturation(void)
{
    static const double values[] = {NAN,           INFINITY, -INFINITY,     0.99,
                                    -0.99,         2.5,      -2.5,          0x1p31 - 0.5,
                                    0x1p31,        -0x1p31,  -0x1p31 - 0.5, -0x1p31 - 1,
                                    0x1p63 - 1024, 0x1p63,   -0x1p63,       -0x1p63 - 2048};
    struct skv__source source = {values, SKV_FLOAT64};

    check_conversion(SKV_INT32, source, LENGTH(values));
    check_conversion(SKV_INT64, source, LENGTH(values));
    free_arrays();
}

static void check_random_conversion(skv_dtype to, skv_dtype from, size_t count)
{
    struct skv__source source = as_source(random_array(from, count));

    check_conversion(to, source, count);
    if (skv_dtype_size(to) == skv_dtype_size(from)) {
        struct skv__target in_place = {clone_array(source, count).data, to};
        skv__convert(in_place, (struct skv__source){in_place.data, from}, count);
        expect_converted(in_place, source, count);
    }
    free_arrays();
}

static void check_random_conversions(void)
{
    for (size_t to = 0; to < LENGTH(dtypes); to++) {
        for (size_t from = 0; from < LENGTH(dtypes); from++) {
            for (int round = 0; round < 20; round++)
                check_random_conversion(dtypes[to], dtypes[from], random_count());
        }
    }
}

const struct check conversion_checks[] = {
    {"known half values", check_known_halves},
    {"every half value", check_every_half},
    {"ties between half values", check_ties},
    {"integers round once", check_integer_ties},
    {"saturation", check_saturation},
    {"random conversions", check_random_conversions},
    {NULL, NULL},
};
