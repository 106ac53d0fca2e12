/* The mean, clipping by value, master weights and changing hyper-parameters, with known answers. */
#include "gradient_fixtures.h"

#include <math.h>

static const skv_key weight = {"weight", 0};
static const skv_key table = {"table", 0};

/* ---- The mean, and clipping by value ---- */

static void the_mean_counts_absent_ranks_but_not_values(skv_runtime *runtime, skv_store *store)
{
    double ranks = job_size();
    skv_tensor *gradient = VECTOR(runtime, 6 * (job_rank() + 1), -3, 0);
    use_gradient_options(store, true, 0);
    OK(skv_broadcast(store, weight, VECTOR(runtime, 3, 6, 9), NULL, 0, 0));
    PULLS(runtime, store, weight, 3, 6, 9);
    OK(skv_push_many(store, (skv_entry[]){{weight, gradient}, {weight, gradient}}, 2, 0));
    PULLS(runtime, store, weight, 6 * (ranks + 1), -6, 0);
    OK(skv_push(store, weight, from_last_rank(gradient), 0));
    PULLS(runtime, store, weight, 6, -3 / ranks, 0);

    OK(skv_init(store, table, new_sparse(runtime, SKV_FLOAT32, SHAPE(9)), NULL));
    OK(skv_push(store, table, new_row_range(runtime, SHAPE(9), job_rank(), 1, 6), 0));
    LISTS_RANGE(stored_rows(runtime, store, table), 0, job_size(), 6 / ranks);
}

static void a_mean_of_halves_does_not_overflow(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *large = VECTOR_OF(runtime, SKV_FLOAT16, 60000, -60000);
    use_gradient_options(store, true, 0);
    OK(skv_init(store, weight, large, NULL));
    OK(skv_pushpull(store, weight, large, NULL, 0));
    HOLDS(large, 60000, -60000);
}

static void keys_choose_their_own_gradient_options(skv_runtime *runtime, skv_store *store)
{
    const skv_key metric = skv_key_str("metric");
    const skv_key counter = skv_key_str("counter");
    const skv_gradient_options plain = {.size = sizeof plain};
    const skv_gradient_options mean = {.size = sizeof mean, .mean = 1};
    skv_entry sixes[] = {{weight, VECTOR(runtime, 6)},
                         {metric, VECTOR(runtime, 6)},
                         {counter, VECTOR_OF(runtime, SKV_INT32, 6)}};
    OK(skv_init_many(store, sixes, COUNT(sixes), NULL));
    OK(skv_key_set_replace(store, metric));
    use_gradient_options(store, true, 5);
    OK(skv_push_many(store, sixes, COUNT(sixes), 0));
    PULLS(runtime, store, weight, 5);
    PULLS(runtime, store, metric, 6 * job_size());
    PULLS(runtime, store, counter, 6 * job_size());

    OK(skv_key_set_gradient_options(store, weight, &plain));
    OK(skv_key_set_gradient_options(store, metric, &mean));
    OK(skv_push_many(store, sixes, COUNT(sixes), 0));
    PULLS(runtime, store, weight, 6 * job_size());
    PULLS(runtime, store, metric, 6);

    OK(skv_key_set_gradient_options(store, weight, NULL));
    OK(skv_push_many(store, sixes, COUNT(sixes), 0));
    PULLS(runtime, store, weight, 5);
    OK(skv_store_set_gradient_options(store, NULL));
    OK(skv_push_many(store, sixes, COUNT(sixes), 0));
    PULLS(runtime, store, weight, 6 * job_size());
}

static void clipping_follows_the_scale_and_precedes_decay(skv_runtime *runtime, skv_store *store)
{
    skv_optimizer sgd = skv_sgd(0.1);
    sgd.gradient_scale = 0.5;
    sgd.weight_decay = 0.1;
    use_optimizer(store, sgd);
    use_gradient_options(store, true, 2);
    OK(skv_init(store, weight, new_filled(runtime, 4, 1), NULL));
    OK(skv_push(store, weight, VECTOR(runtime, 8, -8, 3, INFINITY), 0));
    PULLS_ABOUT(runtime, store, weight, 0.79, 1.19, 0.84, 0.79);
}

static void an_updater_gets_the_clipped_total_with_its_nans(skv_runtime *runtime, skv_store *store)
{
    OK(skv_store_set_updater(store, add_gradient, NULL));
    use_gradient_options(store, false, 2);
    OK(skv_init(store, weight, new_filled(runtime, 3, 10), NULL));
    skv_tensor *gradient = VECTOR(runtime, 1.5, NAN, -0.5);
    OK(skv_push_many(store, (skv_entry[]){{weight, gradient}, {weight, gradient}}, 2, 0));
    skv_tensor *result = pulled(runtime, store, weight);
    CHECK(element_of(result, 0) == 12 && element_of(result, 2) == 9);
    CHECK(isnan(element_of(result, 1)));
}

