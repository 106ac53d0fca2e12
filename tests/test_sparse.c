/* Row-sparse values, keys and fetches with known answers. */
#include "sparse_fixtures.h"

static const skv_key a = {"a", 0};
static const skv_key b = {"b", 0};

static skv_tensor *three_of_five_rows(skv_runtime *runtime)
{
    return new_sparse_rows(runtime, SHAPE(5, 2), IDS(0, 1, 4), NUMBERS(1, 2, 3, 4, 7, 8));
}

static skv_tensor *five_dense_rows(skv_runtime *runtime)
{
    return new_dense(runtime, SHAPE(5, 2), NUMBERS(1, 2, 3, 4, 0, 0, 0, 0, 7, 8));
}

/* [[4,2],[4,0]] */
static skv_tensor *square_of_ids(skv_runtime *runtime)
{
    skv_tensor *ids = new_zeros(runtime, SKV_INT32, SHAPE(2, 2));
    set_elements(ids, NUMBERS(4, 2, 4, 0));
    return ids;
}

/* A row-sparse key a and a dense key b with the same value. */
static void init_both_kinds(skv_runtime *runtime, skv_store *store)
{
    OK(skv_init(store, a, three_of_five_rows(runtime), NULL));
    OK(skv_init(store, b, five_dense_rows(runtime), NULL));
}

/* ---- Tensors ---- */

static void resizing_keeps_the_first_rows_and_adds_zeros(skv_runtime *runtime)
{
    skv_tensor *tensor = new_sparse(runtime, SKV_FLOAT32, SHAPE(5, 2));
    CHECK(skv_tensor_is_sparse(tensor));
    LISTS(tensor, NO_ROWS);
    float rows[] = {1, 2, 3, 4};
    OK(skv_sparse_assign(tensor, 2, (int64_t[]){4, 1}, rows));
    rows[0] = 9;
    LISTS(tensor, IDS(4, 1), NUMBERS(1, 2, 3, 4));
    OK(skv_sparse_resize(tensor, 1));
    OK(skv_sparse_resize(tensor, 3));
    LISTS(tensor, IDS(4, 0, 0), NUMBERS(1, 2, 0, 0, 0, 0));
    OK(skv_sparse_assign(tensor, 1, skv_sparse_ids(tensor), skv_tensor_data(tensor)));
    LISTS(tensor, IDS(4), NUMBERS(1, 2));
    OK(skv_sparse_assign(tensor, 0, NULL, NULL));
    LISTS(tensor, NO_ROWS);
}

static void retain_takes_rows_in_both_forms(skv_runtime *runtime)
{
    skv_tensor *inputs[] = {
        three_of_five_rows(runtime), five_dense_rows(runtime),
        new_sparse_rows(runtime, SHAPE(5, 2), IDS(4, 0, 4), NUMBERS(3, 3, 1, 2, 4, 5))};
    skv_tensor *ids = square_of_ids(runtime);
    for (size_t i = 0; i < COUNT(inputs); i++) {
        skv_tensor *rows = new_sparse(runtime, SKV_FLOAT16, SHAPE(5, 2));
        skv_tensor *look_up = new_zeros(runtime, SKV_INT64, SHAPE(2, 2, 2));
        OK(skv_sparse_retain(inputs[i], ids, rows, 0));
        OK(skv_sparse_retain(inputs[i], ids, look_up, 0));
        LISTS(rows, IDS(0, 2, 4), NUMBERS(1, 2, 0, 0, 7, 8));
        HOLDS(look_up, 7, 8, 0, 0, 7, 8, 1, 2);
        OK(skv_sparse_retain(inputs[i], new_ids(runtime, 0, NULL), rows, 0));
        LISTS(rows, NO_ROWS);
    }
    OK(skv_sparse_retain(inputs[0], ids, inputs[0], 0));
    LISTS(inputs[0], IDS(0, 2, 4), NUMBERS(1, 2, 0, 0, 7, 8));
    OK(skv_sparse_retain(inputs[2], inputs[2], inputs[2], 0));
    LISTS(inputs[2], IDS(0, 4), NUMBERS(1, 2, 7, 8));
}

/* ---- Fetches ---- */

