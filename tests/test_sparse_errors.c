/* Wrong arguments are refused at the call, and wrong ids fail at the next wait. */
#include "sparse_fixtures.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static const skv_key a = {"a", 0};
static const skv_key b = {"b", 0};

enum {
    ROWS = 731
};

static const int64_t bad_ids[] = {-1, ROWS, INT64_MIN, INT64_MAX, (int64_t)1 << 32};

/* ---- Arguments ---- */

static void wrong_arguments_for_tensors(skv_runtime *runtime)
{
    skv_tensor *tensor = NULL;
    int64_t ones[SKV_MAX_DIMS + 1];
    for (size_t i = 0; i < COUNT(ones); i++)
        ones[i] = 1;
    INVALID(skv_sparse_create(NULL, SKV_FLOAT32, SHAPE(1), &tensor));
    INVALID(skv_sparse_create(runtime, SKV_FLOAT32, SHAPE(1), NULL));
    INVALID(skv_sparse_create(runtime, (skv_dtype)99, SHAPE(1), &tensor));
    INVALID(skv_sparse_create(runtime, SKV_FLOAT32, 1, NULL, &tensor));
    INVALID(skv_sparse_create(runtime, SKV_FLOAT32, 0, ones, &tensor));
    INVALID(skv_sparse_create(runtime, SKV_FLOAT32, SKV_MAX_DIMS + 1, ones, &tensor));
    INVALID(skv_sparse_create(runtime, SKV_FLOAT32, SHAPE(-1, 2), &tensor));
    INVALID(skv_sparse_create(runtime, SKV_FLOAT32, SHAPE(2, -1), &tensor));
    INVALID(skv_sparse_create(runtime, SKV_FLOAT32, SHAPE(2, INT64_MAX, 4), &tensor));

    const float row[] = {5, 6};
    skv_tensor *not_sparse[] = {NULL, VECTOR(runtime, 1, 2), SKV_NO_GRADIENT};
    for (size_t i = 0; i < COUNT(not_sparse); i++) {
        CHECK(!skv_tensor_is_sparse(not_sparse[i]));
        CHECK(!skv_sparse_count(not_sparse[i]) && !skv_sparse_ids(not_sparse[i]));
        INVALID(skv_sparse_resize(not_sparse[i], 1));
        INVALID(skv_sparse_assign(not_sparse[i], 1, ones, row));
    }

    tensor = new_sparse_rows(runtime, SHAPE(5, 2), IDS(3), NUMBERS(1, 2));
    INVALID(skv_sparse_resize(tensor, -1));
    CHECK(skv_sparse_resize(tensor, INT64_MAX) != SKV_OK);
    INVALID(skv_sparse_assign(tensor, -1, ones, row));
    INVALID(skv_sparse_assign(tensor, 1, NULL, row));
    INVALID(skv_sparse_assign(tensor, 1, ones, NULL));
    LISTS(tensor, IDS(3), NUMBERS(1, 2));
}

