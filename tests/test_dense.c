/* Push, pull, pushpull and broadcast with known answers. */
#include "fixtures.h"

#include <math.h>

static const skv_key a = {"a", 0};
static const skv_key b = {"b", 0};

static void a_key_can_be_added_after_pushes(skv_runtime *runtime, skv_store *store)
{
    skv_key first = skv_key_str("1");
    skv_key second = skv_key_str("2");
    skv_tensor *value = VECTOR(runtime, 1, 2, 3);
    skv_entry values[] = {{first, value}, {first, value}, {first, value}, {first, value}};
    OK(skv_init(store, first, value, NULL));
    OK(skv_push_many(store, values, COUNT(values), 0));
    PULLS(runtime, store, first, 4, 8, 12);
    OK(skv_init(store, second, value, NULL));
    PULLS(runtime, store, second, 1, 2, 3);
}

static void pushpull_sums_into_repeated_outputs_and_in_place(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *out = new_filled(runtime, 5, 0);
    skv_entry values[4];
    skv_entry outs[4];
    for (size_t i = 0; i < COUNT(values); i++) {
        values[i] = (skv_entry){a, new_filled(runtime, 5, 1)};
        outs[i] = (skv_entry){a, out};
    }
    OK(skv_init(store, a, out, NULL));
    OK(skv_pushpull_many(store, values, 4, outs, 4, 0));
    HOLDS_ONLY(out, 4 * job_size());
    HOLDS_ONLY(values[0].tensor, 1);

    OK(skv_pushpull_many(store, values, 4, NULL, 0, 0));
    for (size_t i = 0; i < COUNT(values); i++)
        HOLDS_ONLY(values[i].tensor, 4 * job_size());
}

static void the_store_keeps_no_alias(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *value = VECTOR(runtime, 1);
    OK(skv_init(store, a, value, NULL));
    OK(skv_init(store, b, value, NULL));
    OK(skv_push(store, a, value, 0));
    OK(skv_wait_write(value));
    fill_elements(value, 9);
    PULLS(runtime, store, a, job_size());
    PULLS(runtime, store, b, 1);
    HOLDS(value, 9);
}

static void a_push_replaces_the_value_if_there_is_no_rule(skv_runtime *runtime, skv_store *store)
{
    skv_entry values[] = {{a, VECTOR(runtime, 1, 2)}, {a, VECTOR(runtime, 3, 4)}};
    OK(skv_init(store, a, VECTOR(runtime, 1, 1), NULL));
    OK(skv_push_many(store, values, 2, 0));
    PULLS(runtime, store, a, 4, 6);
    OK(skv_push(store, a, VECTOR(runtime, 5, 5), 0));
    PULLS(runtime, store, a, 5, 5);
}

static void a_list_reads_all_values_before_it_writes(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *x = VECTOR(runtime, 1, 1, 1);
    skv_tensor *y = VECTOR(runtime, 2, 2, 2);
    skv_entry values[] = {{a, x}, {b, y}};
    skv_entry swapped[] = {{a, y}, {b, x}};
    OK(skv_init_many(store, values, 2, NULL));
    OK(skv_pushpull_many(store, values, 2, swapped, 2, 0));
    HOLDS_ONLY(x, 2 * job_size());
    HOLDS_ONLY(y, job_size());
}

static void a_repeated_output_gets_the_last_entry(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *out = VECTOR(runtime, 0);
    OK(skv_init(store, a, VECTOR(runtime, 1), NULL));
    OK(skv_init(store, b, VECTOR(runtime, 2), NULL));
    OK(skv_pull_many(store, (skv_entry[]){{a, out}, {b, out}}, 2, 0));
    HOLDS(out, 2);
    OK(skv_pull_many(store, (skv_entry[]){{a, out}, {b, out}, {a, out}}, 3, 0));
    HOLDS(out, 1);
}

static void empty_lists_do_nothing(skv_runtime *runtime, skv_store *store)
{
    (void)runtime;
    OK(skv_init_many(store, NULL, 0, NULL));
    OK(skv_push_many(store, NULL, 0, 0));
    OK(skv_pull_many(store, NULL, 0, 0));
    OK(skv_pushpull_many(store, NULL, 0, NULL, 0, 0));
    OK(skv_broadcast_many(store, NULL, 0, NULL, 0, 0, 0));
    EQUAL(count_keys(store), 0);
}

static void a_key_takes_hundreds_of_values_and_outputs(skv_runtime *runtime, skv_store *store)
{
    skv_entry values[300];
    for (size_t i = 0; i < COUNT(values); i++)
        values[i] = (skv_entry){a, new_filled(runtime, 3, (double)i)};
    OK(skv_init(store, a, values[0].tensor, NULL));
    OK(skv_pushpull_many(store, values, COUNT(values), NULL, 0, 0));
    for (size_t i = 0; i < COUNT(values); i++)
        HOLDS_ONLY(values[i].tensor, 44850 * job_size());
}

