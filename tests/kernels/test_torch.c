/* Every optimizer through a store, against the weights that torch.optim reaches. torch_results.py
 * defines the same variants and inputs. The inputs are exact in every floating type, so a half
 * key's master weights must follow torch's float32 ones. */
#include "tests/sparse_fixtures.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROWS = 4,
    WIDTH = 5,
    ELEMENTS = ROWS * WIDTH,
    STEPS = 300,
    STEPS_AT_ONE_RATE = 7
};

/* A field of `changes` that is 0 keeps the default. */
static const struct variant {
    const char *name;
    skv_optimizer (*create)(double learning_rate);
    skv_optimizer changes;
} variants[] = {
    {"sgd", skv_sgd, {0}},
    {"sgd_momentum", skv_sgd, {.momentum = 0.9, .weight_decay = 0.1}},
    {"sgd_nesterov",
     skv_sgd,
     {.momentum = 0.8, .weight_decay = 0.1, .flags = SKV_OPTIMIZER_NESTEROV}},
    {"adam", skv_adam, {0}},
    {"adam_tuned", skv_adam, {.beta1 = 0.7, .beta2 = 0.95, .epsilon = 0.01, .weight_decay = 0.1}},
    {"adamw", skv_adamw, {0}},
    {"adamw_tuned", skv_adamw, {.beta1 = 0.7, .beta2 = 0.95, .epsilon = 0.01, .weight_decay = 0.5}},
    {"adagrad", skv_adagrad, {0}},
    {"adagrad_tuned", skv_adagrad, {.epsilon = 0.01, .weight_decay = 0.1}},
    {"rmsprop", skv_rmsprop, {0}},
    {"rmsprop_momentum", skv_rmsprop, {.momentum = 0.5, .alpha = 0.9, .epsilon = 0.01}},
    {"rmsprop_centered", skv_rmsprop, {.flags = SKV_OPTIMIZER_CENTERED, .weight_decay = 0.1}},
    {"rmsprop_both", skv_rmsprop, {.flags = SKV_OPTIMIZER_CENTERED, .momentum = 0.5, .alpha = 0.9}},
    {"ftrl", skv_ftrl, {0}},
    {"ftrl_tuned", skv_ftrl, {.l1 = 100, .beta = 0.5, .weight_decay = 20}},
};

/* A dense gradient has zeros in the rows that a row-sparse one leaves out. */
enum mode {
    DENSE,
    NOT_LAZY,
    LAZY
};

static skv_optimizer optimizer_of(const struct variant *variant, enum mode mode)
{
    skv_optimizer optimizer = variant->create(1);
    optimizer.flags = variant->changes.flags | (mode == NOT_LAZY ? SKV_OPTIMIZER_NOT_LAZY : 0);
    for (size_t at = offsetof(skv_optimizer, learning_rate); at < sizeof optimizer;
         at += sizeof(double)) {
        double change;
        memcpy(&change, (const char *)&variant->changes + at, sizeof change);
        if (change != 0)
            memcpy((char *)&optimizer + at, &change, sizeof change);
    }
    return optimizer;
}

static uint32_t scrambled(uint32_t number)
{
    return (number * number * 2654435761U + number * 40503U) >> 16;
}

/* Row-sparse, it lists the rows whose bits are set; dense, it has zeros in the others. */
static skv_tensor *new_table(skv_runtime *runtime, skv_dtype dtype, bool is_sparse, uint32_t rows,
                             const double *numbers)
{
    int64_t ids[ROWS];
    int64_t count = 0;
    double elements[ELEMENTS] = {0};
    for (int64_t row = 0; row < ROWS; row++) {
        if (rows >> row & 1) {
            memcpy(elements + (is_sparse ? count : row) * WIDTH, numbers + row * WIDTH,
                   sizeof(double[WIDTH]));
            ids[count++] = row;
        }
    }
    skv_tensor *table = (is_sparse ? new_sparse : new_zeros)(runtime, dtype, SHAPE(ROWS, WIDTH));
    if (is_sparse) {
        OK(skv_sparse_resize(table, count));
        memcpy(skv_sparse_ids(table), ids, (size_t)count * sizeof *ids);
    }
    set_elements(table, (size_t)(is_sparse ? count : ROWS) * WIDTH, elements);
    return table;
}

