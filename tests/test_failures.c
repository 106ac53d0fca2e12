/* Failures travel with the data: through tasks, keys and ranks. */
#include "fixtures.h"

static const skv_key a = {"a", 0};
static const skv_key b = {"b", 0};

#define MARKED(tensor) (FAILS(SKV_ERR_TASK, skv_wait_read(tensor)), ERROR_MENTIONS(FAILURE_TEXT))

static void submit_consumer(skv_runtime *runtime, skv_tensor *in, skv_tensor *out,
                            atomic_int *calls)
{
    skv_use uses[] = {{out, SKV_WRITE}, {in, SKV_READ}};
    skv_task task = {.size = sizeof task,
                     .function = count_call,
                     .argument = calls,
                     .uses = uses,
                     .use_count = COUNT(uses)};
    OK(skv_submit(runtime, &task));
}

static void a_failed_task_skips_its_consumers(skv_runtime *runtime)
{
    skv_tensor *first = VECTOR(runtime, 1);
    skv_tensor *second = VECTOR(runtime, 2);
    skv_tensor *third = VECTOR(runtime, 3);
    skv_tensor *bystander = VECTOR(runtime, 4);
    atomic_int calls = 0;
    submit_failure(runtime, first);
    submit_consumer(runtime, first, second, &calls);
    submit_consumer(runtime, second, third, &calls);
    submit_consumer(runtime, third, third, &calls);
    submit_fill(runtime, bystander, 5);
    MARKED(third);
    ERROR_MENTIONS("doomed");
    MARKED(first);
    HOLDS(bystander, 5);
    OK(skv_wait_all(runtime));
    EQUAL(atomic_load(&calls), 0);
}

static void a_mark_stays_until_the_tensor_is_written(skv_runtime *runtime)
{
    skv_tensor *tensor = VECTOR(runtime, 1);
    bool ready = false;
    submit_failure(runtime, tensor);
    MARKED(tensor);
    MARKED(tensor);
    FAILS(SKV_ERR_TASK, skv_test_read(tensor, &ready));
    CHECK(ready);
    FAILS(SKV_ERR_TASK, skv_wait_write(tensor));
    OK(skv_wait_read(tensor));

    submit_failure(runtime, tensor);
    FAILS(SKV_ERR_TASK, skv_wait_all(runtime));
    FAILS(SKV_ERR_TASK, skv_test_write(tensor, &ready));
    OK(skv_wait_read(tensor));

    submit_failure(runtime, tensor);
    submit_fill(runtime, tensor, 2);
    HOLDS(tensor, 2);
    FAILS(SKV_ERR_TASK, skv_wait_all(runtime));
}

static skv_status fail_without_message(void *const *data, void *argument)
{
    (void)data;
    (void)argument;
    return SKV_ERR_TASK;
}

static void each_failure_is_reported_once(void)
{
    skv_runtime *runtime = start_runtime(1);
    submit_failure(runtime, VECTOR(runtime, 1));
    submit_on(runtime, fail_without_message, NULL, NULL, SKV_READ, 0);
    FAILS(SKV_ERR_TASK, skv_wait_all(runtime));
    ERROR_MENTIONS(FAILURE_TEXT);
    OK(skv_wait_all(runtime));

    submit_failure(runtime, VECTOR(runtime, 1));
    FAILS(SKV_ERR_TASK, skv_wait_all(runtime));
    submit_on(runtime, fail_without_message, NULL, NULL, SKV_READ, 0);
    FAILS(SKV_ERR_TASK, skv_runtime_destroy(runtime));
    CHECK(!strstr(skv_last_error(), FAILURE_TEXT));
}

/* Ones, but marked with a failure on one rank. */
static skv_tensor *failing_on(skv_runtime *runtime, int rank)
{
    skv_tensor *tensor = new_filled(runtime, 7, 1);
    if (job_rank() == rank)
        submit_failure(runtime, tensor);
    return tensor;
}