static void a_step_is_clipped_once_as_its_commit_says(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *gradient = VECTOR(runtime, 3, 1);
    OK(skv_init(store, weight, gradient, NULL));
    use_gradient_options(store, false, 0.5);
    OK(skv_step_begin(store));
    OK(skv_push(store, weight, gradient, 0));
    OK(skv_push(store, weight, gradient, 0));
    use_gradient_options(store, true, 5);
    OK(skv_step_commit(store, NULL));
    PULLS(runtime, store, weight, 5, 2);
}

static void wrong_gradient_options_are_refused(skv_runtime *runtime, skv_store *store)
{
    const skv_key counter = skv_key_str("counter");
    skv_gradient_options options = {.size = sizeof options, .mean = 1, .clip_value = -1};
    OK(skv_init(store, weight, VECTOR(runtime, 0), NULL));
    OK(skv_init(store, counter, VECTOR_OF(runtime, SKV_INT64, 0), NULL));
    use_gradient_options(store, false, 3);
    INVALID(skv_store_set_gradient_options(store, &options));
    ERROR_MENTIONS("clip_value");
    options.clip_value = NAN;
    INVALID(skv_key_set_gradient_options(store, weight, &options));
    ERROR_MENTIONS("clip_value");
    options.clip_value = 1;
    CHECK(skv_key_set_gradient_options(store, counter, &options) != SKV_OK);
    ERROR_MENTIONS("int64");
    FAILS(SKV_ERR_NOT_FOUND, skv_key_set_gradient_options(store, table, &options));
    INVALID(skv_store_set_gradient_options(NULL, &options));
    options.size = 0;
    INVALID(skv_store_set_gradient_options(store, &options));

    OK(skv_push(store, weight, VECTOR(runtime, 7), 0));
    PULLS(runtime, store, weight, 3);
}

/* ---- Master weights ---- */

static void push_often(skv_store *store, skv_key key, skv_tensor *gradient, int pushes)
{
    for (int i = 0; i < pushes; i++)
        OK(skv_push(store, key, from_last_rank(gradient), 0));
}

static skv_tensor *half_row(skv_runtime *runtime, skv_dtype dtype, double number)
{
    skv_tensor *rows = new_sparse(runtime, dtype, SHAPE(1000, 1));
    OK(skv_sparse_assign(rows, 1, (const int64_t[]){7}, &(uint16_t){0}));
    fill_elements(rows, number);
    return rows;
}

static void master_weights_keep_small_updates(skv_runtime *runtime, skv_store *store)
{
    static const struct {
        skv_dtype dtype;
        uint32_t flags;
        double expected; /* the nearest to 0.99, or 1 */
    } cases[] = {{SKV_FLOAT16, 0, 0.990234375},
                 {SKV_BFLOAT16, 0, 0.98828125},
                 {SKV_FLOAT16, SKV_OPTIMIZER_NO_MASTER_WEIGHTS, 1}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        skv_tensor *ones = VECTOR_OF(runtime, cases[i].dtype, 1, 1, 1, 1, 1);
        skv_tensor *row = half_row(runtime, cases[i].dtype, 1);
        skv_optimizer sgd = skv_sgd(1e-4);
        sgd.flags = cases[i].flags;
        use_optimizer(store, sgd);
        OK(skv_init_many(store, (skv_entry[]){{weight, ones}, {table, row}}, 2, NULL));
        push_often(store, weight, ones, 100);
        HOLDS_ONLY(pulled(runtime, store, weight), cases[i].expected);
        OK(skv_store_set_learning_rate(store, 2e-4));
        push_often(store, table, row, 50);
        LISTS(stored_rows(runtime, store, table), IDS(7), NUMBERS(cases[i].expected));
        OK(skv_delete(store, weight));
        OK(skv_delete(store, table));
    }
}

