/* Training goes on from a checkpoint as if it had not stopped. */
#include "training.h"

#include "tests/random.h"

#include <pthread.h>
#include <stdlib.h>

static const skv_key weight = {"weight", 0};
static const skv_key table = {"table", 0};

/* Gives the weights after six steps, with a checkpoint after the third. */
static struct blob train_and_save(struct training training)
{
    start_training(training, 3);
    OK(skv_save(training.store, PATH("saved"), NULL));
    train(training, 3, 6);
    return weights_of(training);
}

static void check_resumes(struct training training, struct blob expected)
{
    OK(skv_load(training.store, PATH("saved"), NULL));
    train(training, 3, 6);
    HAS_WEIGHTS(training, expected);
}

static void three_steps_and_three_more_equal_six(skv_runtime *runtime, skv_store *store)
{
    /* NCCL's order of three terms may change with the slices. */
    bool sums_vary = store_family() == NCCL_STORES && job_size() > 2;
    struct training first = {runtime, store, sums_vary ? LAST_RANK : EVERY_RANK};
    struct blob expected = train_and_save(first);

    struct training unbroken = {runtime, open_store(runtime, skv_store_type(store), 0),
                                first.pushers};
    start_training(unbroken, 6);
    HAS_WEIGHTS(unbroken, expected);
    OK(skv_store_destroy(unbroken.store));

    /* Into a store with nothing, with keys, and with settings too; and into the one that went on.
     */
    for (int has = 0; has < 3; has++) {
        struct training second = {runtime, open_store(runtime, skv_store_type(store), 12),
                                  first.pushers};
        if (has > 0)
            create_keys(second, 1);
        if (has > 1)
            install_settings(second);
        check_resumes(second, expected);
        OK(skv_store_destroy(second.store));
    }
    train(first, 0, 2);
    check_resumes(first, expected);
    free(expected.data);
}

/* "local" has one rank, whatever the job has. */
static void any_store_loads_what_any_other_saved(skv_runtime *runtime)
{
    static const char *const types[] = {"local", "dist_sync", "dist_async"};
    for (size_t from = 0; from < COUNT(types); from++) {
        struct training first = {runtime, open_store(runtime, types[from], 16), LAST_RANK};
        start_training(first, 3);
        if (skv_store_size(first.store) == job_size() || job_rank() == 0)
            OK(skv_save(first.store, PATH("saved"), NULL));
        meet_other_ranks();
        train(first, 3, 6);
        struct blob expected = weights_of(first);
        OK(skv_store_destroy(first.store));
        for (size_t to = 0; to < COUNT(types); to++) {
            set_context("from %s to %s", types[from], types[to]);
            struct training second = {runtime, open_store(runtime, types[to], 8), LAST_RANK};
            check_resumes(second, expected);
            OK(skv_store_destroy(second.store));
        }
        meet_other_ranks();
        free(expected.data);
    }
}

/* A step, or a change that takes effect only at the next one. */
static void do_something(struct training training, struct random random, int step)
{
    static const char *const names[] = {"adam", "adamw", "rmsprop", "huge table", "half table"};
    skv_store *store = training.store;
    skv_key key = skv_key_str(RANDOM_ITEM(&random, names));
    skv_optimizer optimizer = one_in(&random, 2) ? skv_adam(0.01) : skv_rmsprop(0.01);
    optimizer.flags = one_in(&random, 3) ? SKV_OPTIMIZER_NO_MASTER_WEIGHTS : 0;
    skv_compression codes = skv_compression_of(SKV_COMPRESS_2BIT, 0.7);
    switch (random_below(&random, 10)) {
    case 0:
        use_optimizer(store, optimizer);
        break;
    case 1:
        OK(skv_key_set_optimizer(store, key, &optimizer));
        break;
    case 2:
        OK(skv_key_set_optimizer(store, key, NULL));
        break;
    case 3:
        if (store_family() != NCCL_STORES) /* which refuse it */
            OK(skv_store_set_compression(store, one_in(&random, 2) ? &codes : NULL));
        break;
    case 4:
        OK(skv_overwrite(store, skv_key_str("adamw"),
                         new_zeros(training.runtime, SKV_FLOAT16, SHAPE(6)), 0));
        break;
    case 5:
        OK(skv_overwrite(store, skv_key_str("half table"),
                         new_sparse(training.runtime, SKV_BFLOAT16, SHAPE(16, 2)), 0));
        break;
    default:
        train(training, step, step + 1);
    }
}

