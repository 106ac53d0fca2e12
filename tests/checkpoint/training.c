#include "training.h"

#include "tests/random.h"

#include <stdlib.h>

#define HUGE_ROWS (INT64_C(1) << 40)

static const struct parameter {
    skv_key key;
    skv_dtype dtype;
    int ndim;
    int64_t shape[2];
    bool is_sparse;
} parameters[] = {
    {{"adam", 0}, SKV_FLOAT32, 2, {3, 5}, false},
    {{NULL, -7}, SKV_FLOAT64, 1, {4}, false},
    {{"adamw", 0}, SKV_FLOAT16, 1, {6}, false},
    {{"rmsprop", 0}, SKV_BFLOAT16, 2, {2, 3}, false},
    {{"ftrl", 0}, SKV_FLOAT32, 1, {5}, false},
    {{"adagrad", 0}, SKV_FLOAT32, 1, {9}, false},
    {{"signs", 0}, SKV_FLOAT16, 1, {5}, false},
    {{"count", 0}, SKV_INT64, 1, {2}, false},
    {{"scalar", 0}, SKV_FLOAT32, 0, {0}, false},
    {{"empty", 0}, SKV_FLOAT32, 2, {0, 3}, false},
    {{"huge table", 0}, SKV_FLOAT32, 2, {HUGE_ROWS, 3}, true},
    {{"half table", 0}, SKV_BFLOAT16, 2, {16, 2}, true},
};

static skv_tensor *new_value(skv_runtime *runtime, const struct parameter *parameter, int seed)
{
    struct random random = {(uint64_t)seed * COUNT(parameters) + (parameter - parameters)};
    skv_tensor *value = (parameter->is_sparse ? new_sparse : new_zeros)(
        runtime, parameter->dtype, parameter->ndim, parameter->shape);
    if (parameter->is_sparse) {
        int64_t stride = parameter->shape[0] / 16;
        OK(skv_sparse_resize(value, 4));
        set_id_series(value, random_below(&random, 6) * stride, 3 * stride);
    }
    double numbers[16];
    for (size_t i = 0; i < COUNT(numbers); i++)
        numbers[i] =
            (random_below(&random, 2001) - 1000) / (is_integer_type(parameter->dtype) ? 1. : 700.);
    set_elements(value, array_of(value).count, numbers);
    return value;
}

void create_keys(struct training training, int seed)
{
    for (const struct parameter *each = parameters; each < parameters + COUNT(parameters); each++) {
        skv_key_options options = {.size = sizeof options};
        if (each->shape[0] == HUGE_ROWS)
            options = (skv_key_options){sizeof options, .seed = 5 + (uint64_t)seed, .scale = 0.5,
                                        .initializer = SKV_INIT_NORMAL};
        OK(skv_init(training.store, each->key, new_value(training.runtime, each, -1 - seed),
                    &options));
    }
}

static void give_optimizer(skv_store *store, skv_key key, skv_optimizer optimizer, double momentum,
                           uint32_t flags)
{
    optimizer.momentum = momentum;
    optimizer.flags = flags;
    OK(skv_key_set_optimizer(store, key, &optimizer));
}

static void give_compression(skv_store *store, const char *name, skv_compression_kind kind,
                             double threshold)
{
    skv_compression compression = skv_compression_of(kind, threshold);
    OK(skv_key_set_compression(store, skv_key_str(name), &compression));
}