static void keys_may_have_no_dimensions_or_no_elements(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *scalar = new_zeros(runtime, SKV_INT64, 0, NULL);
    skv_tensor *empty = new_zeros(runtime, SKV_FLOAT32, SHAPE(3, 0));
    skv_entry values[] = {{a, scalar}, {b, empty}};
    OK(skv_init_many(store, values, 2, NULL));
    submit_fill(runtime, scalar, 7);
    OK(skv_pushpull_many(store, values, 2, NULL, 0, 0));
    HOLDS(scalar, 7 * job_size());
    OK(skv_wait_read(empty));
}

static void half_types_are_summed_in_float32(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *first = VECTOR_OF(runtime, SKV_FLOAT16, 40000, 2048);
    skv_entry values[] = {{a, first},
                          {a, VECTOR_OF(runtime, SKV_FLOAT16, 40000, 1)},
                          {a, VECTOR_OF(runtime, SKV_FLOAT16, -60000, 1)}};
    OK(skv_init(store, a, first, NULL));
    OK(skv_push_many(store, values, COUNT(values), 0));
    PULLS(runtime, store, a, 20000, 2050);
}

static void integer_sums_wrap_around(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *first = VECTOR_OF(runtime, SKV_INT32, INT32_MAX);
    skv_entry values[] = {{a, first}, {a, VECTOR_OF(runtime, SKV_INT32, 1)}};
    OK(skv_init(store, a, first, NULL));
    OK(skv_push_many(store, values, COUNT(values), 0));
    PULLS(runtime, store, a, INT32_MIN);
}

static void a_pull_converts(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *integers = new_zeros(runtime, SKV_INT32, SHAPE(5));
    OK(skv_init(store, a, VECTOR(runtime, 2.75, -2.75, 1e20, -1e20, NAN), NULL));
    OK(skv_pull(store, a, integers, 0));
    HOLDS(integers, 2, -2, INT32_MAX, INT32_MIN, 0);

    /* The last would be a tie, and so go down, after a first rounding to float32. */
    skv_tensor *halves = new_zeros(runtime, SKV_FLOAT16, SHAPE(4));
    OK(skv_init(store, b, VECTOR_OF(runtime, SKV_FLOAT64, 2049, 2051, 65520, 2049 + 1e-9), NULL));
    OK(skv_pull(store, b, halves, 0));
    HOLDS(halves, 2048, 2052, INFINITY, 2050);
}

static void broadcast_is_repeatable_from_any_root(skv_runtime *runtime, skv_store *store)
{
    skv_optimizer sgd = skv_sgd(0.5);
    OK(skv_store_set_optimizer(store, &sgd));
    skv_tensor *value = new_filled(runtime, 9, 0);
    skv_tensor *out = new_filled(runtime, 9, 0);
    for (int root = job_size() - 1; root >= 0; root--) {
        submit_fill(runtime, value, 10 + job_rank());
        OK(skv_broadcast(store, a, value, out, root, 0));
        HOLDS_ONLY(out, 10 + root);
        HOLDS_ONLY(value, 10 + job_rank());
        submit_fill(runtime, value, 20 + job_rank());
        OK(skv_broadcast(store, a, value, NULL, root, 0));
        HOLDS_ONLY(value, 20 + root);
    }
}

SUITE(STORE_TEST(a_key_can_be_added_after_pushes, ALONE),
      STORE_TEST(pushpull_sums_into_repeated_outputs_and_in_place, ALONE | RANKS(2)),
      STORE_TEST(the_store_keeps_no_alias, ALONE | RANKS(2)),
      STORE_TEST(a_push_replaces_the_value_if_there_is_no_rule, ALONE),
      STORE_TEST(a_list_reads_all_values_before_it_writes, ALONE | RANKS(2)),
      STORE_TEST(a_repeated_output_gets_the_last_entry, ALONE),
      STORE_TEST(empty_lists_do_nothing, ALONE),
      STORE_TEST(a_key_takes_hundreds_of_values_and_outputs, ALONE | RANKS(2)),
      STORE_TEST(keys_may_have_no_dimensions_or_no_elements, ALONE | RANKS(3)),
      STORE_TEST(half_types_are_summed_in_float32, ALONE),
      STORE_TEST(integer_sums_wrap_around, ALONE), STORE_TEST(a_pull_converts, ALONE),
      STORE_TEST(broadcast_is_repeatable_from_any_root, ALONE | RANKS(3)))
