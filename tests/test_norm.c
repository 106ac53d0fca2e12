/* A commit that takes the norm of its step, clips by it, or skips. */
#include "gradient_fixtures.h"
#include "random.h"

#include <math.h>
#include <stdio.h>

static const skv_key a = {"a", 0};
static const skv_key b = {"b", 0};

static skv_tensor *new_norm(skv_runtime *runtime)
{
    return VECTOR_OF(runtime, SKV_FLOAT64, -1);
}

static void totals_are_scaled_down_to_the_limit(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *norm = VECTOR(runtime, -1);
    skv_entry outs[] = {{a, VECTOR(runtime, 0)}, {b, VECTOR(runtime, 0)}};
    skv_entry values[] = {{a, VECTOR(runtime, 1)},
                          {b, VECTOR(runtime, 2)},
                          {a, VECTOR(runtime, 2)},
                          {b, VECTOR(runtime, 2)}};
    OK(skv_init_many(store, outs, 2, NULL));
    for (int limit = 1; limit <= 9; limit += 4) {
        OK(skv_step_begin(store));
        if (job_size() == 1)
            OK(skv_pushpull_many(store, values, 4, outs, 2, 0));
        else
            OK(skv_pushpull_many(store, values + 2 * job_rank(), 2, outs, 2, 0));
        OK(skv_step_commit(store, &COMMIT(.max_norm = limit, .norm = norm)));
        HOLDS(norm, 5);
        HOLDS_ABOUT(outs[0].tensor, limit == 1 ? 0.6 : 3);
        HOLDS_ABOUT(outs[1].tensor, limit == 1 ? 0.8 : 4);
    }
}

/* The gradients that count are 3, 4 and 12. */
static void the_norm_is_of_the_gradients_that_rules_get(skv_runtime *runtime, skv_store *store)
{
    const skv_key metric = skv_key_str("metric");
    const skv_key counter = skv_key_str("counter");
    skv_optimizer halving = skv_sgd(1);
    halving.gradient_scale = 0.5;
    skv_entry values[] = {{a, VECTOR_OF(runtime, SKV_BFLOAT16, 6, 0, 0, 0, -8)},
                          {b, new_sparse_rows(runtime, SHAPE(50), IDS(9, 9), NUMBERS(5, 7))},
                          {metric, VECTOR(runtime, INFINITY, 100)},
                          {counter, VECTOR_OF(runtime, SKV_INT32, 100)}};
    skv_tensor *norm = VECTOR_OF(runtime, SKV_FLOAT16, -1);
    OK(skv_init_many(store, values, COUNT(values), NULL));
    OK(skv_key_set_optimizer(store, a, &halving));
    OK(skv_key_set_replace(store, metric));
    use_gradient_options(store, true, 5);
    OK(skv_step_begin(store));
    OK(skv_push_many(store, values, COUNT(values), 0));
    OK(skv_step_commit(store, &COMMIT(.max_norm = 6.5, .skip_if_not_finite = 1, .norm = norm)));
    HOLDS(norm, 13);
    PULLS(runtime, store, a, 4.5, 0, 0, 0, -6);
    LISTS(stored_rows(runtime, store, b), IDS(9), NUMBERS(5));
    PULLS(runtime, store, metric, INFINITY, 100 * job_size());
    PULLS(runtime, store, counter, 100 * job_size());
}

static void squares_beyond_float32_still_give_a_norm(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *norm = new_norm(runtime);
    OK(skv_init(store, a, VECTOR(runtime, 0, 0), NULL));
    for (int exponent = -100; exponent <= 100; exponent += 200) {
        double unit = ldexp(1, exponent);
        step_with(store, a, VECTOR(runtime, 3 * unit, 4 * unit),
                  COMMIT(.max_norm = 2.5, .skip_if_not_finite = 1, .norm = norm));
        HOLDS(norm, 5 * unit);
    }
    PULLS(runtime, store, a, 1.5, 2);
}

static void a_step_without_gradients_has_norm_zero(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *norms[] = {new_norm(runtime), new_norm(runtime), new_norm(runtime)};
    OK(skv_step_begin(store));
    OK(skv_step_commit(store, &COMMIT(.max_norm = 1, .norm = norms[0])));
    OK(skv_init(store, a, VECTOR(runtime, 7), NULL));
    step_with(store, a, SKV_NO_GRADIENT, COMMIT(.max_norm = 1, .norm = norms[1]));
    PULLS(runtime, store, a, 7);
    step_with(store, a, VECTOR(runtime, 0), COMMIT(.max_norm = 1, .norm = norms[2]));
    PULLS(runtime, store, a, 0);
    for (size_t i = 0; i < COUNT(norms); i++)
        HOLDS(norms[i], 0);
}

