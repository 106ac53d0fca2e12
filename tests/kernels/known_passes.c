/* Passes with known answers. */
#include "tests/kernels/arrays.h"
#include "tests/kernels/checks.h"

#include <math.h>

static void check_descriptions(void)
{
    for (size_t i = 0; i < LENGTH(dtypes); i++)
        EXPECT(skv__sum_type(dtypes[i]) ==
               (skv_dtype_size(dtypes[i]) == 2 ? SKV_FLOAT32 : dtypes[i]));

    skv_optimizer sgd = skv_sgd(0.1);
    EXPECT(skv__state_arrays(&sgd) == 0);
    sgd.momentum = 0.9;
    EXPECT(skv__state_arrays(&sgd) == 1);

    skv_optimizer adam = skv_adam(0.1);
    skv_optimizer adagrad = skv_adagrad(0.1);
    EXPECT(skv__state_arrays(&adam) == 2);
    EXPECT(skv__state_arrays(&adagrad) == 1);

    skv_optimizer rmsprop = skv_rmsprop(0.1);
    EXPECT(skv__state_arrays(&rmsprop) == 1);
    rmsprop.momentum = 0.9;
    EXPECT(skv__state_arrays(&rmsprop) == 2);
    rmsprop.flags = SKV_OPTIMIZER_CENTERED;
    EXPECT(skv__state_arrays(&rmsprop) == 3);
}

static void check_copies_keep_bits(void)
{
    enum {
        COUNT = 2 * SKV__BLOCK_COUNT + 11
    };

    for (size_t i = 0; i < LENGTH(dtypes); i++) {
        for (size_t copy_count = 0; copy_count <= 2; copy_count++) {
            struct skv__source source = as_source(random_array(dtypes[i], COUNT));
            struct skv__target copies[] = {new_array(dtypes[i], COUNT),
                                           new_array(dtypes[i], COUNT)};
            struct skv__pass pass = {
                .count = COUNT,
                .sources = &source,
                .source_count = 1,
                .value = new_array(dtypes[i], COUNT),
                .copies = copies,
                .copy_count = copy_count,
            };
            skv__run_pass(&pass);
            EXPECT(has_same_bytes(source, pass.value.data, COUNT));
            for (size_t copy = 0; copy < copy_count; copy++)
                EXPECT(has_same_bytes(source, copies[copy].data, COUNT));
            free_arrays();
        }
    }
}

static void check_empty_arrays(void)
{
    struct skv__source source = {NULL, SKV_FLOAT32};
    skv_optimizer sgd = skv_sgd(1);
    struct skv__pass pass = {.sources = &source, .source_count = 1, .value = {NULL, SKV_FLOAT32}};

    skv__convert((struct skv__target){NULL, SKV_FLOAT16}, source, 0);
    skv__run_pass(&pass);
    pass.optimizer = &sgd;
    skv__run_pass(&pass);
}

/* Long enough for the vector loop and the remainder. */
enum {
    KNOWN_COUNT = SKV__COUNT_MULTIPLE + 1
};

static struct skv__target filled_array(skv_dtype dtype, double value)
{
    struct skv__target array = new_array(dtype, KNOWN_COUNT);
    for (size_t i = 0; i < KNOWN_COUNT; i++) {
        struct skv__target element = {(char *)array.data + i * skv_dtype_size(dtype), dtype};
        skv__convert(element, (struct skv__source){&value, SKV_FLOAT64}, 1);
    }
    return array;
}

static void expect_filled(const char *what, struct skv__target array, double value)
{
    for (size_t i = 0; i < KNOWN_COUNT; i++)
        expect_element(what, array, i, value);
}

static void check_known_sums(void)
{
    static const struct {
        const char *name;
        skv_dtype dtype;
        double terms[3];
        double sum;
    } cases[] = {
        {"left to right", SKV_FLOAT32, {0x1p24, 1, 1}, 0x1p24},
        {"left to right", SKV_FLOAT64, {1, 1, 0x1p53}, 0x1p53 + 2},
        {"from the first", SKV_FLOAT32, {-0.0, -0.0, -0.0}, -0.0},
        {"subnormals", SKV_FLOAT32, {0x1p-149, 0x1p-149, 0x1p-149}, 0x3p-149},
        {"in float32", SKV_FLOAT16, {2048, 1, 1}, 2050},
        {"in float32", SKV_BFLOAT16, {256, 1, 1}, 258},
        {"wrapping", SKV_INT32, {INT32_MAX, 1, 1}, INT32_MIN + 1},
        {"wrapping", SKV_INT64, {0x1p62, 0x1p62, 0}, -0x1p63},
    };

    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct skv__source sources[LENGTH(cases[i].terms)];
        for (size_t term = 0; term < LENGTH(sources); term++)
            sources[term] = as_source(filled_array(cases[i].dtype, cases[i].terms[term]));
        struct skv__pass pass = {
            .count = KNOWN_COUNT,
            .sources = sources,
            .source_count = LENGTH(sources),
            .value = new_array(cases[i].dtype, KNOWN_COUNT),
        };
        skv__run_pass(&pass);
        expect_filled(cases[i].name, pass.value, cases[i].sum);
        free_arrays();
    }
}