/* Between 1024 and 2048, float16 has only whole numbers. */
static void the_master_outlasts_rules_but_not_new_values(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *start = VECTOR_OF(runtime, SKV_FLOAT16, 1500);
    skv_tensor *ascent = VECTOR_OF(runtime, SKV_FLOAT16, -0.375);
    skv_optimizer sgd = skv_sgd(1);
    OK(skv_init(store, weight, start, NULL));
    OK(skv_store_set_updater(store, add_gradient, NULL));
    push_often(store, weight, VECTOR_OF(runtime, SKV_FLOAT16, 0.375), 1);
    PULLS(runtime, store, weight, 1500);
    use_optimizer(store, sgd);
    push_often(store, weight, ascent, 1);
    PULLS(runtime, store, weight, 1501);

    push_often(store, weight, ascent, 7); /* 1503.375 */
    OK(skv_overwrite(store, weight, start, 0));
    push_often(store, weight, ascent, 1);
    PULLS(runtime, store, weight, 1500);

    sgd.flags = SKV_OPTIMIZER_NO_MASTER_WEIGHTS;
    OK(skv_store_set_hyperparameters(store, &sgd));
    push_often(store, weight, ascent, 1);
    sgd.flags = 0;
    OK(skv_store_set_hyperparameters(store, &sgd));
    push_often(store, weight, ascent, 1);
    PULLS(runtime, store, weight, 1500);
    push_often(store, weight, ascent, 1);
    PULLS(runtime, store, weight, 1501);
}

/* ---- Changes in mid-run ---- */

enum {
    SPREAD_ELEMENTS = 24 /* in slices of two, so that every rank owns some */
};

static void push_filled(skv_runtime *runtime, skv_store *store, skv_tensor *dense, double number)
{
    skv_entry gradients[] = {
        {weight, dense},
        {table, new_row_range(runtime, SHAPE(SPREAD_ELEMENTS), 0, SPREAD_ELEMENTS, number)}};
    submit_fill(runtime, dense, number);
    OK(skv_push_many(store, gradients, COUNT(gradients), 0));
}

/* AdaGrad's sum of squares goes 9, 25, 169, if it lasts. No push can start before the last
 * setting has changed. */
static void train_with_changing_settings(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *dense = new_filled(runtime, SPREAD_ELEMENTS, 0);
    skv_optimizer adagrad = skv_adagrad(13);
    adagrad.gradient_scale = 2;
    struct gate gate;
    close_gate(&gate, runtime, dense, SKV_READ_WRITE);
    push_filled(runtime, store, dense, 3); /* w = -1 */
    OK(skv_store_set_learning_rate(store, 5));
    use_gradient_options(store, true, 0);
    push_filled(runtime, store, dense, 4 * job_size()); /* w -= 5 * 4 / 5 */
    OK(skv_store_set_hyperparameters(store, &adagrad));
    use_gradient_options(store, false, 12);
    push_filled(runtime, store, dense, 7); /* w -= 13 * 12 / 13 */
    OK(skv_store_set_learning_rate(store, 1000));
    use_gradient_options(store, false, 0.001);
    open_gate(&gate);
    OK(skv_store_wait(store));
}

static void settings_reach_owners_that_take_no_part(skv_runtime *runtime)
{
    for (int i = 0; i < 3; i++) {
        bool others_leave = i < 2;
        skv_store *store = open_store(runtime, i == 0 ? "dist_sync" : "dist_async", 8);
        set_context("%s%s", skv_store_type(store), others_leave ? ", with ranks that left" : "");
        use_optimizer(store, skv_adagrad(1));
        OK(skv_init(store, weight, new_filled(runtime, SPREAD_ELEMENTS, 0), NULL));
        OK(skv_init(store, table, new_sparse(runtime, SKV_FLOAT32, SHAPE(SPREAD_ELEMENTS)), NULL));
        if (is_last_rank())
            train_with_changing_settings(runtime, store);
        OK(others_leave ? skv_leave(store) : skv_barrier(store));
        HOLDS_ONLY(pulled(runtime, store, weight), -17);
        HOLDS_ONLY(pulled(runtime, store, table), -17);
        OK(skv_store_destroy(store));
    }
}

/* ---- Ranks that disagree ---- */

static void check_round_is_a_mismatch(skv_runtime *runtime, skv_store *store, const char *cause)
{
    OK(skv_push(store, weight, new_filled(runtime, 6, 1), 0));
    FAILS(SKV_ERR_MISMATCH, skv_store_wait(store));
    ERROR_MENTIONS("key \"weight\"");
    ERROR_MENTIONS(cause);
    OK(skv_store_set_gradient_options(store, NULL));
    OK(skv_store_set_compression(store, NULL));
    OK(skv_clear_failure(store, weight));
    HOLDS_ONLY(pulled(runtime, store, weight), 5);
    forget_failures(runtime);
}