static void a_trainer_may_look_at_the_norm_and_decide(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *norm = new_norm(runtime);
    OK(skv_init(store, a, VECTOR(runtime, 1, 1), NULL));
    FAILS(SKV_ERR_STATE, skv_step_norm(store, norm));
    OK(skv_step_begin(store));
    INVALID(skv_step_norm(store, NULL));
    OK(skv_push(store, a, VECTOR(runtime, 3, 0), 0));
    OK(skv_step_norm(store, norm));
    HOLDS(norm, 3);
    OK(skv_push(store, a, VECTOR(runtime, 0, 4), 0));
    OK(skv_step_commit(store, &COMMIT(.skip = 1, .norm = norm)));
    HOLDS(norm, 5);
    PULLS(runtime, store, a, 1, 1);
}

/* ---- The same bits everywhere ---- */

enum {
    NOISE_ELEMENTS = 101
};

static double noise_at(int rank, int step, int index)
{
    struct random random = {(uint64_t)((step * MAX_RANKS + rank) * NOISE_ELEMENTS + index)};
    return ldexp(random_below(&random, 1 << 30), -random_below(&random, 20));
}

/* The ranks from `first_rank` on take part. */
static void check_norm_of_noise(skv_runtime *runtime, skv_store *store, int step, int first_rank)
{
    double own[NOISE_ELEMENTS];
    double squares = 0;
    for (int i = 0; i < NOISE_ELEMENTS; i++) {
        double total = 0;
        for (int rank = first_rank; rank < job_size(); rank++)
            total += noise_at(rank, step, i);
        squares += total * total;
        own[i] = noise_at(job_rank(), step, i);
    }
    skv_tensor *norm = new_norm(runtime);
    step_with(store, a, new_vector(runtime, SKV_FLOAT64, COUNT(own), own),
              COMMIT(.max_norm = 1, .norm = norm));
    CHECK(fabs(element_of(norm, 0) / sqrt(squares) - 1) < 1e-13);

    char topic[NOTE_BYTES], bits[NOTE_BYTES], first_bits[NOTE_BYTES];
    snprintf(topic, sizeof topic, "norm-%d", step);
    snprintf(bits, sizeof bits, "%a", element_of(norm, 0));
    post_note(topic, bits);
    await_note(topic, first_rank, first_bits);
    CHECK(strcmp(bits, first_bits) == 0);
}

static void all_ranks_get_one_norm_while_others_leave(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_sync", 24);
    OK(skv_init(store, a, new_zeros(runtime, SKV_FLOAT64, SHAPE(NOISE_ELEMENTS)), NULL));
    for (int epoch = 0; epoch < 2; epoch++) {
        for (int step = 0; step < 2 * (job_rank() + 1); step++)
            check_norm_of_noise(runtime, store, 2 * MAX_RANKS * epoch + step, step / 2);
        OK(skv_leave(store));

        /* The slices of the ranks that had left were scaled too. */
        skv_tensor *clipped = pulled(runtime, store, a);
        double squares = 0;
        for (size_t i = 0; i < NOISE_ELEMENTS; i++)
            squares += pow(element_of(clipped, i), 2);
        CHECK(fabs(squares - 1) < 1e-13);
    }
    OK(skv_store_destroy(store));
}

/* ---- Skipping and failing ---- */