void install_settings(struct training training)
{
    skv_store *store = training.store;
    use_optimizer(store, skv_adam(0.05));
    give_optimizer(store, skv_key_int(-7), skv_sgd(0.1), 0.9, SKV_OPTIMIZER_NESTEROV);
    give_optimizer(store, skv_key_str("adamw"), skv_adamw(0.001), 0, 0);
    give_optimizer(store, skv_key_str("rmsprop"), skv_rmsprop(0.002), 0.5, SKV_OPTIMIZER_CENTERED);
    give_optimizer(store, skv_key_str("ftrl"), skv_ftrl(0.3), 0, 0);
    give_optimizer(store, skv_key_str("adagrad"), skv_adagrad(0.2), 0, 0);
    give_optimizer(store, skv_key_str("half table"), skv_sgd(0.004), 0.8, SKV_OPTIMIZER_NOT_LAZY);
    OK(skv_key_set_replace(store, skv_key_str("count")));

    use_gradient_options(store, training.pushers == EVERY_RANK, 1.1);
    skv_gradient_options clipped = {.size = sizeof clipped, .clip_value = 0.3};
    OK(skv_key_set_gradient_options(store, skv_key_str("ftrl"), &clipped));
    if (training.pushers == EVERY_RANK && can_compress(store)) {
        use_compression(store, SKV_COMPRESS_BFLOAT16, 0);
        give_compression(store, "adam", SKV_COMPRESS_NONE, 0);
        give_compression(store, "adagrad", SKV_COMPRESS_2BIT, 0.9);
        give_compression(store, "signs", SKV_COMPRESS_1BIT, 0.1);
    }
}

void start_training(struct training training, int steps)
{
    create_keys(training, 0);
    install_settings(training);
    train(training, 0, steps);
}

void train(struct training training, int first, int end)
{
    bool from_all = training.pushers == EVERY_RANK;
    int rank = skv_store_rank(training.store);
    bool pushes = from_all || rank == skv_store_size(training.store) - 1;
    for (int step = first; step < end; step++) {
        if (step == 1) {
            OK(skv_store_set_learning_rate(training.store, 0.03));
            OK(skv_key_set_learning_rate(training.store, skv_key_int(-7), 0.07));
        }
        for (size_t i = 0; i < COUNT(parameters); i++) {
            /* Its rule is one that "dist_async" does not push with. */
            if (is_integer_type(parameters[i].dtype) && !from_all)
                continue;
            int seed = step * MAX_RANKS + (from_all ? rank : 0);
            OK(skv_push(training.store, parameters[i].key,
                        pushes ? new_value(training.runtime, &parameters[i], seed)
                               : SKV_NO_GRADIENT,
                        (int)i));
        }
    }
}

/* Takes over the tensor. */
static void append_tensor(struct blob *blob, skv_tensor *tensor)
{
    OK(skv_wait_read(tensor));
    struct array values = array_of(tensor);
    append_to(blob, values.data, values.count * element_bytes(values.dtype));
    if (skv_tensor_is_sparse(tensor))
        append_to(blob, listed_ids(tensor).data, listed_ids(tensor).count * sizeof(int64_t));
    OK(skv_tensor_destroy(tensor));
}

struct blob weights_of(struct training training)
{
    struct blob blob = {0};
    OK(skv_barrier(training.store));
    for (const struct parameter *each = parameters; each < parameters + COUNT(parameters); each++)
        append_tensor(&blob, (each->is_sparse ? stored_rows : pulled)(training.runtime,
                                                                      training.store, each->key));
    append_tensor(&blob, pulled_rows(training.runtime, training.store, skv_key_str("huge table"),
                                     new_ids(training.runtime, IDS(1, 12345, HUGE_ROWS - 1))));
    OK(skv_barrier(training.store));
    return blob;
}

void check_weights(struct place place, struct training training, struct blob expected)
{
    struct blob actual = weights_of(training);
    size_t same = 0;
    while (same < actual.length && same < expected.length &&
           actual.data[same] == expected.data[same])
        same++;
    if (!are_same(actual, expected))
        fail_at(place, "the weights have %zu bytes for %zu, of which the first %zu are right",
                actual.length, expected.length, same);
    free(actual.data);
}

struct blob snapshot_of(skv_store *store)
{
    OK(skv_save(store, PATH("snapshot"), NULL));
    return skv_store_rank(store) == 0 ? read_file(PATH("snapshot")) : (struct blob){0};
}

void check_snapshot(struct place place, skv_store *store, struct blob expected)
{
    struct blob actual = snapshot_of(store);
    if (!are_same(actual, expected))
        fail_at(place, "the store has changed");
    free(actual.data);
}