static void a_restart_between_any_two_calls_changes_nothing(skv_runtime *runtime)
{
    struct random random = {(uint64_t)number_from_environment("STARKV_TEST_SEED", 0)};
    struct training unbroken = {runtime, open_store(runtime, "dist_sync", 0), EVERY_RANK};
    struct training broken = {runtime, open_store(runtime, "dist_sync", 0), EVERY_RANK};
    start_training(unbroken, 2);
    start_training(broken, 2);
    for (int step = 2; step < 40; step++) {
        set_context("call %d", step);
        struct random choice = {random_bits(&random)};
        do_something(unbroken, choice, step);
        do_something(broken, choice, step);
        OK(skv_save(broken.store, PATH("saved"), NULL));
        if (one_in(&random, 2)) {
            OK(skv_store_destroy(broken.store));
            broken.store = open_store(runtime, "dist_sync", 8 << random_below(&random, 4));
        }
        OK(skv_load(broken.store, PATH("saved"), NULL));
        struct blob expected = weights_of(unbroken);
        HAS_WEIGHTS(broken, expected);
        free(expected.data);
    }
}

/* The weight is 1, 0.95, 0.855, 0.7195 after each step. */
static void start_with_momentum(skv_runtime *runtime, skv_store *store)
{
    skv_optimizer sgd = skv_sgd(0.1);
    sgd.momentum = 0.9;
    use_optimizer(store, sgd);
    OK(skv_init(store, weight, VECTOR(runtime, 1, 1, 1), NULL));
}

static void take_step(skv_runtime *runtime, skv_store *store)
{
    OK(skv_push(store, weight, from_last_rank(VECTOR(runtime, 0.5, 0.5, 0.5)), 0));
}

static void check_weight(skv_runtime *runtime, skv_store *store, double expected)
{
    OK(skv_barrier(store));
    PULLS_ABOUT(runtime, store, weight, expected, expected, expected);
    OK(skv_barrier(store));
}

static void momentum_survives_a_restart(skv_runtime *runtime, skv_store *store)
{
    start_with_momentum(runtime, store);
    take_step(runtime, store);
    OK(skv_save(store, job_rank() == 0 ? PATH("saved") : NULL, NULL));
    skv_store *second = open_store(runtime, skv_store_type(store), 0);
    OK(skv_load(second, job_rank() == 0 ? PATH("saved") : NULL, NULL));
    take_step(runtime, second);
    check_weight(runtime, second, 0.855);
    OK(skv_store_destroy(second));
}

static void *open_soon(void *gate)
{
    sleep_seconds(0.03);
    open_gate(gate);
    return NULL;
}

/* Holds a step, and a pull into the result, back until the caller has gone on to its next call. */
static skv_tensor *take_late_step(skv_runtime *runtime, skv_store *store, struct gate *gate,
                                  pthread_t *opener)
{
    skv_tensor *gradient = ON(SKV_HOST, VECTOR(runtime, 0.5, 0.5, 0.5));
    skv_tensor *out = VECTOR(runtime, 0, 0, 0);
    close_gate(gate, runtime, gradient, SKV_WRITE);
    OK(skv_pushpull(store, weight, from_last_rank(gradient), out, -100));
    EQUAL(pthread_create(opener, NULL, open_soon, gate), 0);
    return out;
}

static void saves_and_loads_keep_program_order(skv_runtime *runtime, skv_store *store)
{
    struct gate gates[2] = {0};
    pthread_t openers[2];
    start_with_momentum(runtime, store);
    take_late_step(runtime, store, &gates[0], &openers[0]);
    OK(skv_save(store, PATH("saved"), NULL));
    OK(skv_store_set_learning_rate(store, 0.2));
    skv_tensor *before_load = take_late_step(runtime, store, &gates[1], &openers[1]);
    OK(skv_load(store, PATH("saved"), NULL));
    take_step(runtime, store);
    if (is_last_rank())
        HOLDS_ABOUT(before_load, 0.76, 0.76, 0.76);
    check_weight(runtime, store, 0.855);
    for (size_t i = 0; i < COUNT(openers); i++)
        EQUAL(pthread_join(openers[i], NULL), 0);
    OK(skv_wait_all(runtime));
}

static void weights_only_keeps_the_stores_own_state(skv_runtime *runtime, skv_store *store)
{
    start_with_momentum(runtime, store);
    OK(skv_init(store, table, new_sparse_rows(runtime, SHAPE(9, 1), IDS(2), NUMBERS(3)), NULL));
    OK(skv_save(store, PATH("saved"), NULL));
    take_step(runtime, store);
    skv_tensor *rows = new_sparse_rows(runtime, SHAPE(9, 1), IDS(2, 5), NUMBERS(1, 1));
    OK(skv_push(store, table, from_last_rank(rows), 0));
    OK(skv_store_set_learning_rate(store, 1));

    OK(skv_load(store, PATH("saved"), LOAD_OPTIONS(.flags = SKV_LOAD_WEIGHTS_ONLY)));
    LISTS(stored_rows(runtime, store, table), IDS(2), NUMBERS(3));
    check_weight(runtime, store, 1);
    take_step(runtime, store);
    OK(skv_push(store, table, from_last_rank(rows), 0));
    check_weight(runtime, store, 1 - 0.95);
    LISTS_ABOUT(stored_rows(runtime, store, table), IDS(2, 5), NUMBERS(3 - 1.9, -1.9));
}