static void check_known_sgd(void)
{
    static const struct {
        const char *name;
        skv_dtype dtype;
        double learning_rate, gradient_scale, weight_decay, momentum;
        double gradient;
        double weights[3]; /* at first, and after each update */
    } cases[] = {
        {"every term", SKV_FLOAT32, 0.5, 0.25, 0.125, 0.5, 4, {8, 7, 5.5625}},
        {"every term", SKV_FLOAT64, 0.5, 0.25, 0.125, 0.5, 4, {8, 7, 5.5625}},
        {"every term", SKV_FLOAT16, 0.5, 0.25, 0.125, 0.5, 4, {8, 7, 5.5625}},
        {"every term", SKV_BFLOAT16, 0.5, 0.25, 0.125, 0.5, 4, {8, 7, 5.5625}},
        {"scale 0 is 1", SKV_FLOAT32, 0.5, 0, 0, 0, 2, {1, 0, -1}},
        {"no 0 * infinity", SKV_FLOAT32, 1, 1, 0, 0, 1, {INFINITY, INFINITY, INFINITY}},
        {"no FMA", SKV_FLOAT32, 1 + 0x1p-13, 1, 0, 0, 1 - 0x1p-13, {1, 0, -1}},
        {"no FMA", SKV_FLOAT64, 1 + 0x1p-30, 1, 0, 0, 1 - 0x1p-30, {1, 0, -1}},
    };

    for (size_t i = 0; i < LENGTH(cases); i++) {
        skv_optimizer sgd = skv_sgd(cases[i].learning_rate);
        sgd.gradient_scale = cases[i].gradient_scale;
        sgd.weight_decay = cases[i].weight_decay;
        sgd.momentum = cases[i].momentum;
        struct skv__source gradient = as_source(filled_array(cases[i].dtype, cases[i].gradient));
        struct skv__pass pass = {
            .count = KNOWN_COUNT,
            .sources = &gradient,
            .source_count = 1,
            .optimizer = &sgd,
            .state = {filled_array(skv__sum_type(cases[i].dtype), 0).data},
            .value = filled_array(cases[i].dtype, cases[i].weights[0]),
        };
        for (pass.step = 1; pass.step <= 2; pass.step++) {
            skv__run_pass(&pass);
            expect_filled(cases[i].name, pass.value, cases[i].weights[pass.step]);
        }
        free_arrays();
    }
}

static void check_known_conditioning(void)
{
    struct skv__source gradient = as_source(filled_array(SKV_FLOAT64, 8));
    skv_optimizer sgd = skv_sgd(0.125);
    sgd.gradient_scale = 0.5;
    sgd.weight_decay = 0.25;
    struct skv__pass pass = {KNOWN_COUNT,
                             &gradient,
                             1,
                             &sgd,
                             .value = filled_array(SKV_FLOAT64, 1),
                             .conditioning.limit = 2};
    skv__run_pass(&pass);
    expect_filled("scale, clip, and then decay", pass.value, 1 - 0.125 * 2.25);

    pass.optimizer = NULL;
    pass.conditioning = (struct skv__conditioning){.divisor = 4, .scale = 3, .limit = 7};
    skv__run_pass(&pass);
    expect_filled("clip last", pass.value, 6);
    free_arrays();
}

/* Its master weights are the weights of a float32 key, through zeros of both signs too. */
static void check_masters_of(skv_dtype dtype, double first, double gradient)
{
    struct skv__source source = as_source(filled_array(SKV_FLOAT32, gradient));
    skv_optimizer sgd = skv_sgd(1e-4);
    struct skv__pass wide = {KNOWN_COUNT, &source, 1, &sgd,
                             .value = filled_array(SKV_FLOAT32, first)};
    struct skv__pass narrow = wide;
    narrow.value = filled_array(dtype, first);
    narrow.remainder = filled_array(SKV_FLOAT32, 0).data;
    for (int step = 0; step < 100; step++) {
        skv__run_pass(&wide);
        skv__run_pass(&narrow);
        expect_converted(narrow.value, as_source(wide.value), KNOWN_COUNT);
    }
    for (size_t i = 0; i < KNOWN_COUNT; i++)
        EXPECT(model_read(dtype, narrow.value.data, i) + narrow.remainder[i] ==
               ((float *)wide.value.data)[i]);
    free_arrays();
}

static void check_masters(void)
{
    for (size_t half = 0; half < LENGTH(halves); half++) {
        check_masters_of(halves[half], 1, 1);
        check_masters_of(halves[half], 0x1p-24, 1e-5);
        check_masters_of(halves[half], -0.0, 0);
    }
}

const struct check known_pass_checks[] = {
    {"sum types and state arrays", check_descriptions},
    {"copies keep bits", check_copies_keep_bits},
    {"empty arrays", check_empty_arrays},
    {"known sums", check_known_sums},
    {"known SGD updates", check_known_sgd},
    {"known conditioning", check_known_conditioning},
    {"master weights", check_masters},
    {NULL, NULL},
};