/* With a constant gradient Adam moves by its rate, but only if its count and moments are right. */
static void one_bad_element_skips_the_step_everywhere(skv_runtime *runtime, skv_store *store)
{
    static const double bad_numbers[] = {NAN, INFINITY, -INFINITY};
    skv_tensor *ones = new_filled(runtime, 5, 1);
    skv_tensor *norm = new_norm(runtime);
    skv_entry outs[] = {{a, new_filled(runtime, 5, 0)}, {b, new_filled(runtime, 5, 0)}};
    use_optimizer(store, skv_adam(0.125));
    OK(skv_init_many(store, outs, 2, NULL));
    for (int step = 0; step < 6; step++) {
        bool is_bad = step % 2 == 0;
        double last = is_bad && job_rank() == step / 2 % job_size() ? bad_numbers[step / 2] : 1;
        skv_entry values[] = {{a, ones}, {b, VECTOR(runtime, 1, 1, 1, 1, last)}};
        OK(skv_step_begin(store));
        OK(skv_pushpull_many(store, values, 2, outs, 2, 0));
        OK(skv_step_commit(store, &COMMIT(.skip_if_not_finite = 1, .norm = norm)));
        EQUAL(!isfinite(element_of(norm, 0)), is_bad);
        double w = -0.125 * ((step + 1) >> 1);
        HOLDS_ABOUT(outs[0].tensor, w, w, w, w, w);
        HOLDS_ABOUT(outs[1].tensor, w, w, w, w, w);
    }
}

static void a_limit_cannot_be_applied_to_an_infinite_norm(skv_runtime *runtime, skv_store *store)
{
    static const double limits[] = {1, INFINITY};
    skv_tensor *norm = new_norm(runtime);
    OK(skv_init(store, a, VECTOR(runtime, 1, 2, 3), NULL));
    for (size_t i = 0; i < COUNT(limits); i++) {
        step_with(store, a, from_last_rank(VECTOR(runtime, 0, 0, INFINITY)),
                  COMMIT(.max_norm = limits[i], .norm = norm));
        CHECK(skv_store_wait(store) != SKV_OK);
        ERROR_MENTIONS("skip_if_not_finite");
        HOLDS(norm, INFINITY);
        OK(skv_clear_failure(store, a));
        PULLS(runtime, store, a, 1, 2, 3);
        forget_failures(runtime);
    }
}

static void a_failed_gradient_fails_every_key_of_the_norm(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *norm = new_norm(runtime);
    skv_entry values[] = {{a, new_filled(runtime, 8, 1)}, {b, new_filled(runtime, 8, 1)}};
    OK(skv_init_many(store, values, 2, NULL));
    use_optimizer(store, skv_sgd(1));
    if (is_last_rank())
        submit_failure(runtime, values[0].tensor);
    OK(skv_step_begin(store));
    OK(skv_push(store, a, values[0].tensor, 0));
    OK(skv_pushpull(store, b, values[1].tensor, NULL, 0));
    OK(skv_step_commit(store, &COMMIT(.max_norm = 1, .norm = norm)));
    FAILS(SKV_ERR_TASK, skv_wait_read(norm));
    ERROR_MENTIONS(FAILURE_TEXT);
    FAILS(SKV_ERR_TASK, skv_wait_read(values[1].tensor));
    ERROR_MENTIONS(FAILURE_TEXT);

    for (size_t i = 0; i < COUNT(values); i++) {
        OK(skv_clear_failure(store, values[i].key));
        HOLDS_ONLY(pulled(runtime, store, values[i].key), 1);
    }
    forget_failures(runtime);
    step_with(store, b, from_last_rank(VECTOR(runtime, 0, 0, 0, 0, 0, 0, 0, 4)),
              COMMIT(.max_norm = 1, .norm = norm));
    HOLDS(norm, 4);
    PULLS(runtime, store, b, 1, 1, 1, 1, 1, 1, 1, 0);
}

static void ranks_that_commit_differently_are_told(skv_runtime *runtime, skv_store *store)
{
    const struct {
        skv_commit_options usual;
        skv_commit_options last;
        double gradient;
        const char *cause;
    } cases[] = {{COMMIT(.max_norm = 1), COMMIT(.max_norm = 2), 1, "max_norm"},
                 {COMMIT(.max_norm = 1), COMMIT(.max_norm = 0), 1, "max_norm"},
                 {COMMIT(.max_norm = 0), COMMIT(.max_norm = 1), 1, "max_norm"},
                 {COMMIT(.max_norm = 0), COMMIT(.skip_if_not_finite = 1), NAN, "skip"}};
    OK(skv_init(store, a, new_filled(runtime, 8, 5), NULL));
    for (size_t i = 0; i < COUNT(cases); i++) {
        set_context("%s, case %zu", skv_store_type(store), i);
        step_with(store, a, new_filled(runtime, 8, cases[i].gradient),
                  is_last_rank() ? cases[i].last : cases[i].usual);
        FAILS(SKV_ERR_MISMATCH, skv_store_wait(store));
        ERROR_MENTIONS(cases[i].cause);
        OK(skv_clear_failure(store, a));
        HOLDS_ONLY(pulled(runtime, store, a), 5);
        forget_failures(runtime);
    }
    skv_tensor *norm = new_norm(runtime);
    step_with(store, a, from_last_rank(new_filled(runtime, 8, 1)), COMMIT(.norm = norm));
    HOLDS_ABOUT(norm, sqrt(8));
}

