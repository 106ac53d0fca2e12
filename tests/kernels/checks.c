/* Every set, the reference included, is held to the same model on the same inputs. Equal values
 * with equal signs are equal bits, so the sets agree bit for bit, NaN payloads aside. */
#include "tests/kernels/checks.h"

#include "ops/kernels/set.h"
#include "tests/kernels/model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define EXPECT(condition) expect(condition, #condition, __LINE__)

enum {
    MAX_REPORTS = 10,
    MAX_SOURCES = 5,
    MAX_COPIES = 3,
    MAX_ARRAYS = 32,
    GUARD_SIZE = 32,
    GUARD_BYTE = 0xa5,
    HALF_COUNT = 65536
};

static const skv_dtype dtypes[] = {SKV_FLOAT32,  SKV_FLOAT64, SKV_FLOAT16,
                                   SKV_BFLOAT16, SKV_INT32,   SKV_INT64};
static const skv_dtype halves[] = {SKV_FLOAT16, SKV_BFLOAT16};

static size_t failures;
static uint64_t random_state;

static struct {
    unsigned char *allocation;
    size_t start;
    size_t end;
} arrays[MAX_ARRAYS];
static size_t array_count;

static void expect(bool holds, const char *condition, int line)
{
    if (!holds && failures++ < MAX_REPORTS)
        fprintf(stderr, "%s:%d: %s: false: %s\n", __FILE__, line, skv__kernels_name(), condition);
}

static void expect_element(const char *what, struct skv__target array, size_t index,
                           long double expected)
{
    long double actual = model_read(array.dtype, array.data, index);
    if (!model_is_same(actual, expected) && failures++ < MAX_REPORTS)
        fprintf(stderr, "%s: %s: %s element %zu is %La, not %La\n", skv__kernels_name(), what,
                skv_dtype_name(array.dtype), index, actual, expected);
}