static void ranks_that_treat_gradients_differently_are_told(skv_runtime *runtime, skv_store *store)
{
    OK(skv_init(store, weight, new_filled(runtime, 6, 5), NULL));
    use_gradient_options(store, is_last_rank(), 0);
    check_round_is_a_mismatch(runtime, store, "mean");
    use_gradient_options(store, false, is_last_rank() ? 2 : 3);
    check_round_is_a_mismatch(runtime, store, "clip");
    if (!can_compress(store))
        return;
    use_compression(store, is_last_rank() ? SKV_COMPRESS_BFLOAT16 : SKV_COMPRESS_NONE, 0);
    check_round_is_a_mismatch(runtime, store, "compress");
    use_compression(store, is_last_rank() ? SKV_COMPRESS_BFLOAT16 : SKV_COMPRESS_FLOAT16, 0);
    check_round_is_a_mismatch(runtime, store, "compress");
    use_compression(store, is_last_rank() ? SKV_COMPRESS_NONE : SKV_COMPRESS_1BIT, 0);
    check_round_is_a_mismatch(runtime, store, "compress");
    use_compression(store, SKV_COMPRESS_2BIT, is_last_rank() ? 0.5 : 0.25);
    check_round_is_a_mismatch(runtime, store, "compress");
}

/* Without a rule a commit replaces the value, and with it any mark that the key has. */
static void a_commit_never_gives_part_of_its_sum(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *ones = new_filled(runtime, 6, 1);
    skv_tensor *out = new_filled(runtime, 6, 0);
    OK(skv_init(store, weight, new_filled(runtime, 6, 5), NULL));
    for (int busier = 0; busier < job_size(); busier++) {
        set_context("%s, where rank %d pushes once more", skv_store_type(store), busier);
        OK(skv_step_begin(store));
        OK(skv_pushpull(store, weight, ones, out, 0));
        if (job_rank() == busier)
            OK(skv_push(store, weight, ones, 0));
        OK(skv_step_commit(store, NULL));
        FAILS(SKV_ERR_MISMATCH, skv_leave(store));
        FAILS(SKV_ERR_MISMATCH, skv_wait_read(out));
        OK(skv_clear_failure(store, weight));
        HOLDS_ONLY(pulled(runtime, store, weight), 5);
        forget_failures(runtime);
    }
    step_with(store, weight, ones, COMMIT());
    HOLDS_ONLY(pulled(runtime, store, weight), job_size());
}

static void a_mismatch_inside_a_step_lasts_as_long_as_the_step(skv_runtime *runtime,
                                                               skv_store *store)
{
    skv_tensor *ones = new_filled(runtime, 6, 1);
    skv_tensor *out = new_filled(runtime, 6, 0);
    OK(skv_init(store, weight, new_filled(runtime, 6, 5), NULL));
    for (int skips = 0; skips < 2 && can_compress(store); skips++) {
        OK(skv_step_begin(store));
        use_compression(store, is_last_rank() ? SKV_COMPRESS_BFLOAT16 : SKV_COMPRESS_NONE, 0);
        OK(skv_push(store, weight, ones, 0));
        OK(skv_store_set_compression(store, NULL));
        OK(skv_pushpull(store, weight, ones, out, 0));
        OK(skv_step_commit(store, &COMMIT(.skip = skips)));
        FAILS(SKV_ERR_MISMATCH, skv_store_wait(store));
        if (skips)
            HOLDS_ONLY(out, 5);
        else
            FAILS(SKV_ERR_MISMATCH, skv_wait_read(out));
        OK(skv_clear_failure(store, weight));
        forget_failures(runtime);
    }
}

SUITE(STORE_TEST(the_mean_counts_absent_ranks_but_not_values, ALONE | RANKS(3)),
      STORE_TEST(a_mean_of_halves_does_not_overflow, RANKS(2)),
      STORE_TEST(keys_choose_their_own_gradient_options, RANKS(2)),
      STORE_TEST(clipping_follows_the_scale_and_precedes_decay, ALONE),
      STORE_TEST(an_updater_gets_the_clipped_total_with_its_nans, ALONE),
      STORE_TEST(a_step_is_clipped_once_as_its_commit_says, ALONE),
      STORE_TEST(wrong_gradient_options_are_refused, ALONE),
      STORE_TEST(master_weights_keep_small_updates, ALONE),
      STORE_TEST(the_master_outlasts_rules_but_not_new_values, ALONE),
      RUNTIME_TEST(settings_reach_owners_that_take_no_part, RANKS(3)),
      STORE_TEST(ranks_that_treat_gradients_differently_are_told, RANKS(3)),
      STORE_TEST(a_commit_never_gives_part_of_its_sum, RANKS(2)),
      STORE_TEST(a_mismatch_inside_a_step_lasts_as_long_as_the_step, RANKS(2)))