static void a_failed_gradient_marks_the_key_everywhere(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *ones = new_filled(runtime, 7, 1);
    skv_tensor *out = new_filled(runtime, 7, 10);
    OK(skv_init_many(store, (skv_entry[]){{a, out}, {b, out}}, 2, NULL));
    OK(skv_store_set_updater(store, add_gradient, NULL));
    OK(skv_pushpull(store, a, failing_on(runtime, job_size() - 1), out, 0));
    MARKED(out);
    if (job_size() == 3)
        ERROR_MENTIONS("rank 2");
    MARKED(pulled(runtime, store, a));
    OK(skv_pushpull(store, a, ones, out, 0));
    MARKED(out);

    OK(skv_pushpull(store, b, ones, out, 0));
    HOLDS_ONLY(out, 10 + job_size());

    OK(skv_clear_failure(store, a));
    HOLDS_ONLY(pulled(runtime, store, a), 10);
    OK(skv_pushpull(store, a, ones, out, 0));
    HOLDS_ONLY(out, 10 + job_size());
    forget_failures(runtime);
}

static void a_failed_push_surfaces_at_the_store_wait(skv_runtime *runtime, skv_store *store)
{
    OK(skv_init(store, a, new_filled(runtime, 7, 0), NULL));
    OK(skv_push(store, a, failing_on(runtime, 0), 0));
    FAILS(SKV_ERR_TASK, skv_store_wait(store));
    ERROR_MENTIONS(FAILURE_TEXT);
    OK(skv_store_wait(store));
    OK(skv_barrier(store));
    forget_failures(runtime);
}

static void a_new_value_removes_the_mark_of_a_key(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *twos = new_filled(runtime, 7, 2);
    OK(skv_init(store, a, failing_on(runtime, 0), NULL));
    MARKED(pulled(runtime, store, a));
    OK(skv_overwrite(store, a, twos, 0));
    HOLDS_ONLY(pulled(runtime, store, a), 2);

    OK(skv_overwrite(store, a, failing_on(runtime, 0), 0));
    MARKED(pulled(runtime, store, a));
    OK(skv_broadcast(store, a, twos, NULL, job_size() - 1, 0));
    HOLDS_ONLY(twos, 2);

    OK(skv_push(store, a, failing_on(runtime, 0), 0));
    MARKED(pulled(runtime, store, a));
    OK(skv_push(store, a, twos, 0));
    HOLDS_ONLY(pulled(runtime, store, a), 2 * job_size());
    forget_failures(runtime);
}

static void a_broadcast_reads_only_the_root(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *value = failing_on(runtime, 1);
    OK(skv_broadcast(store, a, value, NULL, 0, 0));
    HOLDS_ONLY(value, 1);

    value = failing_on(runtime, 1);
    OK(skv_broadcast(store, a, value, NULL, 1, 0));
    MARKED(value);
    forget_failures(runtime);
}

static skv_status fail_at_last_element(const skv_update *update, void *user)
{
    if (update->offset + update->count == 7)
        return skv_fail(SKV_ERR_TASK, FAILURE_TEXT);
    return add_gradient(update, user);
}

static void a_failed_updater_marks_the_key_everywhere(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *ones = new_filled(runtime, 7, 1);
    skv_tensor *out = new_filled(runtime, 7, 10);
    OK(skv_init(store, a, out, NULL));
    OK(skv_store_set_updater(store, fail_at_last_element, NULL));
    OK(skv_pushpull(store, a, ones, out, 0));
    MARKED(out);
    ERROR_MENTIONS("key \"a\"");

    OK(skv_store_set_updater(store, add_gradient, NULL));
    OK(skv_pushpull(store, a, ones, out, 0));
    MARKED(out);

    OK(skv_clear_failure(store, a));
    OK(skv_pull(store, a, out, 0));
    OK(skv_wait_read(out));
    EQUAL(get_real(array_of(out), 6), 10);
    forget_failures(runtime);
}