/* Ranks take turns to have the gradient. Each variant has the key of its index. */
static void train(skv_runtime *runtime, skv_store *store, enum mode mode, skv_dtype dtype)
{
    const uint32_t all_rows = (1U << ROWS) - 1;
    double numbers[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++)
        numbers[i] = (i - 9) / 8.0;
    skv_tensor *first = new_table(runtime, dtype, mode != DENSE, all_rows, numbers);
    skv_entry entries[COUNT(variants)];
    for (size_t i = 0; i < COUNT(variants); i++) {
        skv_optimizer optimizer = optimizer_of(&variants[i], mode);
        entries[i].key = skv_key_int((int64_t)i);
        OK(skv_init(store, entries[i].key, first, NULL));
        OK(skv_key_set_optimizer(store, entries[i].key, &optimizer));
    }
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < ELEMENTS; i++)
            numbers[i] = ((int)(scrambled(step * ELEMENTS + i) % 201) - 90) / 64.0;
        skv_tensor *gradient =
            step % job_size() != job_rank()
                ? SKV_NO_GRADIENT
                : new_table(runtime, dtype, mode != DENSE, 1 + scrambled(step) % all_rows, numbers);
        for (size_t i = 0; i < COUNT(variants); i++) {
            OK(skv_key_set_learning_rate(store, entries[i].key,
                                         0.004 * (1 + step / STEPS_AT_ONE_RATE % 5)));
            entries[i].tensor = gradient;
        }
        OK(skv_push_many(store, entries, COUNT(entries), 0));
    }
}

static void read_results(const char *start, double weights[ELEMENTS])
{
    const char *source = getenv("top_srcdir");
    char line[4096];
    snprintf(line, sizeof line, "%s/tests/kernels/torch_results.txt", source ? source : ".");
    FILE *file = fopen(line, "r");
    if (!file)
        FAIL("cannot open %s; top_srcdir names the source tree", line);
    do
        CHECK(fgets(line, sizeof line, file));
    while (strncmp(line, start, strlen(start)) != 0);
    fclose(file);
    char *next = line + strlen(start);
    for (int i = 0; i < ELEMENTS; i++)
        weights[i] = strtod(next, &next);
    CHECK(*next == '\n');
}

/* torch orders some operations differently. A half value is also up to half a last place away from
 * its master weight. */
static double tolerance_for(skv_dtype dtype, double weight)
{
    double tolerance = (dtype == SKV_FLOAT64 ? 1e-13 : 4e-6) * fmax(1, fabs(weight));
    if (element_bytes(dtype) == 2 && weight != 0)
        tolerance += ldexp(1, ilogb(weight) - (dtype == SKV_FLOAT16 ? 11 : 8));
    return tolerance;
}

static void compare(skv_runtime *runtime, const char *type, enum mode mode, skv_dtype dtype)
{
    skv_store *store = open_store(runtime, type, 0);
    train(runtime, store, mode, dtype);
    for (size_t i = 0; i < COUNT(variants); i++) {
        char start[64];
        double expected[ELEMENTS];
        snprintf(start, sizeof start, "%s %s %s ", variants[i].name,
                 mode == LAZY ? "lazy" : "dense", skv_dtype_name(sum_type(dtype)));
        read_results(start, expected);
        skv_tensor *weights = pulled(runtime, store, skv_key_int((int64_t)i));
        OK(skv_wait_read(weights));
        for (size_t at = 0; at < ELEMENTS; at++) {
            double weight = get_real(array_of(weights), at);
            if (!(fabs(weight - expected[at]) <= tolerance_for(dtype, expected[at])))
                FAIL("%sin mode %d on %s: weight %zu is %.17g, not %.17g", start, (int)mode,
                     skv_dtype_name(dtype), at, weight, expected[at]);
        }
    }
    OK(skv_store_destroy(store));
}

static void every_mode_and_type_follows_torch(skv_runtime *runtime)
{
    static const skv_dtype dtypes[] = {SKV_FLOAT32, SKV_FLOAT64, SKV_FLOAT16, SKV_BFLOAT16};
    for (size_t i = 0; i < COUNT(dtypes); i++)
        for (enum mode mode = DENSE; mode <= LAZY; mode++)
            compare(runtime, "local", mode, dtypes[i]);
}

static void several_owners_follow_torch(skv_runtime *runtime)
{
    compare(runtime, "dist_sync", DENSE, SKV_FLOAT64);
    compare(runtime, "dist_sync", LAZY, SKV_FLOAT32);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {RUNTIME_TEST(every_mode_and_type_follows_torch, ALONE),
                                        RUNTIME_TEST(several_owners_follow_torch, RANKS(2))};
    return run_tests(argc, argv, tests, COUNT(tests));
}
