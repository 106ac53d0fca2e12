/* Optimizers' settings through a store: what is refused, what is kept, and what can be read. */
#include "tests/sparse_fixtures.h"

#include <math.h>

static const skv_key a = {"a", 0};
static const skv_key b = {"b", 0};

static void push_once(skv_runtime *runtime, skv_store *store, skv_key key, skv_dtype dtype,
                      double total)
{
    OK(skv_push(store, key, job_rank() == 0 ? VECTOR_OF(runtime, dtype, total) : SKV_NO_GRADIENT,
                0));
}

/* MXNet's results for w = 1 and g = 0.5, where its formula is the same. */
static void known_updates(skv_runtime *runtime, skv_store *store)
{
    skv_optimizer nesterov = skv_sgd(0.1);
    nesterov.momentum = 0.9;
    nesterov.flags = SKV_OPTIMIZER_NESTEROV;
    skv_optimizer rmsprop = skv_rmsprop(0.1);
    rmsprop.alpha = 0.9;
    skv_optimizer centered = rmsprop;
    centered.momentum = 0.9;
    centered.flags = SKV_OPTIMIZER_CENTERED;
    const struct {
        skv_optimizer optimizer;
        int steps;
        double weight;
    } cases[] = {
        {nesterov, 1, 0.905},    {nesterov, 2, 0.7695},    {skv_adagrad(0.1), 2, 0.8292896},
        {rmsprop, 1, 0.6837723}, {centered, 1, 0.6666667}, {skv_ftrl(0.1), 1, 0.2993333}};

    for (size_t i = 0; i < COUNT(cases); i++) {
        set_context("case %zu", i);
        skv_key key = skv_key_int((int64_t)i);
        OK(skv_init(store, key, VECTOR(runtime, 1), NULL));
        OK(skv_key_set_optimizer(store, key, &cases[i].optimizer));
        for (int step = 0; step < cases[i].steps; step++)
            push_once(runtime, store, key, SKV_FLOAT32, 0.5);
        PULLS_ABOUT(runtime, store, key, cases[i].weight);
    }
}

static void master_weights_keep_small_updates(skv_runtime *runtime, skv_store *store)
{
    skv_optimizer sgd = skv_sgd(1e-4);
    OK(skv_store_set_optimizer(store, &sgd));
    OK(skv_init(store, a, VECTOR_OF(runtime, SKV_FLOAT16, 1), NULL));
    OK(skv_init(store, b, VECTOR_OF(runtime, SKV_FLOAT16, 1), NULL));
    sgd.flags = SKV_OPTIMIZER_NO_MASTER_WEIGHTS;
    OK(skv_key_set_optimizer(store, b, &sgd));
    for (int step = 0; step < 100; step++) {
        push_once(runtime, store, a, SKV_FLOAT16, 1);
        push_once(runtime, store, b, SKV_FLOAT16, 1);
    }
    PULLS(runtime, store, a, 0.990234375);
    PULLS(runtime, store, b, 1);
}

/* With alpha 0 each step has the gradient's sign, but for epsilon. */
static void state_keeps_its_meaning_when_settings_change(skv_runtime *runtime, skv_store *store)
{
    skv_optimizer rmsprop = skv_rmsprop(1);
    rmsprop.alpha = 0;
    rmsprop.momentum = 0.5;
    OK(skv_init(store, a, VECTOR(runtime, 0), NULL));
    OK(skv_key_set_optimizer(store, a, &rmsprop));
    push_once(runtime, store, a, SKV_FLOAT32, 2);
    PULLS_ABOUT(runtime, store, a, -1);

    rmsprop.alpha = 0.5;
    rmsprop.momentum = 0;
    rmsprop.flags = SKV_OPTIMIZER_CENTERED;
    OK(skv_key_set_hyperparameters(store, a, &rmsprop));
    push_once(runtime, store, a, SKV_FLOAT32, 2);
    PULLS_ABOUT(runtime, store, a, -1 - 2 / sqrt(4 - 1));

    rmsprop.momentum = 0.5;
    OK(skv_key_set_hyperparameters(store, a, &rmsprop));
    OK(skv_key_set_learning_rate(store, a, 4));
    push_once(runtime, store, a, SKV_FLOAT32, 0);
    PULLS_ABOUT(runtime, store, a, -1 - 2 / sqrt(4 - 1) - 4 * 0.5);
}

static void the_optimizer_in_force_can_be_read(skv_runtime *runtime, skv_store *store)
{
    skv_optimizer adamw = skv_adamw(0.5);
    skv_optimizer ftrl = skv_ftrl(2);
    skv_optimizer read = {.size = sizeof read};
    OK(skv_init(store, a, VECTOR(runtime, 0), NULL));
    FAILS(SKV_ERR_STATE, skv_store_get_optimizer(store, &read));
    OK(skv_store_set_optimizer(store, &adamw));
    OK(skv_key_get_optimizer(store, a, &read));
    CHECK(read.kind == SKV_OPTIMIZER_ADAMW && read.weight_decay == 0.01);
    FAILS(SKV_ERR_STATE, skv_key_set_learning_rate(store, a, 3));
    ERROR_MENTIONS("no optimizer of its own");

    OK(skv_key_set_optimizer(store, a, &ftrl));
    OK(skv_key_set_learning_rate(store, a, 3));
    INVALID(skv_key_set_learning_rate(store, a, 0));
    OK(skv_key_get_optimizer(store, a, &read));
    CHECK(read.kind == SKV_OPTIMIZER_FTRL && read.learning_rate == 3 && read.beta == 1);
    OK(skv_store_get_optimizer(store, &read));
    CHECK(read.kind == SKV_OPTIMIZER_ADAMW && read.learning_rate == 0.5 && read.beta == 0);

    OK(skv_key_set_replace(store, a));
    FAILS(SKV_ERR_STATE, skv_key_get_optimizer(store, a, &read));
    ERROR_MENTIONS("key \"a\"");
    CHECK(skv_key_get_optimizer(store, b, &read) != SKV_OK);
    INVALID(skv_store_get_optimizer(store, NULL));
    INVALID(skv_store_get_optimizer(NULL, &read));
    INVALID(skv_store_get_optimizer(store, &(skv_optimizer){0}));
}

