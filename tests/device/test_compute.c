/* The devices' kernels, with operands anywhere, against the host's. tests/kernels checks those. */
#include "tests/device/devices.h"
#include "tests/random.h"

#include "ops/compute/compute.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    CASES = 400,
    MOST_ARRAYS = 48,
    MOST_OPERANDS = 20,
    GUARD = 4 /* elements after each array, which must not change */
};

/* Every array exists twice: on the host for the reference, and at some place. */
struct trial {
    struct random random;
    bool is_aligned;
    size_t count;
    struct twin {
        char *host;
        char *placed;
        skv_dtype dtype;
        size_t elements;
    } twins[MOST_ARRAYS];
};

static struct skv__device *random_place(struct random *random)
{
    int device = random_below(random, skv__device_count() + 1);
    return device == 0 ? NULL : skv__device_at(device - 1);
}

/* Any bits at all, or ordinary numbers, whose sums and updates have something to round. */
static void fill(struct random *random, struct twin *twin)
{
    size_t size = skv_dtype_size(twin->dtype);
    for (size_t i = 0; i < twin->elements; i++) {
        uint64_t bits = random_bits(random) >> (one_in(random, 8) ? random_below(random, 64) : 0);
        double number = (double)(int32_t)bits / 0x1p28;
        if (one_in(random, 6))
            memcpy(twin->host + i * size, &bits, size);
        else
            skv__convert((struct skv__target){twin->host + i * size, twin->dtype},
                         (struct skv__source){&number, SKV_FLOAT64}, 1);
    }
}

static const struct twin *new_twin(struct trial *trial, skv_dtype dtype, size_t elements)
{
    size_t size = skv_dtype_size(dtype);
    size_t lead = trial->is_aligned ? 0 : (size_t)random_below(&trial->random, 4) * size;
    CHECK(trial->count < MOST_ARRAYS);
    struct twin *twin = &trial->twins[trial->count++];
    size_t bytes = (elements + GUARD) * size;
    char *placed = skv__work_scratch(random_place(&trial->random), lead + bytes);
    CHECK(placed);
    *twin = (struct twin){allocate(bytes), placed + lead, dtype, elements + GUARD};
    fill(&trial->random, twin);
    skv__work_copy(twin->placed, twin->host, bytes);
    return twin;
}

static bool is_nan(const char *element, skv_dtype dtype)
{
    double number;
    skv__convert((struct skv__target){&number, SKV_FLOAT64}, (struct skv__source){element, dtype},
                 1);
    return isnan(number);
}

static void compare_twins(struct trial *trial)
{
    for (size_t i = 0; i < trial->count; i++) {
        const struct twin *twin = &trial->twins[i];
        size_t size = skv_dtype_size(twin->dtype);
        const char *actual = skv__bring_to_host(twin->placed, twin->elements * size);
        for (size_t at = 0; actual && at < twin->elements * size; at += size)
            if (memcmp(actual + at, twin->host + at, size) != 0 &&
                !(is_nan(actual + at, twin->dtype) && is_nan(twin->host + at, twin->dtype)))
                FAIL("element %zu of array %zu (%s) differs", at / size, i,
                     skv_dtype_name(twin->dtype));
        free(twin->host);
    }
}

static skv_dtype with_sum_type_of(struct random *random, skv_dtype dtype)
{
    static const skv_dtype narrow[] = {SKV_FLOAT32, SKV_FLOAT16, SKV_BFLOAT16};
    return skv__sum_type(dtype) == SKV_FLOAT32 ? RANDOM_ITEM(random, narrow) : dtype;
}

static size_t few_or_many(struct random *random)
{
    return (size_t)random_below(random, one_in(random, 4) ? MOST_OPERANDS : 3);
}

static skv_optimizer random_optimizer(struct random *random)
{
    static skv_optimizer (*const kinds[])(double) = {skv_sgd,   skv_adam,    skv_adagrad,
                                                     skv_adamw, skv_rmsprop, skv_ftrl};
    skv_optimizer optimizer = RANDOM_ITEM(random, kinds)(0.3);
    bool is_sgd = optimizer.kind == SKV_OPTIMIZER_SGD;
    bool is_rmsprop = optimizer.kind == SKV_OPTIMIZER_RMSPROP;
    if ((is_sgd || is_rmsprop) && !one_in(random, 3))
        optimizer.momentum = 0.9;
    if (is_sgd && optimizer.momentum != 0 && one_in(random, 2))
        optimizer.flags = SKV_OPTIMIZER_NESTEROV;
    if (is_rmsprop && one_in(random, 2))
        optimizer.flags = SKV_OPTIMIZER_CENTERED;
    optimizer.weight_decay = one_in(random, 2) ? 0.013 : 0;
    optimizer.gradient_scale = one_in(random, 2) ? 1.0 / 3 : 1;
    return optimizer;
}