/* SplitMix64. */
static uint64_t random_bits(void)
{
    uint64_t bits = random_state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

static size_t random_below(size_t limit)
{
    return random_bits() % limit;
}

/* Short, or near a multiple of the block. */
static size_t random_count(void)
{
    if (random_below(4) != 0)
        return random_below(40);
    return (1 + random_below(3)) * SKV__BLOCK_COUNT - 10 + random_below(30);
}

/* Between guard bytes, and aligned to its element only. Lives until free_arrays(). */
static struct skv__target new_array(skv_dtype dtype, size_t count)
{
    size_t start = GUARD_SIZE + random_below(16) * skv_dtype_size(dtype);
    size_t end = start + count * skv_dtype_size(dtype);
    unsigned char *allocation = malloc(end + GUARD_SIZE);

    if (!allocation || array_count == MAX_ARRAYS)
        abort();
    memset(allocation, GUARD_BYTE, end + GUARD_SIZE);
    arrays[array_count].allocation = allocation;
    arrays[array_count].start = start;
    arrays[array_count].end = end;
    array_count++;
    return (struct skv__target){allocation + start, dtype};
}

static void free_arrays(void)
{
    for (size_t i = 0; i < array_count; i++) {
        for (size_t byte = 0; byte < GUARD_SIZE; byte++) {
            EXPECT(arrays[i].allocation[arrays[i].start - 1 - byte] == GUARD_BYTE);
            EXPECT(arrays[i].allocation[arrays[i].end + byte] == GUARD_BYTE);
        }
        free(arrays[i].allocation);
    }
    array_count = 0;
}

static struct skv__source as_source(struct skv__target array)
{
    return (struct skv__source){array.data, array.dtype};
}

static struct skv__target clone_array(struct skv__source original, size_t count)
{
    struct skv__target clone = new_array(original.dtype, count);
    memcpy(clone.data, original.data, count * skv_dtype_size(original.dtype));
    return clone;
}

static bool has_same_bytes(struct skv__source left, const void *right, size_t count)
{
    return memcmp(left.data, right, count * skv_dtype_size(left.dtype)) == 0;
}

/* Mostly near 1, where sums round and cancel; otherwise zeros, subnormals, the largest numbers,
 * infinities, NaNs, the integers' limits, and anything at all. */
static uint64_t random_element(skv_dtype dtype)
{
    static const int fraction_bits_of[] = {
        [SKV_FLOAT32] = 23, [SKV_FLOAT64] = 52, [SKV_FLOAT16] = 10, [SKV_BFLOAT16] = 7};
    size_t width = 8 * skv_dtype_size(dtype);
    uint64_t sign = (uint64_t)1 << (width - 1);
    uint64_t bits = random_bits();

    if (model_is_integer(dtype)) {
        uint64_t small = bits >> (63 - random_below(width));
        const uint64_t choices[] = {0, sign, sign - 1, bits, small, 0 - small};
        return choices[random_below(LENGTH(choices))];
    }

    uint64_t unit = (uint64_t)1 << fraction_bits_of[dtype];
    uint64_t infinity = sign - unit;
    uint64_t one = infinity / 2 & infinity;
    uint64_t fraction = bits % unit;
    const uint64_t unusual[] = {0,
                                1,
                                fraction,
                                unit + fraction,
                                infinity - 1,
                                infinity,
                                infinity + fraction,
                                bits,
                                one + (random_below(110) - 40) * unit + fraction};
    uint64_t magnitude = one + (random_below(8) - 4) * unit + fraction;
    if (random_below(4) == 0)
        magnitude = unusual[random_below(LENGTH(unusual))];
    return magnitude ^ (random_bits() & sign);
}

static void set_bits(struct skv__target array, size_t index, uint64_t bits)
{
    size_t size = skv_dtype_size(array.dtype);
    char *element = (char *)array.data + index * size;

    if (size == 2)
        memcpy(element, &(uint16_t){(uint16_t)bits}, size);
    else if (size == 4)
        memcpy(element, &(uint32_t){(uint32_t)bits}, size);
    else
        memcpy(element, &bits, size);
}

static struct skv__target random_array(skv_dtype dtype, size_t count)
{
    struct skv__target array = new_array(dtype, count);
    for (size_t i = 0; i < count; i++)
        set_bits(array, i, random_element(dtype));
    return array;
}

static struct skv__target every_half(skv_dtype dtype)
{
    struct skv__target array = new_array(dtype, HALF_COUNT);
    for (size_t i = 0; i < HALF_COUNT; i++)
        set_bits(array, i, i);
    return array;
}

static void expect_converted(struct skv__target target, struct skv__source source, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        long double value = model_read(source.dtype, source.data, i);
        expect_element(skv_dtype_name(source.dtype), target, i,
                       model_convert(target.dtype, source.dtype, value));
    }
}

static void check_conversion(skv_dtype to, struct skv__source source, size_t count)
{
    struct skv__target target = new_array(to, count);
    skv__convert(target, source, count);
    expect_converted(target, source, count);
}

static void check_selection(void)
{
    const char *name = skv__kernels_name();

    EXPECT(!skv__kernels_select("sse9"));
    EXPECT(strcmp(skv_kernel_set(), name) == 0);
    EXPECT(skv__kernels_select("reference") && strcmp(skv_kernel_set(), "reference") == 0);

    const char *best = skv__kernels_select("avx2") ? "avx2" : "reference";
    if (skv__kernels_select("neon"))
        best = "neon";
    EXPECT(skv__kernels_select("reference") && skv__kernels_select(NULL));
    EXPECT(strcmp(skv_kernel_set(), best) == 0);
    EXPECT(skv__kernels_select("reference") && skv__kernels_select(""));
    EXPECT(strcmp(skv_kernel_set(), best) == 0);
}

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