#define REFUSED(create, field, value, words)                                                       \
    do {                                                                                           \
        skv_optimizer optimizer = create(0.1);                                                     \
        optimizer.field = value;                                                                   \
        INVALID(skv_store_set_optimizer(store, &optimizer));                                       \
        ERROR_MENTIONS(words);                                                                     \
    } while (0)

static void bad_settings_are_refused(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    REFUSED(skv_sgd, flags, SKV_OPTIMIZER_NESTEROV, "needs a momentum");
    REFUSED(skv_rmsprop, flags, SKV_OPTIMIZER_NESTEROV, "\"nesterov\" is not for RMSProp");
    REFUSED(skv_adamw, flags, SKV_OPTIMIZER_CENTERED, "\"centered\" is not for AdamW");
    REFUSED(skv_sgd, flags, 16, "unknown flags");
    REFUSED(skv_sgd, learning_rate, 1e39, "also in float32");
    REFUSED(skv_sgd, alpha, 0.9, "0 for this kind");
    REFUSED(skv_adamw, beta2, 1, "beta2 is 1");
    REFUSED(skv_rmsprop, alpha, 1, "alpha is 1");
    REFUSED(skv_rmsprop, epsilon, 0, "epsilon is 0");
    REFUSED(skv_ftrl, l1, -1, "l1 is -1");
    REFUSED(skv_ftrl, beta, NAN, "beta is");
    REFUSED(skv_ftrl, learning_rate, 1e-60, "FTRL divides by it");
    FAILS(SKV_ERR_STATE, skv_store_set_learning_rate(store, 1));
    OK(skv_store_destroy(store));
}

static void no_change_may_move_rows_that_are_not_stored(skv_runtime *runtime, skv_store *store)
{
    skv_key_options options = {.size = sizeof options, .initializer = SKV_INIT_NORMAL, .scale = 1};
    OK(skv_init(store, a, new_sparse(runtime, SKV_FLOAT32, SHAPE(9, 2)), &options));
    skv_optimizer ftrl = skv_ftrl(1);
    ftrl.flags = SKV_OPTIMIZER_NOT_LAZY;
    FAILS(SKV_ERR_UNSUPPORTED, skv_key_set_optimizer(store, a, &ftrl));
    ERROR_MENTIONS("FTRL with SKV_OPTIMIZER_NOT_LAZY");

    skv_optimizer adamw = skv_adamw(1);
    OK(skv_key_set_optimizer(store, a, &adamw));
    adamw.flags = SKV_OPTIMIZER_NOT_LAZY;
    FAILS(SKV_ERR_UNSUPPORTED, skv_key_set_hyperparameters(store, a, &adamw));
    ERROR_MENTIONS("weight decay");
    OK(skv_key_get_optimizer(store, a, &adamw));
    EQUAL(adamw.flags, 0);
}

static void a_mismatch_shows_what_differs(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_sync", 0);
    skv_optimizer rmsprop = skv_rmsprop(job_rank() == 0 ? 0.3 : 0.1 + 0.2);
    rmsprop.flags = job_rank() == 0 ? SKV_OPTIMIZER_CENTERED : SKV_OPTIMIZER_NO_MASTER_WEIGHTS;
    skv_gradient_options options = {sizeof options, .mean = job_rank(), .clip_value = 2.5};
    OK(skv_store_set_optimizer(store, &rmsprop));
    OK(skv_store_set_gradient_options(store, &options));
    skv_tensor *value = VECTOR(runtime, 1);
    OK(skv_init(store, a, value, NULL));
    OK(skv_pushpull(store, a, value, NULL, 0));
    FAILS(SKV_ERR_MISMATCH, skv_wait_read(value));
    ERROR_MENTIONS("RMSProp (lazy, centered, learning_rate 0.3,");
    ERROR_MENTIONS("RMSProp (lazy, no_master_weights, learning_rate 0.30000000000000004,");
    ERROR_MENTIONS("alpha 0.99), clip_value 2.5");
    ERROR_MENTIONS("the mean of 2, clip_value 2.5");
    forget_failures(runtime);
    OK(skv_store_destroy(store));
}

SUITE(STORE_TEST(known_updates, ALONE), STORE_TEST(master_weights_keep_small_updates, ALONE),
      STORE_TEST(state_keeps_its_meaning_when_settings_change, ALONE | RANKS(2)),
      STORE_TEST(the_optimizer_in_force_can_be_read, ALONE),
      RUNTIME_TEST(bad_settings_are_refused, ALONE),
      STORE_TEST(no_change_may_move_rows_that_are_not_stored, ALONE),
      RUNTIME_TEST(a_mismatch_shows_what_differs, RANKS(2)))