/* ---- The tensor that gets the norm ---- */

static void a_refused_commit_leaves_the_step_open(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *wrong[] = {VECTOR(runtime, 0, 0), new_filled(runtime, 0, 0),
                           VECTOR_OF(runtime, SKV_INT32, 0),
                           new_sparse(runtime, SKV_FLOAT32, SHAPE(1)), SKV_NO_GRADIENT};
    skv_tensor *value = VECTOR(runtime, 4);
    OK(skv_init(store, a, value, NULL));
    OK(skv_step_begin(store));
    OK(skv_pushpull(store, a, value, NULL, 0));
    for (size_t i = 0; i < COUNT(wrong); i++) {
        INVALID(skv_step_commit(store, &COMMIT(.norm = wrong[i])));
        ERROR_MENTIONS("norm");
    }
    INVALID(skv_step_commit(store, &COMMIT(.max_norm = -1)));
    ERROR_MENTIONS("max_norm");
    INVALID(skv_step_commit(store, &COMMIT(.max_norm = NAN)));
    ERROR_MENTIONS("max_norm");
    OK(skv_step_commit(store, &COMMIT(.max_norm = 3)));
    HOLDS(value, 3);
}

static void the_norm_tensor_is_written_in_program_order(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *tensor = VECTOR(runtime, -4);
    OK(skv_init(store, a, tensor, NULL));
    step_with(store, a, from_last_rank(tensor), COMMIT(.max_norm = 2, .norm = tensor));
    HOLDS(tensor, 4);
    PULLS(runtime, store, a, -2);

    /* It feeds the next step, and then is destroyed with both steps pending. */
    skv_tensor *gradient = VECTOR(runtime, -8);
    struct gate gate;
    close_gate(&gate, runtime, gradient, SKV_READ_WRITE);
    step_with(store, a, from_last_rank(gradient), COMMIT(.norm = tensor));
    step_with(store, a, from_last_rank(tensor), COMMIT(.norm = tensor));
    open_gate(&gate);
    OK(skv_tensor_destroy(tensor));
    PULLS(runtime, store, a, 8);
}

static void the_norm_tensor_cannot_be_an_output_too(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *tensor = VECTOR(runtime, -4);
    OK(skv_init(store, a, tensor, NULL));
    OK(skv_step_begin(store));
    OK(skv_pushpull(store, a, tensor, NULL, 0));
    CHECK(skv_step_commit(store, &COMMIT(.max_norm = 2, .norm = tensor)) != SKV_OK);
    ERROR_MENTIONS("norm");
    OK(skv_step_commit(store, &COMMIT(.max_norm = 2)));
    HOLDS(tensor, -2);
}

SUITE(STORE_TEST(totals_are_scaled_down_to_the_limit, ALONE | RANKS(2)),
      STORE_TEST(the_norm_is_of_the_gradients_that_rules_get, ALONE | RANKS(2)),
      STORE_TEST(squares_beyond_float32_still_give_a_norm, ALONE),
      STORE_TEST(a_step_without_gradients_has_norm_zero, ALONE | RANKS(2)),
      STORE_TEST(a_trainer_may_look_at_the_norm_and_decide, ALONE),
      RUNTIME_TEST(all_ranks_get_one_norm_while_others_leave, RANKS(3)),
      STORE_TEST(one_bad_element_skips_the_step_everywhere, ALONE | RANKS(3)),
      STORE_TEST(a_limit_cannot_be_applied_to_an_infinite_norm, RANKS(2)),
      STORE_TEST(a_failed_gradient_fails_every_key_of_the_norm, ALONE | RANKS(2)),
      STORE_TEST(ranks_that_commit_differently_are_told, RANKS(3)),
      STORE_TEST(a_refused_commit_leaves_the_step_open, ALONE),
      STORE_TEST(the_norm_tensor_is_written_in_program_order, ALONE | RANKS(2)),
      STORE_TEST(the_norm_tensor_cannot_be_an_output_too, ALONE))
