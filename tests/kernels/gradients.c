/* Codes, and the sum of squares. */
#include "tests/kernels/arrays.h"
#include "tests/kernels/checks.h"

#include <math.h>
#include <string.h>

/* Each example twice over, to fill a vector, and then once more for the rest. */
static void check_known_codes(void)
{
    enum {
        COUNT = 12
    };
    static const struct {
        struct skv__coding coding;
        float before[4], gradient[4], decoded[4], after[4];
        uint8_t codes[8];
    } cases[] = {
        {{2, 0.5F},
         {0},
         {0.25F, -0.75F, 2, 0.5F},
         {0, -0.5F, 0.5F, 0.5F},
         {0.25F, -0.25F, 1.5F, 0},
         {0x2f, 0x2f, 0x2f}},
        {{2, 0.5F},
         {0.25F, -0.25F, 1.5F, 0},
         {0.25F, -0.75F, 2, 0.5F},
         {0.5F, -0.5F, 0.5F, 0.5F},
         {0, -0.5F, 3, 0},
         {0xef, 0xef, 0xef}},
        {{1, 0}, {0}, {0.25F, 0, -3, 2}, {1, -1, -1, 1}, {-0.75F, 1, -2, 1}, {0x99, 0x90}},
    };

    for (size_t i = 0; i < LENGTH(cases); i++) {
        float gradient[COUNT], residual[COUNT], decoded[COUNT];
        uint32_t codes[2] = {UINT32_MAX, UINT32_MAX};
        for (size_t at = 0; at < COUNT; at++) {
            gradient[at] = cases[i].gradient[at % 4];
            residual[at] = cases[i].before[at % 4];
        }
        EXPECT(skv__code_bytes(cases[i].coding.bits, COUNT) == sizeof codes);
        skv__encode(cases[i].coding, gradient, residual, codes, COUNT);
        skv__decode(cases[i].coding, codes, decoded, COUNT);
        EXPECT(memcmp(codes, cases[i].codes, sizeof codes) == 0);
        for (size_t at = 0; at < COUNT; at++)
            EXPECT(decoded[at] == cases[i].decoded[at % 4] &&
                   residual[at] == cases[i].after[at % 4]);
    }
}

static void check_unused_code(void)
{
    const uint32_t codes[] = {0x55555555, 0};
    struct skv__target values = random_array(SKV_FLOAT32, 11);
    skv__decode((struct skv__coding){2, 0.5F}, codes, values.data, 11);
    for (size_t i = 0; i < 11; i++)
        expect_element("01", values, i, 0);
    free_arrays();
}

static float sent_for(struct skv__coding coding, float total)
{
    if (coding.bits == 1)
        return total > coding.threshold ? 1 : -1;
    return fabsf(total) >= coding.threshold ? copysignf(coding.threshold, total) : 0;
}

static void set_bit(uint8_t *bytes, size_t bit, bool value)
{
    bytes[bit / 8] |= (uint8_t)(value << (7 - bit % 8));
}

static void check_coding(struct skv__coding coding, const float *gradient,
                         struct skv__target residual, size_t count)
{
    const size_t words = skv__code_bytes(coding.bits, count) / sizeof(uint32_t);
    const float *before = clone_array(as_source(residual), count).data;
    struct skv__target codes = new_array(SKV_INT32, words);
    struct skv__target decoded = new_array(SKV_FLOAT32, count);
    skv__encode(coding, gradient, residual.data, codes.data, count);
    skv__decode(coding, codes.data, decoded.data, count);

    uint32_t *expected = memset(new_array(SKV_INT32, words).data, 0, words * sizeof *expected);
    for (size_t i = 0; i < count; i++)
        expected[words - 1] |= !isfinite(before[i] + gradient[i]);
    for (size_t i = 0; i < count; i++) {
        float total = before[i] + gradient[i];
        float sent = isfinite(total) ? sent_for(coding, total) : 0;
        expect_element("residual", residual, i, isfinite(total) ? total - sent : before[i]);
        expect_element("decoded", decoded, i, expected[words - 1] ? NAN : sent);
        if (coding.bits == 2)
            set_bit((uint8_t *)expected, 2 * i, sent != 0);
        set_bit((uint8_t *)expected, (i + 1) * (size_t)coding.bits - 1, sent > 0);
    }
    EXPECT(has_same_bytes(as_source(codes), expected, words));
}