static void try_pass(struct trial *trial)
{
    struct random *random = &trial->random;
    size_t count = (size_t)random_below(random, 700);
    const struct twin *value = new_twin(trial, RANDOM_ITEM(random, all_dtypes), count);
    skv_optimizer optimizer = random_optimizer(random);
    bool updates = value->dtype != SKV_INT32 && value->dtype != SKV_INT64 && one_in(random, 2);
    struct skv__source sources[2][MOST_OPERANDS];
    struct skv__target copies[2][MOST_OPERANDS];
    struct skv__pass host = {count,
                             sources[0],
                             1 + few_or_many(random),
                             updates ? &optimizer : NULL,
                             .step = 3,
                             .value = {value->host, value->dtype},
                             .copies = copies[0],
                             .copy_count = few_or_many(random)};
    host.conditioning.divisor = one_in(random, 4) ? 3 : 0;
    host.conditioning.scale = one_in(random, 4) ? 0.7 : 0;
    host.conditioning.limit = one_in(random, 4) ? 1.1 : 0;
    struct skv__pass placed = host;
    placed.sources = sources[1];
    placed.copies = copies[1];
    placed.value.data = value->placed;

    const struct twin *source = NULL;
    for (size_t i = 0; i < host.source_count; i++) {
        source = one_in(random, 12)
                     ? value
                     : new_twin(trial, with_sum_type_of(random, value->dtype), count);
        sources[0][i] = (struct skv__source){source->host, source->dtype};
        sources[1][i] = (struct skv__source){source->placed, source->dtype};
    }
    for (size_t i = 0; i < host.copy_count; i++) {
        const struct twin *copy = i == 0 && one_in(random, 3)
                                      ? source
                                      : new_twin(trial, RANDOM_ITEM(random, all_dtypes), count);
        copies[0][i] = (struct skv__target){copy->host, copy->dtype};
        copies[1][i] = (struct skv__target){copy->placed, copy->dtype};
    }
    for (int i = 0; i < skv__state_arrays(host.optimizer); i++) {
        const struct twin *state = new_twin(trial, skv__sum_type(value->dtype), count);
        host.state[i] = state->host;
        placed.state[i] = state->placed;
    }
    if (skv_dtype_size(value->dtype) == 2 && one_in(random, 2)) {
        const struct twin *remainder = new_twin(trial, SKV_FLOAT32, count);
        host.remainder = (float *)remainder->host;
        placed.remainder = (float *)remainder->placed;
    }
    skv__run_pass(&host);
    skv__compute(&placed);
}

static void try_rows(struct trial *trial)
{
    enum {
        ROWS = 24,
        MOST_TERMS = 4
    };
    struct random *random = &trial->random;
    int64_t width = trial->is_aligned ? 4 * random_below(random, 4) : random_below(random, 11);
    int64_t strides[] = {width + 4 * random_below(random, 2), width + 4 * random_below(random, 2)};
    bool sums = one_in(random, 2);
    bool gathers = sums || one_in(random, 2);
    const struct twin *source = new_twin(trial, RANDOM_ITEM(random, all_dtypes), ROWS * strides[0]);
    const struct twin *target = new_twin(
        trial, sums ? with_sum_type_of(random, source->dtype) : RANDOM_ITEM(random, all_dtypes),
        ROWS * strides[1]);
    int order[ROWS];
    random_order(random, order, ROWS);
    int64_t starts[ROWS + 1] = {0};
    int64_t from[ROWS * MOST_TERMS];
    int64_t to[ROWS];
    struct skv__row_pass pass = {random_below(random, ROWS + 1),
                                 width,
                                 {source->placed, source->dtype},
                                 strides[0],
                                 {target->placed, target->dtype},
                                 strides[1],
                                 sums ? starts : NULL,
                                 gathers ? from : NULL,
                                 one_in(random, 2) ? to : NULL};

    size_t size = skv_dtype_size(target->dtype);
    for (int64_t i = 0; i < pass.count; i++) {
        struct skv__source terms[MOST_TERMS];
        size_t term_count = sums ? (size_t)random_below(random, MOST_TERMS + 1) : 1;
        starts[i + 1] = starts[i] + (int64_t)term_count;
        for (size_t term = 0; term < term_count; term++) {
            int64_t row = from[starts[i] + term] = gathers ? random_below(random, ROWS) : i;
            terms[term] = (struct skv__source){
                source->host + row * strides[0] * skv_dtype_size(source->dtype), source->dtype};
        }
        if (gathers && term_count == 1 && one_in(random, 8)) {
            from[starts[i]] = -1;
            term_count = 0;
        }
        to[i] = pass.to ? order[i] : i;
        struct skv__target row = {target->host + to[i] * strides[1] * size, target->dtype};
        if (term_count == 0)
            memset(row.data, 0, (size_t)width * size);
        else
            skv__run_pass(&(struct skv__pass){(size_t)width, terms, term_count, .value = row});
    }
    skv__compute_rows(&pass);
}