static void wrong_arguments_for_fetches_and_retain(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *table = new_row_range(runtime, SHAPE(5, 2), 0, 5, 1);
    skv_tensor *out = new_sparse_rows(runtime, SHAPE(5, 2), IDS(3), NUMBERS(1, 2));
    skv_tensor *ids = new_ids(runtime, IDS(0, 1));
    skv_tensor *scalar = new_zeros(runtime, SKV_FLOAT32, 0, NULL);
    OK(skv_init(store, a, table, NULL));

    skv_tensor *wrong_ids[] = {NULL, SKV_NO_GRADIENT, VECTOR(runtime, 0, 1)};
    for (size_t i = 0; i < COUNT(wrong_ids); i++) {
        INVALID(skv_row_sparse_pull(store, a, out, wrong_ids[i], 0));
        INVALID(skv_sparse_retain(table, wrong_ids[i], out, 0));
    }
    skv_tensor *wrong_outs[] = {NULL,
                                SKV_NO_GRADIENT,
                                scalar,
                                new_sparse(runtime, SKV_FLOAT32, SHAPE(6, 2)),
                                new_sparse(runtime, SKV_FLOAT32, SHAPE(5, 3)),
                                new_zeros(runtime, SKV_FLOAT32, SHAPE(3, 2)),
                                new_zeros(runtime, SKV_FLOAT32, SHAPE(4, 1)),
                                new_zeros(runtime, SKV_FLOAT32, SHAPE(4))};
    for (size_t i = 0; i < COUNT(wrong_outs); i++) {
        INVALID(skv_row_sparse_pull(store, a, wrong_outs[i], ids, 0));
        INVALID(skv_row_sparse_pull_many(store, (skv_entry[]){{a, out}, {a, wrong_outs[i]}}, 2,
                                         &ids, 1, 0));
        INVALID(skv_sparse_retain(table, ids, wrong_outs[i], 0));
    }
    INVALID(skv_sparse_retain(NULL, ids, out, 0));
    INVALID(skv_sparse_retain(SKV_NO_GRADIENT, ids, out, 0));
    INVALID(skv_sparse_retain(scalar, ids, VECTOR(runtime, 0, 0), 0));
    INVALID(skv_row_sparse_pull(NULL, a, out, ids, 0));
    INVALID(skv_row_sparse_pull(store, skv_key_str(NULL), out, ids, 0));
    FAILS(SKV_ERR_NOT_FOUND, skv_row_sparse_pull(store, b, out, ids, 0));
    OK(skv_init(store, b, scalar, NULL));
    INVALID(skv_row_sparse_pull(store, b, VECTOR(runtime, 0, 0), ids, 0));

    skv_entry outs[] = {{a, out}, {a, table}, {a, table}};
    skv_tensor *lists[] = {ids, ids, NULL};
    INVALID(skv_row_sparse_pull_many(NULL, outs, 2, lists, 2, 0));
    INVALID(skv_row_sparse_pull_many(store, NULL, 2, lists, 2, 0));
    INVALID(skv_row_sparse_pull_many(store, outs, 2, NULL, 2, 0));
    INVALID(skv_row_sparse_pull_many(store, outs, 2, lists, 0, 0));
    INVALID(skv_row_sparse_pull_many(store, outs, 3, lists, 2, 0));
    INVALID(skv_row_sparse_pull_many(store, outs, 3, lists, 3, 0));
    INVALID(skv_row_sparse_pull_many(store, outs, 2, (skv_tensor *[]){ids, out}, 2, 0));

    INVALID(skv_push(store, a, wrong_outs[3], 0));
    INVALID(skv_push(store, a, new_sparse(runtime, SKV_FLOAT64, SHAPE(5, 2)), 0));
    INVALID(skv_pull(store, a, wrong_outs[4], 0));
    INVALID(skv_leave(NULL));
    LISTS(out, IDS(3), NUMBERS(1, 2));
    LISTS_RANGE(stored_rows(runtime, store, a), 0, 5, 1);
}

static void wrong_initializers(skv_runtime *runtime, skv_store *store)
{
    const skv_key_options good = {.size = sizeof good, .initializer = SKV_INIT_NORMAL, .scale = 1};
    skv_key_options wrong[] = {good, good, good, good, good};
    wrong[0].initializer = (skv_initializer)3;
    wrong[1].scale = -1;
    wrong[2].scale = NAN;
    wrong[3].scale = INFINITY;
    wrong[4].flags = 1;
    for (size_t i = 0; i < COUNT(wrong); i++)
        INVALID(skv_init(store, a, new_sparse(runtime, SKV_FLOAT32, SHAPE(5)), &wrong[i]));
    INVALID(skv_init(store, a, new_sparse(runtime, SKV_INT32, SHAPE(5)), &good));
    INVALID(skv_init(store, a, VECTOR(runtime, 1), &good));
    EQUAL(count_keys(store), 0);
}

static void wrong_optimizers_and_staleness(skv_runtime *runtime, skv_store *store)
{
    skv_optimizer adam = skv_adam(0.1);
    skv_optimizer adagrad = skv_adagrad(0.1);
    skv_optimizer wrong[] = {adam, adam, adam, adam, adam, adam, adam, adagrad, adagrad, adagrad};
    wrong[0].beta1 = 1;
    wrong[1].beta1 = -0.1;
    wrong[2].beta2 = 1;
    wrong[3].beta2 = NAN;
    wrong[4].epsilon = 0;
    wrong[5].momentum = 0.9;
    wrong[6].flags = 1U << 30;
    wrong[7].epsilon = -1;
    wrong[8].epsilon = NAN;
    wrong[9].beta1 = 0.9;
    for (size_t i = 0; i < COUNT(wrong); i++) {
        set_context("optimizer %zu", i);
        INVALID(skv_store_set_optimizer(store, &wrong[i]));
    }
    OK(skv_store_set_optimizer(store, &adam));
    CHECK(skv_store_set_hyperparameters(store, &adagrad) != SKV_OK);

    skv_store *other = NULL;
    skv_store_options options = {.size = sizeof options, .max_staleness = -1};
    INVALID(skv_store_create(runtime, "dist_async", &options, &other));
}