static struct skv__target finite_array(size_t count)
{
    struct skv__target array = random_array(SKV_FLOAT32, count);
    float *elements = array.data;
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(elements[i]) < 0x1p100F) || random_below(4) == 0)
            elements[i] = (float)random_below(9) / 4 - 1;
    return array;
}

static void check_random_codes(void)
{
    static const struct skv__coding codings[] = {{2, 0.5F}, {2, 0x1p-149F}, {2, 0.1F},
                                                 {1, 0},    {1, 0.5F},      {1, -0.25F}};
    static const float spoilers[] = {NAN, INFINITY, -INFINITY, 0x1p127F};

    for (int round = 0; round < 300; round++) {
        size_t count = random_count();
        float *gradient = finite_array(count).data;
        struct skv__target residual = finite_array(count);
        if (count > 0 && round % 3 == 0) {
            size_t at = random_below(count);
            gradient[at] = spoilers[random_below(LENGTH(spoilers))];
            ((float *)residual.data)[at] = 0x1p127F;
        }
        check_coding(codings[random_below(LENGTH(codings))], gradient, residual, count);
        free_arrays();
    }
}

/* Level by level, as a device does it. */
static double squares_in_order(struct skv__source source, size_t count)
{
    double *terms = new_array(SKV_FLOAT64, count).data;
    for (size_t i = 0; i < count; i++) {
        double element = (double)model_read(source.dtype, source.data, i);
        terms[i] = element * element;
    }
    const size_t width = SKV__SQUARES_WIDTH;
    const size_t run = width * SKV__SQUARES_FAN_IN;
    while (count > width) {
        size_t sum_count = (count + run - 1) / run * width;
        double *sums = memset(new_array(SKV_FLOAT64, sum_count).data, 0, sum_count * sizeof *sums);
        for (size_t i = 0; i < count; i++)
            sums[i / run * width + i % width] += terms[i];
        terms = sums;
        count = sum_count;
    }
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += terms[i];
    return total;
}

static void check_squares_of(skv_dtype dtype, size_t count)
{
    double *numbers = new_array(SKV_FLOAT64, count).data;
    for (size_t i = 0; i < count; i++)
        numbers[i] = (double)(int64_t)random_bits() / 0x1p60;
    struct skv__target array = new_array(dtype, count);
    skv__convert(array, (struct skv__source){numbers, SKV_FLOAT64}, count);
    EXPECT(skv__sum_of_squares(as_source(array), count) ==
           squares_in_order(as_source(array), count));
    free_arrays();
}

static void check_order_of_squares(void)
{
    static const size_t counts[] = {0, 1, 31, 32, 33, 544, 2047, 2048, 2049, 7000, 131072, 133123};
    for (size_t i = 0; i < LENGTH(counts); i++) {
        check_squares_of(SKV_FLOAT32, counts[i]);
        check_squares_of(SKV_FLOAT64, counts[i]);
    }
}

/* In a whole row, and in the rest. */
static void check_known_squares(void)
{
    float elements[SKV__SQUARES_WIDTH + 1] = {0};
    struct skv__source source = {elements, SKV_FLOAT32};
    for (size_t at = 0; at < LENGTH(elements); at += SKV__SQUARES_WIDTH) {
        elements[1] = 0x3p100F;
        elements[at] = -0x4p100F;
        EXPECT(skv__sum_of_squares(source, LENGTH(elements)) == 25 * 0x1p200);
        elements[at] = -INFINITY;
        EXPECT(skv__sum_of_squares(source, LENGTH(elements)) == INFINITY);
        elements[at] = NAN;
        EXPECT(isnan(skv__sum_of_squares(source, LENGTH(elements))));
        elements[at] = 0;
    }
}

const struct check gradient_checks[] = {
    {"known codes", check_known_codes},
    {"the code 01 is 0", check_unused_code},
    {"random codes", check_random_codes},
    {"known sums of squares", check_known_squares},
    {"the order of a sum of squares", check_order_of_squares},
    {NULL, NULL},
};