/* Takes a weight of 1 through 1,000 updates, whose gradients are (7 * step % 11 - 4) / 8. */
static void check_trajectory(skv_dtype dtype, const skv_optimizer *optimizer,
                             const double after_powers_of_ten[4])
{
    const double tolerance = dtype == SKV_FLOAT64 ? 1e-13 : 1e-5;
    struct skv__target gradients[11];
    struct skv__source source;
    struct skv__pass pass = {
        .count = KNOWN_COUNT,
        .sources = &source,
        .source_count = 1,
        .optimizer = optimizer,
        .state = {filled_array(dtype, 0).data, filled_array(dtype, 0).data},
        .value = filled_array(dtype, 1),
    };

    for (size_t i = 0; i < LENGTH(gradients); i++)
        gradients[i] = filled_array(dtype, ((double)i - 4) / 8);
    for (int64_t power = 0, last_step = 1; power < 4; power++, last_step *= 10) {
        while (pass.step < last_step) {
            pass.step++;
            source = as_source(gradients[7 * pass.step % 11]);
            skv__run_pass(&pass);
        }
        for (size_t i = 0; i < KNOWN_COUNT; i++)
            EXPECT(fabsl(model_read(dtype, pass.value.data, i) - after_powers_of_ten[power]) <
                   tolerance);
    }
    free_arrays();
}

/* The weights are those of PyTorch 2.16's torch.optim in float64, which orders its operations
 * differently. */
static void check_against_torch(void)
{
    static const struct {
        skv_optimizer (*create)(double learning_rate);
        double weight_decay;
        double weights[4];
    } cases[] = {
        {skv_adam,
         0,
         {0.9900000002666667, 0.9434149523731694, 0.6706324682201954, -2.0439086005420672}},
        {skv_adam,
         0.25,
         {0.99000000016, 0.9192229727081198, 0.40206600327722153, -0.49805085815951156}},
        {skv_adagrad,
         0,
         {0.9900000000026666, 0.9767419082943076, 0.938480886174756, 0.8078188026700653}},
        {skv_adagrad,
         0.25,
         {0.9900000000016, 0.963182655525648, 0.8766504045474616, 0.617019844631969}},
    };

    for (size_t i = 0; i < LENGTH(cases); i++) {
        skv_optimizer optimizer = cases[i].create(0.01);
        optimizer.weight_decay = cases[i].weight_decay;
        check_trajectory(SKV_FLOAT32, &optimizer, cases[i].weights);
        check_trajectory(SKV_FLOAT64, &optimizer, cases[i].weights);
    }
}

static skv_optimizer random_optimizer(void)
{
    static const double scales[] = {0, 1, 1.0 / 3};
    static const double decays[] = {0, 1e-60, 0.01};
    static const double betas[] = {0, 0.9, 0.999};
    skv_optimizer sgd = skv_sgd(0.1);
    skv_optimizer adam = skv_adam(0.1);

    sgd.momentum = random_below(2) ? 0.9 : 0;
    adam.beta1 = betas[random_below(LENGTH(betas))];
    adam.beta2 = betas[random_below(LENGTH(betas))];

    const skv_optimizer kinds[] = {sgd, adam, skv_adagrad(0.1)};
    skv_optimizer optimizer = kinds[random_below(LENGTH(kinds))];
    optimizer.gradient_scale = scales[random_below(LENGTH(scales))];
    optimizer.weight_decay = decays[random_below(LENGTH(decays))];
    return optimizer;
}

/* The last state array of Adam and AdaGrad adds up squares, so it is never negative. */
static void add_random_state(struct skv__pass *pass)
{
    skv_dtype dtype = skv__sum_type(pass->value.dtype);
    uint64_t sign = (uint64_t)1 << (8 * skv_dtype_size(dtype) - 1);
    int state_arrays = skv__state_arrays(pass->optimizer);

    for (int which = 0; which < state_arrays; which++) {
        bool is_squares = pass->optimizer->kind != SKV_OPTIMIZER_SGD && which == state_arrays - 1;
        struct skv__target array = new_array(dtype, pass->count);
        for (size_t i = 0; i < pass->count; i++)
            set_bits(array, i, random_element(dtype) & ~(is_squares ? sign : 0));
        pass->state[which] = array.data;
    }
}