/* ---- Ids ---- */

static void check_names_id_and_range(skv_status status, int64_t id)
{
    char text[32];
    INVALID(status);
    snprintf(text, sizeof text, "%" PRId64, id);
    ERROR_MENTIONS(text);
    snprintf(text, sizeof text, "0 to %d", ROWS - 1);
    ERROR_MENTIONS(text);
}

static skv_tensor *new_table_of_ones(skv_runtime *runtime, bool sparse)
{
    return sparse ? new_row_range(runtime, SHAPE(ROWS), 0, ROWS, 1) : new_filled(runtime, ROWS, 1);
}

/* Only the last rank asks for the wrong id, and the others are not disturbed. */
static void a_bad_id_fails_only_its_fetch(skv_runtime *runtime, skv_store *store)
{
    OK(skv_init(store, a, new_table_of_ones(runtime, true), NULL));
    OK(skv_init(store, b, new_table_of_ones(runtime, false), NULL));
    for (size_t i = 0; i < 2 * COUNT(bad_ids) && job_rank() == job_size() - 1; i++) {
        skv_key key = i % 2 ? a : b;
        int64_t id = bad_ids[i / 2];
        skv_tensor *ids = new_ids(runtime, IDS(3, id, 0));
        skv_tensor *look_up = new_filled(runtime, 3, 0);
        check_names_id_and_range(skv_wait_read(pulled_rows(runtime, store, key, ids)), id);
        OK(skv_row_sparse_pull(store, key, look_up, ids, 0));
        check_names_id_and_range(skv_store_wait(store), id);
        INVALID(skv_wait_read(look_up));
        OK(skv_row_sparse_pull(store, key, look_up, new_ids(runtime, IDS(0, ROWS - 1, 0)), 0));
        HOLDS_ONLY(look_up, 1);
    }
    OK(skv_barrier(store));
    LISTS_RANGE(stored_rows(runtime, store, a), 0, ROWS, 1);
    LISTS_RANGE(stored_rows(runtime, store, b), 0, ROWS, 1);
}

static void a_bad_id_in_a_push_fails_the_round_everywhere(skv_runtime *runtime, skv_store *store)
{
    OK(skv_store_set_updater(store, add_gradient, NULL));
    OK(skv_init(store, a, new_table_of_ones(runtime, true), NULL));
    OK(skv_init(store, b, new_table_of_ones(runtime, false), NULL));
    for (size_t i = 0; i < 4; i++) {
        skv_key key = i % 2 ? a : b;
        int64_t id = job_rank() == job_size() - 1 ? bad_ids[i / 2] : 5;
        skv_tensor *value = new_sparse_rows(runtime, SHAPE(ROWS), IDS(3, id), NUMBERS(1, 1));
        OK(skv_pushpull(store, key, value, NULL, 0));
        check_names_id_and_range(skv_wait_read(value), bad_ids[i / 2]);
        INVALID(skv_wait_read(pulled_rows(runtime, store, key, new_ids(runtime, IDS(3)))));
        OK(skv_clear_failure(store, key));
        forget_failures(runtime);
        LISTS_RANGE(stored_rows(runtime, store, key), 0, ROWS, 1);
    }
}

static void a_bad_id_fails_retain(skv_runtime *runtime)
{
    skv_tensor *out = new_sparse(runtime, SKV_FLOAT32, SHAPE(ROWS));
    for (size_t i = 0; i < 2 * COUNT(bad_ids); i++) {
        int64_t id = bad_ids[i / 2];
        OK(skv_sparse_retain(new_table_of_ones(runtime, i % 2), new_ids(runtime, IDS(0, id)), out,
                             0));
        check_names_id_and_range(skv_wait_read(out), id);
        skv_tensor *input = new_sparse_rows(runtime, SHAPE(ROWS), IDS(0, id), NUMBERS(1, 1));
        OK(skv_sparse_retain(input, new_ids(runtime, IDS(0)), out, 0));
        check_names_id_and_range(skv_wait_read(out), id);
    }
    forget_failures(runtime);
}