static void common_keys_leaves_the_others_alone(skv_runtime *runtime, skv_store *store)
{
    start_with_momentum(runtime, store);
    OK(skv_init(store, skv_key_int(1), VECTOR(runtime, 7), NULL));
    take_step(runtime, store);
    OK(skv_save(store, PATH("saved"), NULL));
    OK(skv_delete(store, skv_key_int(1)));
    OK(skv_init(store, skv_key_int(2), VECTOR(runtime, 1), NULL));
    OK(skv_push(store, skv_key_int(2), from_last_rank(VECTOR(runtime, 0.5)), 0));
    take_step(runtime, store);

    OK(skv_load(store, PATH("saved"), LOAD_OPTIONS(.flags = SKV_LOAD_COMMON_KEYS)));
    EQUAL(count_keys(store), 2);
    check_weight(runtime, store, 0.95);
    OK(skv_push(store, skv_key_int(2), from_last_rank(VECTOR(runtime, 0.5)), 0));
    OK(skv_barrier(store));
    PULLS_ABOUT(runtime, store, skv_key_int(2), 0.855);
}

static void the_state_of_a_replaced_optimizer_is_not_saved(skv_runtime *runtime, skv_store *store)
{
    skv_optimizer optimizer = {.size = sizeof optimizer};
    start_with_momentum(runtime, store);
    take_step(runtime, store);
    OK(skv_store_get_optimizer(store, &optimizer));
    OK(skv_store_set_optimizer(store, &optimizer));
    OK(skv_save(store, PATH("saved"), NULL));
    OK(skv_load(store, PATH("saved"), NULL));
    take_step(runtime, store);
    check_weight(runtime, store, 0.9);

    /* Nor does loaded state outlive the next one. */
    OK(skv_save(store, PATH("saved"), NULL));
    OK(skv_load(store, PATH("saved"), NULL));
    OK(skv_store_set_optimizer(store, &optimizer));
    take_step(runtime, store);
    check_weight(runtime, store, 0.85);
}

static void an_updater_must_be_installed_again(skv_runtime *runtime, skv_store *store)
{
    OK(skv_store_set_updater(store, add_gradient, NULL));
    OK(skv_init(store, weight, VECTOR(runtime, 1, 1, 1), NULL));
    take_step(runtime, store);
    OK(skv_save(store, PATH("saved"), NULL));
    skv_store *second = open_store(runtime, skv_store_type(store), 0);
    FAILS(SKV_ERR_MISMATCH, skv_load(second, PATH("saved"), NULL));
    ERROR_MENTIONS("had an updater");
    EQUAL(count_keys(second), 0);
    OK(skv_store_set_updater(second, add_gradient, NULL));
    OK(skv_load(second, PATH("saved"), NULL));
    take_step(runtime, second);
    check_weight(runtime, second, 2);
    OK(skv_store_destroy(second));
}

static void a_load_repairs_a_failed_key(skv_runtime *runtime, skv_store *store)
{
    start_with_momentum(runtime, store);
    take_step(runtime, store);
    OK(skv_save(store, PATH("saved"), NULL));
    if (strcmp(skv_store_type(store), "dist_async") != 0) { /* where no key is marked */
        skv_tensor *doomed = ON(SKV_HOST, VECTOR(runtime, 0, 0, 0));
        submit_failure(runtime, doomed);
        OK(skv_push(store, weight, doomed, 0));
        forget_failures(runtime);
        FAILS(SKV_ERR_TASK, skv_save(store, PATH("saved"), NULL));
        ERROR_MENTIONS(FAILURE_TEXT);
    }
    OK(skv_accumulate(store, weight, VECTOR(runtime, 9, 9, 9), 0));
    OK(skv_load(store, PATH("saved"), NULL));
    take_step(runtime, store);
    check_weight(runtime, store, 0.855);
}

SUITE(STORE_TEST(three_steps_and_three_more_equal_six, ALONE | RANKS(3)),
      RUNTIME_TEST(any_store_loads_what_any_other_saved, ALONE | RANKS(2)),
      RUNTIME_TEST(a_restart_between_any_two_calls_changes_nothing, RANKS(2)),
      STORE_TEST(momentum_survives_a_restart, ALONE | RANKS(2)),
      STORE_TEST(saves_and_loads_keep_program_order, ALONE | RANKS(2)),
      STORE_TEST(weights_only_keeps_the_stores_own_state, ALONE | RANKS(2)),
      STORE_TEST(common_keys_leaves_the_others_alone, RANKS(2)),
      STORE_TEST(the_state_of_a_replaced_optimizer_is_not_saved, RANKS(2)),
      STORE_TEST(an_updater_must_be_installed_again, RANKS(2)),
      STORE_TEST(a_load_repairs_a_failed_key, ALONE | RANKS(2)))