static void a_fetch_gives_distinct_rows_or_a_look_up(skv_runtime *runtime, skv_store *store)
{
    init_both_kinds(runtime, store);
    skv_tensor *ids = square_of_ids(runtime);
    skv_tensor *sparse_ids =
        new_sparse_rows(runtime, SHAPE(9), IDS(4, 2, 4, 0), NUMBERS(0, 0, 0, 0));
    for (int i = 0; i < 4; i++) {
        skv_key key = i % 2 ? a : b;
        skv_tensor *rows = new_sparse_rows(runtime, SHAPE(5, 2), IDS(3), NUMBERS(9, 9));
        skv_tensor *flat = new_zeros(runtime, SKV_FLOAT64, SHAPE(4, 2));
        skv_tensor *square = new_zeros(runtime, SKV_BFLOAT16, SHAPE(2, 2, 2));
        skv_entry outs[] = {{key, rows}, {key, flat}, {key, square}};
        OK(skv_row_sparse_pull_many(store, outs, COUNT(outs), i < 2 ? &ids : &sparse_ids, 1, 0));
        LISTS(rows, IDS(0, 2, 4), NUMBERS(1, 2, 0, 0, 7, 8));
        HOLDS(flat, 7, 8, 0, 0, 7, 8, 1, 2);
        HOLDS(square, 7, 8, 0, 0, 7, 8, 1, 2);
    }
    HOLDS(ids, 4, 2, 4, 0);
    LISTS(stored_rows(runtime, store, a), IDS(0, 1, 4), NUMBERS(1, 2, 3, 4, 7, 8));
}

static void ids_and_tables_may_be_empty(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *none = new_ids(runtime, 0, NULL);
    skv_tensor *out = three_of_five_rows(runtime);
    OK(skv_init(store, a, out, NULL));
    OK(skv_row_sparse_pull(store, a, out, none, 0));
    LISTS(out, NO_ROWS);
    OK(skv_row_sparse_pull(store, a, new_zeros(runtime, SKV_FLOAT32, SHAPE(0, 2)), none, 0));
    OK(skv_row_sparse_pull_many(store, NULL, 0, NULL, 0, 0));

    OK(skv_init(store, b, out, NULL));
    LISTS(pulled_rows(runtime, store, b, new_ids(runtime, IDS(3, 1))), IDS(1, 3),
          NUMBERS(0, 0, 0, 0));
    LISTS(stored_rows(runtime, store, b), NO_ROWS);

    skv_tensor *one_row = new_filled(runtime, 2, 9);
    OK(skv_row_sparse_pull(store, a, one_row, new_zeros(runtime, SKV_INT64, 0, NULL), 0));
    HOLDS(one_row, 1, 2);
}

static void each_output_may_have_its_own_ids(skv_runtime *runtime, skv_store *store)
{
    init_both_kinds(runtime, store);
    skv_tensor *ids[] = {new_ids(runtime, IDS(1)), new_ids(runtime, IDS(4)),
                         new_ids(runtime, IDS(0))};
    skv_entry outs[] = {{a, three_of_five_rows(runtime)},
                        {b, three_of_five_rows(runtime)},
                        {a, three_of_five_rows(runtime)}};
    OK(skv_row_sparse_pull_many(store, outs, 3, ids, 3, 0));
    LISTS(outs[0].tensor, IDS(1), NUMBERS(3, 4));
    LISTS(outs[1].tensor, IDS(4), NUMBERS(7, 8));
    LISTS(outs[2].tensor, IDS(0), NUMBERS(1, 2));
}

static void an_output_may_be_its_own_ids(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *gradient = new_sparse_rows(runtime, SHAPE(5, 2), IDS(4, 2), NUMBERS(0, 0, 1, 1));
    OK(skv_store_set_updater(store, add_gradient, NULL));
    OK(skv_init(store, a, three_of_five_rows(runtime), NULL));
    OK(skv_push(store, a, gradient, 0));
    OK(skv_row_sparse_pull(store, a, gradient, gradient, 0));
    LISTS(gradient, IDS(2, 4), NUMBERS(job_size(), job_size(), 7, 8));

    skv_tensor *ids = new_ids(runtime, IDS(2, 0, 2, 1));
    OK(skv_init(store, b, new_ids(runtime, IDS(1, 2, 0)), NULL));
    OK(skv_row_sparse_pull(store, b, ids, ids, 0));
    OK(skv_row_sparse_pull(store, b, ids, ids, 0));
    HOLDS(ids, 1, 2, 1, 0);
}

/* Lists each row that the dense ids name, with ones. */
static skv_status compute_gradient(void *const *data, void *argument)
{
    const int64_t *ids = data[1];
    int64_t count = *(const int64_t *)argument;
    OK(skv_sparse_resize(data[0], count));
    OK(skv_copy(skv_sparse_ids(data[0]), ids, (size_t)count * sizeof *ids));
    fill_elements(data[0], 1);
    return SKV_OK;
}