/* The number of row-sparse ids is known only when they are read. */
static void a_look_up_needs_room_for_exactly_its_ids(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *table = new_table_of_ones(runtime, true);
    skv_tensor *look_up = new_filled(runtime, 3, 0);
    OK(skv_init(store, a, table, NULL));
    for (int count = 2; count <= 4; count += 2) {
        skv_tensor *ids = new_row_range(runtime, SHAPE(ROWS), 0, count, 0);
        OK(skv_row_sparse_pull(store, a, look_up, ids, 0));
        INVALID(skv_wait_write(look_up));
        OK(skv_sparse_retain(table, ids, look_up, 0));
        INVALID(skv_wait_write(look_up));
    }
    forget_failures(runtime);
}

static void ids_that_failed_pass_on_their_failure(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *table = new_table_of_ones(runtime, true);
    skv_tensor *ids = new_ids(runtime, IDS(0));
    OK(skv_init(store, a, table, NULL));
    submit_failure(runtime, ids);
    FAILS(SKV_ERR_TASK, skv_wait_read(pulled_rows(runtime, store, a, ids)));
    ERROR_MENTIONS(FAILURE_TEXT);
    OK(skv_sparse_retain(table, ids, table, 0));
    FAILS(SKV_ERR_TASK, skv_wait_read(table));
    forget_failures(runtime);
    LISTS_RANGE(stored_rows(runtime, store, a), 0, ROWS, 1);
}

static skv_status fail_on_row_seven(const skv_update *update, void *user)
{
    for (int64_t i = 0; i < update->row_count; i++)
        if (update->row_ids[i] == 7)
            return skv_fail(SKV_ERR_TASK, FAILURE_TEXT);
    return add_gradient(update, user);
}

static void a_failure_on_one_slice_fails_pulls_of_any_row(skv_runtime *runtime, skv_store *store)
{
    const skv_key table = skv_key_str("marked");
    OK(skv_store_set_updater(store, fail_on_row_seven, NULL));
    OK(skv_init(store, table, new_sparse(runtime, SKV_FLOAT32, SHAPE(100, 1)), NULL));
    OK(skv_push(store, table, new_row_range(runtime, SHAPE(100, 1), 0, 10, 1), 0));
    for (int64_t id = 0; id < 10; id++)
        FAILS(SKV_ERR_TASK,
              skv_wait_read(pulled_rows(runtime, store, table, new_ids(runtime, 1, &id))));
    forget_failures(runtime);
}

static void an_epsilon_that_vanishes_in_float32_is_refused(skv_runtime *runtime, skv_store *store)
{
    (void)runtime;
    skv_optimizer adagrad = skv_adagrad(1);
    adagrad.epsilon = 1e-50;
    INVALID(skv_store_set_optimizer(store, &adagrad));
    ERROR_MENTIONS("epsilon");
}

SUITE(RUNTIME_TEST(wrong_arguments_for_tensors, ALONE),
      STORE_TEST(wrong_arguments_for_fetches_and_retain, ALONE),
      STORE_TEST(wrong_initializers, ALONE), STORE_TEST(wrong_optimizers_and_staleness, ALONE),
      STORE_TEST(a_bad_id_fails_only_its_fetch, ALONE | RANKS(2)),
      STORE_TEST(a_bad_id_in_a_push_fails_the_round_everywhere, ALONE | RANKS(3)),
      RUNTIME_TEST(a_bad_id_fails_retain, ALONE),
      STORE_TEST(a_look_up_needs_room_for_exactly_its_ids, ALONE),
      STORE_TEST(ids_that_failed_pass_on_their_failure, ALONE | RANKS(2)),
      STORE_TEST(a_failure_on_one_slice_fails_pulls_of_any_row, ALONE | RANKS(2)),
      STORE_TEST(an_epsilon_that_vanishes_in_float32_is_refused, ALONE))