/* Most short arrays from fill() are finite, and most long ones are not. */
static void try_codes(struct trial *trial)
{
    struct random *random = &trial->random;
    size_t count = (size_t)random_below(random, one_in(random, 4) ? 3000 : 70);
    struct skv__coding coding = {1 + random_below(random, 2), 2.5F};
    if (coding.bits == 1 && one_in(random, 2))
        coding.threshold = -0.5F;
    const struct twin *gradient = new_twin(trial, SKV_FLOAT32, count);
    const struct twin *residual = new_twin(trial, SKV_FLOAT32, count);
    const struct twin *codes =
        new_twin(trial, SKV_INT32, skv__code_bytes(coding.bits, count) / sizeof(int32_t));
    const struct twin *values = new_twin(trial, SKV_FLOAT32, count);
    skv__encode(coding, (float *)gradient->host, (float *)residual->host, codes->host, count);
    skv__decode(coding, codes->host, (float *)values->host, count);
    skv__compute_codes(coding, (float *)gradient->placed, (float *)residual->placed, codes->placed,
                       count);
    skv__compute_decoded(coding, codes->placed, (float *)values->placed, count);
}

/* On ordinary numbers, so that the order of additions shows, and up to three levels of rows. */
static void try_squares(struct trial *trial)
{
    static const int limits[] = {3, 70, 2100, 9000, 300000};
    struct random *random = &trial->random;
    size_t count = (size_t)random_below(random, RANDOM_ITEM(random, limits));
    skv_dtype dtype = one_in(random, 2) ? SKV_FLOAT32 : SKV_FLOAT64;
    size_t bytes = count * skv_dtype_size(dtype);
    struct array host = {allocate(bytes), dtype, count};
    for (size_t i = 0; i < count; i++)
        set_real(host, i, (double)(int64_t)random_bits(random) / 0x1p60);
    struct skv__source placed = {skv__bring(random_place(random), host.data, bytes), dtype};
    double sum = -1;
    skv__compute_squares(placed, count, &sum);
    CHECK(skv__work_wait());
    CHECK(sum == skv__sum_of_squares((struct skv__source){host.data, dtype}, count));
    free(host.data);
}

static void run_trials(void (*try)(struct trial *), int cases)
{
    for (int seed = 0; seed < cases; seed++) {
        set_context("seed %d", seed);
        struct trial trial = {.random = {(uint64_t)seed}, .is_aligned = seed % 2};
        skv__work_begin(random_place(&trial.random));
        try(&trial);
        compare_twins(&trial);
        OK(skv__error_report(skv__work_end()));
    }
}

static void run_all_trials(int cases)
{
    run_trials(try_pass, cases);
    run_trials(try_rows, cases / 2);
    run_trials(try_codes, cases / 2);
    run_trials(try_squares, cases / 8);
}

static void all_kernels_have_the_hosts_bits(void)
{
    skv_runtime *runtime = start_devices();
    run_all_trials(CASES);
    uint64_t kernels = describe_device(runtime, 0).kernels_run;
    CHECK(kernels > 0 && describe_device(runtime, 1).kernels_run > 0);

    /* As for a device that has no kernels. */
    CHECK(skv__kernels_select("reference"));
    run_all_trials(CASES / 4);
    EQUAL(describe_device(runtime, 0).kernels_run, kernels);
    OK(skv_runtime_destroy(runtime));
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {TEST(all_kernels_have_the_hosts_bits, ALONE | SILENT)};
    return run_tests(argc, argv, tests, COUNT(tests));
}