static void ids_and_row_counts_come_from_earlier_tasks(skv_runtime *runtime, skv_store *store)
{
    int64_t count = 1000;
    skv_tensor *ids = new_zeros(runtime, SKV_INT64, SHAPE(count));
    skv_tensor *gradient = new_sparse(runtime, SKV_FLOAT32, SHAPE(5, 2));
    skv_tensor *retained = new_sparse(runtime, SKV_FLOAT32, SHAPE(5, 2));
    skv_use uses[] = {{gradient, SKV_WRITE}, {ids, SKV_READ}};
    skv_task task = {.size = sizeof task,
                     .function = compute_gradient,
                     .argument = &count,
                     .uses = uses,
                     .use_count = COUNT(uses)};
    OK(skv_store_set_updater(store, add_gradient, NULL));
    OK(skv_init(store, a, three_of_five_rows(runtime), NULL));

    struct gate gate;
    close_gate(&gate, runtime, ids, SKV_WRITE);
    submit_fill(runtime, ids, 4);
    skv_tensor *before = pulled_rows(runtime, store, a, ids);
    OK(skv_submit(runtime, &task));
    submit_fill(runtime, ids, 1);
    OK(skv_push(store, a, gradient, 0));
    skv_tensor *after = pulled_rows(runtime, store, a, gradient);
    OK(skv_sparse_retain(gradient, gradient, retained, 0));
    open_gate(&gate);

    LISTS(before, IDS(4), NUMBERS(7, 8));
    LISTS(after, IDS(4), NUMBERS(7 + count * job_size(), 8 + count * job_size()));
    LISTS(retained, IDS(4), NUMBERS(count, count));
    OK(skv_wait_all(runtime));
}

/* ---- Sums ---- */

static void a_sum_lists_the_union_of_its_rows(skv_runtime *runtime, skv_store *store)
{
    double n = job_size();
    skv_entry values[] = {
        {a, new_sparse_rows(runtime, SHAPE(5, 2), IDS(0, 2), NUMBERS(1, 1, 2, 2))},
        {a, new_sparse_rows(runtime, SHAPE(5, 2), IDS(2, 3), NUMBERS(-2, -2, 5, 5))}};
    OK(skv_init(store, a, three_of_five_rows(runtime), NULL));
    OK(skv_pushpull_many(store, values, 2, NULL, 0, 0));
    for (size_t i = 0; i < COUNT(values); i++)
        LISTS(values[i].tensor, IDS(0, 2, 3), NUMBERS(n, n, 0, 0, 5 * n, 5 * n));

    values[0].tensor = five_dense_rows(runtime);
    values[1].tensor = new_sparse_rows(runtime, SHAPE(5, 2), IDS(0), NUMBERS(-1, -2));
    OK(skv_push_many(store, values, 2, 0));
    LISTS(stored_rows(runtime, store, a), IDS(0, 1, 2, 3, 4),
          NUMBERS(0, 0, 3 * n, 4 * n, 0, 0, 0, 0, 7 * n, 8 * n));
}

static void a_push_with_no_rule_replaces_every_row(skv_runtime *runtime, skv_store *store)
{
    OK(skv_init(store, a, new_row_range(runtime, SHAPE(2), 0, 2, 9), NULL));
    OK(skv_init(store, b, VECTOR(runtime, 9, 9), NULL));
    skv_tensor *one_row = new_sparse_rows(runtime, SHAPE(2), IDS(1), NUMBERS(4));
    OK(skv_push_many(store, (skv_entry[]){{a, one_row}, {b, one_row}}, 2, 0));
    LISTS(stored_rows(runtime, store, a), IDS(1), NUMBERS(4 * job_size()));
    LISTS(stored_rows(runtime, store, b), IDS(0, 1), NUMBERS(0, 4 * job_size()));
    PULLS(runtime, store, a, 0, 4 * job_size());
    CHECK(describe_key(store, a).is_sparse && !describe_key(store, b).is_sparse);

    OK(skv_push(store, a, new_sparse_rows(runtime, SHAPE(2), NO_ROWS), 0));
    LISTS(stored_rows(runtime, store, a), NO_ROWS);
}

static void broadcast_gives_the_rows_of_the_root(skv_runtime *runtime, skv_store *store)
{
    for (int root = 0; root < job_size(); root++) {
        skv_tensor *value =
            new_row_range(runtime, SHAPE(50, 3), job_rank(), 10 + job_rank(), job_rank() + 1);
        OK(skv_broadcast(store, a, value, NULL, root, 0));
        LISTS_RANGE(value, root, 10 + root, root + 1);
    }
}

/* ---- Updates ---- */