static void a_step_fails_unless_it_is_skipped(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *out = new_filled(runtime, 7, 10);
    OK(skv_init(store, a, out, NULL));
    OK(skv_store_set_updater(store, add_gradient, NULL));
    for (int skip = 1; skip >= 0; skip--) {
        skv_commit_options options = {.size = sizeof options, .skip = skip};
        OK(skv_step_begin(store));
        OK(skv_push(store, a, failing_on(runtime, job_size() - 1), 0));
        OK(skv_pushpull(store, a, new_filled(runtime, 7, 1), out, 0));
        HOLDS_ONLY(pulled(runtime, store, a), 10);
        OK(skv_step_commit(store, &options));
        if (skip)
            HOLDS_ONLY(out, 10);
        else
            MARKED(out);
    }
    forget_failures(runtime);
}

static void a_failure_in_a_list_spares_the_other_keys(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *zeros = new_filled(runtime, 7, 0);
    skv_entry values[] = {{a, failing_on(runtime, 0)}, {b, new_filled(runtime, 7, 1)}};
    OK(skv_init_many(store, (skv_entry[]){{a, zeros}, {b, zeros}}, 2, NULL));
    OK(skv_pushpull_many(store, values, 2, NULL, 0, 0));
    MARKED(values[0].tensor);
    HOLDS_ONLY(values[1].tensor, job_size());
    forget_failures(runtime);
}

static void failures_with_the_same_words_are_each_reported(skv_runtime *runtime)
{
    skv_tensor *first = VECTOR(runtime, 0);
    skv_tensor *second = VECTOR(runtime, 0);
    submit_failure(runtime, first);
    submit_failure(runtime, second);
    FAILS(SKV_ERR_TASK, skv_wait_read(first));
    FAILS(SKV_ERR_TASK, skv_wait_all(runtime));
    OK(skv_wait_all(runtime));
}

static skv_status fail_on_the_first_slice(const skv_update *update, void *user)
{
    return update->offset == 0 ? skv_fail(SKV_ERR_TASK, FAILURE_TEXT) : add_gradient(update, user);
}

static void a_failure_on_one_slice_stops_later_rounds_on_all(skv_runtime *runtime, skv_store *store)
{
    const skv_key sliced = skv_key_str("sliced");
    skv_key_options options = {.size = sizeof options, .slice_bytes = sizeof(float)};
    skv_tensor *ones = VECTOR(runtime, 1, 1);
    OK(skv_init(store, sliced, VECTOR(runtime, 0, 0), &options));
    OK(skv_store_set_updater(store, fail_on_the_first_slice, NULL));
    for (int round = 0; round < 5; round++)
        OK(skv_push(store, sliced, ones, 0));
    FAILS(SKV_ERR_TASK, skv_store_wait(store));
    OK(skv_clear_failure(store, sliced));
    PULLS(runtime, store, sliced, 0, job_size());

    OK(skv_store_set_updater(store, add_gradient, NULL));
    OK(skv_push(store, sliced, ones, 0));
    PULLS(runtime, store, sliced, job_size(), 2 * job_size());
}

SUITE(RUNTIME_TEST(a_failed_task_skips_its_consumers, ALONE),
      RUNTIME_TEST(a_mark_stays_until_the_tensor_is_written, ALONE),
      TEST(each_failure_is_reported_once, ALONE | NOT_ON_DEVICES),
      STORE_TEST(a_failed_gradient_marks_the_key_everywhere, ALONE | RANKS(3)),
      STORE_TEST(a_failed_push_surfaces_at_the_store_wait, ALONE | RANKS(2)),
      STORE_TEST(a_new_value_removes_the_mark_of_a_key, ALONE | RANKS(2)),
      STORE_TEST(a_broadcast_reads_only_the_root, RANKS(3)),
      STORE_TEST(a_failed_updater_marks_the_key_everywhere, ALONE | RANKS(3)),
      STORE_TEST(a_step_fails_unless_it_is_skipped, ALONE | RANKS(2)),
      STORE_TEST(a_failure_in_a_list_spares_the_other_keys, ALONE | RANKS(2)),
      RUNTIME_TEST(failures_with_the_same_words_are_each_reported, ALONE),
      STORE_TEST(a_failure_on_one_slice_stops_later_rounds_on_all, ALONE | RANKS(2)))
