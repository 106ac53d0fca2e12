/* Ranks that take keys or stores in different orders, or push different ones, must not stall. */
#include "sparse_fixtures.h"

static const skv_key keys[] = {{"a", 0}, {"b", 0}};

static skv_store *open_counting_store(skv_runtime *runtime, const char *type, int64_t max_staleness)
{
    skv_store_options options = {.size = sizeof options, .max_staleness = max_staleness};
    skv_store *store = NULL;
    OK(skv_store_create(runtime, type_in_family(type), &options, &store));
    OK(skv_store_set_updater(store, add_gradient, NULL));
    for (size_t i = 0; i < COUNT(keys); i++)
        OK(skv_init(store, keys[i], VECTOR(runtime, 0), NULL));
    return store;
}

static void push_ones(skv_runtime *runtime, skv_store *store, skv_key key, int count)
{
    for (int i = 0; i < count; i++)
        OK(skv_push(store, key, VECTOR(runtime, 1), 0));
}

static void ranks_may_leave_after_pushing_different_keys(skv_runtime *runtime)
{
    for (int64_t bound = 0; bound <= 2; bound += 2) {
        skv_store *store = open_counting_store(runtime, bound ? "dist_async" : "dist_sync", bound);
        push_ones(runtime, store, keys[job_rank()], 5);
        OK(skv_leave(store));
        PULLS(runtime, store, keys[0], 5);
        PULLS(runtime, store, keys[1], 5);
        OK(skv_store_destroy(store));
    }
}

static void staleness_counts_from_the_last_barrier(skv_runtime *runtime)
{
    skv_store *store = open_counting_store(runtime, "dist_async", 2);
    push_ones(runtime, store, keys[job_rank()], 5);
    OK(skv_barrier(store));

    /* Rank 0 was five ahead on this key, and now is level. */
    if (job_rank() == 0) {
        push_ones(runtime, store, keys[0], 2);
        PULLS(runtime, store, keys[0], 7);
    }
    meet_other_ranks();
}

static void a_rank_leaves_two_stores_at_once(skv_runtime *runtime)
{
    skv_store *stores[] = {open_counting_store(runtime, "dist_async", 0),
                           open_counting_store(runtime, "dist_sync", 0)};
    INVALID(skv_leave_many(NULL, 1));
    INVALID(skv_leave_many((skv_store *[]){stores[0], NULL}, 2));
    FAILS(SKV_ERR_STATE, skv_leave_many((skv_store *[]){stores[0], stores[0]}, 2));
    for (int step = 0; step < 2 + job_rank(); step++) {
        for (size_t i = 0; i < COUNT(stores); i++) {
            push_ones(runtime, stores[i], keys[0], 1);
            OK(skv_barrier(stores[i]));
        }
    }
    OK(skv_leave_many(stores, COUNT(stores)));
    PULLS(runtime, stores[0], keys[0], 5);
    PULLS(runtime, stores[1], keys[0], 5);
}

static void a_failed_input_is_given_back_at_once(skv_runtime *runtime)
{
    skv_store *store = open_counting_store(runtime, "dist_sync", 0);
    skv_tensor *gradient = VECTOR(runtime, 0);
    for (int push = 0; push < 4; push++) {
        if (push == 1)
            submit_failure(runtime, gradient);
        else
            submit_fill(runtime, gradient, 1);
        OK(skv_push(store, keys[(push / 2 + job_rank()) % 2], gradient, 0));
    }
    FAILS(SKV_ERR_TASK, skv_store_wait(store));
    forget_failures(runtime);
}

static void small_fetches_from_huge_tables_may_share_an_output(skv_runtime *runtime,
                                                               skv_store *store)
{
    const int64_t rows = 1000000000;
    skv_tensor *out = new_sparse(runtime, SKV_FLOAT32, SHAPE(rows, 1));
    skv_tensor *gradient = new_sparse_rows(runtime, SHAPE(rows, 1), IDS(1), NUMBERS(1));
    OK(skv_store_set_updater(store, add_gradient, NULL));
    for (size_t i = 0; i < COUNT(keys); i++)
        OK(skv_init(store, keys[i], out, NULL));
    for (int step = 0; step < 20; step++) {
        skv_key key = keys[(step / 10 + job_rank()) % 2];
        OK(skv_push(store, key, gradient, 0));
        OK(skv_row_sparse_pull(store, key, out, gradient, 0));
    }
    LISTS(out, IDS(1), NUMBERS(20));
}

static void a_late_push_does_not_corrupt_another_optimizers_state(skv_runtime *runtime)
{
    skv_store *store = open_counting_store(runtime, "dist_async", 0);
    skv_optimizer sgd = skv_sgd(1);
    sgd.momentum = 0.9;
    const skv_optimizer adagrad = skv_adagrad(1);
    OK(skv_store_set_optimizer(store, &sgd));
    for (int turn = 0; turn < 3; turn++) {
        if (turn == 0 && job_rank() == 0)
            OK(skv_store_set_optimizer(store, &adagrad));
        if (job_rank() == turn % 2)
            OK(skv_push(store, keys[0], VECTOR(runtime, -2), 0));
        OK(skv_barrier(store));
    }
    PULLS_ABOUT(runtime, store, keys[0], 1 + 2 + 1);
}

static void a_key_deleted_behind_a_ranks_back_is_not_confused_with_a_new_one(skv_runtime *runtime)
{
    skv_store *store = open_counting_store(runtime, "dist_sync", 0);
    for (size_t i = 0; job_rank() == 0 && i < COUNT(keys); i++) {
        OK(skv_delete(store, keys[i]));
        FAILS(SKV_ERR_STATE, skv_store_wait(store));
    }
    OK(skv_leave(store));
    for (size_t i = 0; i < COUNT(keys); i++) {
        if (job_rank() == 1) {
            FAILS(SKV_ERR_STATE, skv_wait_read(pulled(runtime, store, keys[i])));
            ERROR_MENTIONS("rank 1 has left");
            OK(skv_delete(store, keys[i]));
        }
        OK(skv_init(store, keys[i], VECTOR(runtime, 8, 9), NULL));
        PULLS(runtime, store, keys[i], 8, 9);
    }
}

SUITE(RUNTIME_TEST(ranks_may_leave_after_pushing_different_keys, RANKS(2)),
      RUNTIME_TEST(staleness_counts_from_the_last_barrier, RANKS(2)),
      RUNTIME_TEST(a_rank_leaves_two_stores_at_once, RANKS(2)),
      RUNTIME_TEST(a_failed_input_is_given_back_at_once, RANKS(2)),
      STORE_TEST(small_fetches_from_huge_tables_may_share_an_output, RANKS(2)),
      RUNTIME_TEST(a_late_push_does_not_corrupt_another_optimizers_state, RANKS(2)),
      RUNTIME_TEST(a_key_deleted_behind_a_ranks_back_is_not_confused_with_a_new_one, RANKS(2)))