static void a_rank_may_push_no_rows(skv_runtime *runtime, skv_store *store)
{
    skv_optimizer sgd = skv_sgd(1);
    skv_tensor *none = new_sparse_rows(runtime, SHAPE(4, 1), NO_ROWS);
    skv_tensor *one_row = new_sparse_rows(runtime, SHAPE(4, 1), IDS(2), NUMBERS(3));
    OK(skv_store_set_optimizer(store, &sgd));
    OK(skv_init(store, a, new_row_range(runtime, SHAPE(4, 1), 0, 4, 1), NULL));
    OK(skv_push(store, a, job_rank() == 1 ? one_row : none, 0));
    PULLS(runtime, store, a, 1, 1, -2, 1);
    OK(skv_push(store, a, none, 0));
    PULLS(runtime, store, a, 1, 1, -2, 1);
}

static void momentum_moves_other_rows_only_if_not_lazy(skv_runtime *runtime, skv_store *store)
{
    skv_optimizer sgd = skv_sgd(0.1);
    sgd.momentum = 0.9;
    for (int i = 0; i < 4; i++) {
        sgd.flags = i % 2 ? SKV_OPTIMIZER_NOT_LAZY : 0;
        OK(skv_store_set_optimizer(store, &sgd));
        OK(skv_init(store, a,
                    i < 2 ? VECTOR(runtime, 1, 1) : new_row_range(runtime, SHAPE(2), 0, 2, 1),
                    NULL));
        OK(skv_push(store, a, new_sparse_rows(runtime, SHAPE(2), IDS(0), NUMBERS(1)), 0));
        OK(skv_push(store, a, new_sparse_rows(runtime, SHAPE(2), IDS(1), NUMBERS(1)), 0));
        PULLS_ABOUT(runtime, store, a, sgd.flags ? 0.81 : 0.9, 0.9);
        OK(skv_delete(store, a));
    }
}

static void adam_and_adagrad_give_known_values(skv_runtime *runtime, skv_store *store)
{
    skv_optimizer adam = skv_adam(0.1);
    skv_optimizer adagrad = skv_adagrad(0.1);
    adagrad.epsilon = 1e-6;
    skv_tensor *ones = new_row_range(runtime, SHAPE(2), 0, 2, 1);
    skv_tensor *first_row = new_sparse_rows(runtime, SHAPE(2), IDS(0), NUMBERS(0.5));
    OK(skv_store_set_optimizer(store, &adagrad));
    OK(skv_init(store, a, ones, NULL));
    OK(skv_push(store, a, first_row, 0));
    PULLS_ABOUT(runtime, store, a, 0.9000002, 1);
    OK(skv_push(store, a, first_row, 0));
    PULLS_ABOUT(runtime, store, a, 0.8292896, 1);

    /* The second row's first update has t = 3: a round with no rows counts, an absent one not. */
    OK(skv_store_set_optimizer(store, &adam));
    OK(skv_init(store, b, ones, NULL));
    OK(skv_push(store, b, first_row, 0));
    OK(skv_push(store, b, new_sparse_rows(runtime, SHAPE(2), NO_ROWS), 0));
    OK(skv_push(store, b, SKV_NO_GRADIENT, 0));
    OK(skv_push(store, b, new_sparse_rows(runtime, SHAPE(2), IDS(1), NUMBERS(0.5)), 0));
    PULLS_ABOUT(runtime, store, b, 0.9, 0.9361186);
}

SUITE(RUNTIME_TEST(resizing_keeps_the_first_rows_and_adds_zeros, ALONE),
      RUNTIME_TEST(retain_takes_rows_in_both_forms, ALONE),
      STORE_TEST(a_fetch_gives_distinct_rows_or_a_look_up, ALONE | RANKS(3)),
      STORE_TEST(ids_and_tables_may_be_empty, ALONE | RANKS(2)),
      STORE_TEST(each_output_may_have_its_own_ids, ALONE),
      STORE_TEST(an_output_may_be_its_own_ids, ALONE | RANKS(2)),
      STORE_TEST(ids_and_row_counts_come_from_earlier_tasks, ALONE | RANKS(2)),
      STORE_TEST(a_sum_lists_the_union_of_its_rows, ALONE),
      STORE_TEST(a_push_with_no_rule_replaces_every_row, ALONE | RANKS(2)),
      STORE_TEST(broadcast_gives_the_rows_of_the_root, ALONE | RANKS(3)),
      STORE_TEST(a_rank_may_push_no_rows, RANKS(2)),
      STORE_TEST(momentum_moves_other_rows_only_if_not_lazy, ALONE),
      STORE_TEST(adam_and_adagrad_give_known_values, ALONE))