static skv_dtype random_dtype_summed_like(skv_dtype dtype)
{
    for (;;) {
        skv_dtype other = dtypes[random_below(LENGTH(dtypes))];
        if (skv__sum_type(other) == skv__sum_type(dtype))
            return other;
    }
}

/* Runs the pass, and the model on clones of its inputs, which the pass may overwrite. */
static void check_pass(const struct skv__pass *pass)
{
    skv_dtype sum_type = skv__sum_type(pass->value.dtype);
    struct skv__source sources[MAX_SOURCES];
    struct skv__pass before = *pass;

    for (size_t i = 0; i < pass->source_count; i++)
        sources[i] = as_source(clone_array(pass->sources[i], pass->count));
    before.sources = sources;
    before.value = clone_array(as_source(pass->value), pass->count);
    for (int which = 0; which < SKV__MAX_STATE_ARRAYS && pass->state[which]; which++)
        before.state[which] =
            clone_array((struct skv__source){pass->state[which], sum_type}, pass->count).data;

    skv__run_pass(pass);
    for (size_t i = 0; i < pass->count; i++) {
        struct model_element expected = model_pass(&before, i);
        expect_element("value", pass->value, i, expected.value);
        for (int which = 0; which < SKV__MAX_STATE_ARRAYS && pass->state[which]; which++)
            expect_element("state", (struct skv__target){pass->state[which], sum_type}, i,
                           expected.state[which]);
    }
    for (size_t i = 0; i < pass->copy_count; i++)
        expect_converted(pass->copies[i], as_source(pass->value), pass->count);
}

static void check_random_pass(skv_dtype dtype)
{
    struct skv__target inputs[MAX_SOURCES];
    struct skv__source sources[MAX_SOURCES];
    struct skv__target copies[MAX_COPIES];
    skv_optimizer optimizer = random_optimizer();
    struct skv__pass pass = {.sources = sources, .copies = copies};

    pass.count = random_count();
    pass.source_count = 1 + random_below(MAX_SOURCES);
    for (size_t i = 0; i < pass.source_count; i++) {
        bool is_repeat = i > 0 && random_below(8) == 0;
        inputs[i] =
            is_repeat ? inputs[0] : random_array(random_dtype_summed_like(dtype), pass.count);
        sources[i] = as_source(inputs[i]);
    }

    pass.value = random_below(3) == 0 ? inputs[random_below(pass.source_count)]
                                      : random_array(dtype, pass.count);
    pass.copy_count = random_below(MAX_COPIES + 1);
    for (size_t i = 0; i < pass.copy_count; i++)
        copies[i] = random_below(3) == 0
                        ? inputs[random_below(pass.source_count)]
                        : new_array(dtypes[random_below(LENGTH(dtypes))], pass.count);

    if (!model_is_integer(dtype) && random_below(3) != 0) {
        pass.optimizer = &optimizer;
        pass.step = 1 + (int64_t)(random_bits() >> (30 + random_below(34)));
        add_random_state(&pass);
    }
    check_pass(&pass);
    free_arrays();
}

static void check_random_passes(void)
{
    for (size_t i = 0; i < LENGTH(dtypes); i++) {
        for (int round = 0; round < 400; round++)
            check_random_pass(dtypes[i]);
    }
}

const struct check checks[] = {
    {"selection", check_selection},
    {"sum types and state arrays", check_descriptions},
    {"known half values", check_known_halves},
    {"every half value", check_every_half},
    {"ties between half values", check_ties},
    {"integers round once", check_integer_ties},
    {"saturation", check_saturation},
    {"random conversions", check_random_conversions},
    {"copies keep bits", check_copies_keep_bits},
    {"empty arrays", check_empty_arrays},
    {"known sums", check_known_sums},
    {"known SGD updates", check_known_sgd},
    {"Adam and AdaGrad as in torch.optim", check_against_torch},
    {"random passes", check_random_passes},
    {NULL, NULL},
};

bool check_passes(const struct check *check, const char *set)
{
    if (!skv__kernels_select(set))
        return false;
    failures = 0;
    random_state = 1;
    check->run();
    return failures == 0;
}
