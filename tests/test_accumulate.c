/* Sums of micro-batches, which stay on their rank until a push takes them. */
#include "random.h"
#include "sparse_fixtures.h"
#include "trace/recorded.h"

#include <string.h>

static const skv_key key = {"weight", 0};
static const skv_key other = {"bias", 0};

static void the_next_push_takes_the_sum(skv_runtime *runtime, skv_store *store)
{
    const int n = job_size();
    skv_tensor *value = VECTOR(runtime, 1, 2, 3);
    skv_tensor *out = VECTOR(runtime, 0, 0, 0);
    OK(skv_init(store, key, out, NULL));
    OK(skv_store_set_updater(store, add_gradient, NULL));
    for (int i = 0; i < job_rank(); i++)
        OK(skv_accumulate(store, key, value, 0));
    PULLS(runtime, store, key, 0, 0, 0);
    OK(skv_pushpull(store, key, value, out, 0));
    int taken = n * (n + 1) / 2;
    HOLDS(out, taken, 2 * taken, 3 * taken);

    OK(skv_accumulate(store, key, value, 0));
    OK(skv_push(store, key, SKV_NO_GRADIENT, 0));
    OK(skv_push(store, key, SKV_NO_GRADIENT, 0));
    OK(skv_accumulate(store, key, value, 0));
    OK(skv_drop_accumulated(store, key));
    OK(skv_accumulate(store, key, value, 0));
    OK(skv_step_begin(store));
    OK(skv_pushpull(store, key, value, NULL, 0));
    OK(skv_step_commit(store, NULL));
    taken += 3 * n;
    HOLDS(value, taken, 2 * taken, 3 * taken);
}

static void lists_and_other_calls_leave_each_key_its_own_sum(skv_runtime *runtime, skv_store *store)
{
    const int n = job_size();
    skv_tensor *one = VECTOR(runtime, 1);
    skv_tensor *out = VECTOR(runtime, 0);
    OK(skv_init_many(store, (skv_entry[]){{key, out}, {other, out}}, 2, NULL));
    OK(skv_accumulate_many(store, NULL, 0, 0));
    OK(skv_accumulate_many(store, (skv_entry[]){{key, one}, {other, one}, {key, one}}, 3, 0));
    OK(skv_overwrite(store, other, VECTOR(runtime, 7), 0));
    OK(skv_pushpull_many(store, &(skv_entry){key, one}, 1, &(skv_entry){other, out}, 1, 0));
    HOLDS(out, 7);
    PULLS(runtime, store, key, 3 * n);

    OK(skv_accumulate(store, key, one, 0));
    OK(skv_push_many(store, (skv_entry[]){{other, one}, {key, one}, {other, one}}, 3, 0));
    PULLS(runtime, store, key, 2 * n);
    PULLS(runtime, store, other, 3 * n);

    OK(skv_accumulate(store, key, one, 0));
    OK(skv_delete(store, key));
    OK(skv_init(store, key, out, NULL));
    OK(skv_push(store, key, one, 0));
    PULLS(runtime, store, key, n);
}

static void a_sum_of_rows_lists_only_those(skv_runtime *runtime, skv_store *store)
{
    const int n = job_size();
    const int64_t far = 999999999999;
    OK(skv_init(store, key, new_sparse(runtime, SKV_FLOAT32, SHAPE(far + 1)), NULL));
    skv_tensor *values[] = {
        new_sparse_rows(runtime, SHAPE(far + 1), IDS(far, 3, far), NUMBERS(1, 2, 4)),
        new_sparse_rows(runtime, SHAPE(far + 1), NO_ROWS),
        new_sparse_rows(runtime, SHAPE(far + 1), IDS(5, 3), NUMBERS(8, 16))};
    for (size_t i = 0; i < COUNT(values); i++)
        OK(skv_accumulate(store, key, values[i], 0));
    OK(skv_push(store, key, SKV_NO_GRADIENT, 0));
    LISTS(stored_rows(runtime, store, key), IDS(3, 5, far), NUMBERS(18 * n, 8 * n, 5 * n));
    OK(skv_accumulate(store, key, values[1], 0));
    OK(skv_push(store, key, values[2], 0));
    LISTS(stored_rows(runtime, store, key), IDS(3, 5), NUMBERS(16 * n, 8 * n));
}

static void half_precision_is_summed_in_float32(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *one = VECTOR_OF(runtime, SKV_FLOAT16, 1, -1);
    OK(skv_init(store, key, one, NULL));
    OK(skv_accumulate(store, key, VECTOR_OF(runtime, SKV_FLOAT16, 2048, 0), 0));
    for (int i = 0; i < 5; i++)
        OK(skv_accumulate(store, key, one, 0));
    OK(skv_push(store, key, one, 0));
    PULLS(runtime, store, key, 2054 * job_size(), -6 * job_size());

    OK(skv_accumulate(store, key, one, 0));
    OK(skv_push(store, key, SKV_NO_GRADIENT, 0));
    PULLS(runtime, store, key, job_size(), -job_size());
}

/* ---- Any mixture has the bits of a sum in program order ---- */

enum {
    HEIGHT = 5,
    WIDTH = 3
};

/* Also adds it to `expected`, row by row. */
static skv_tensor *random_value(skv_runtime *runtime, struct random *random, skv_dtype dtype,
                                struct array expected)
{
    const bool is_sparse = !one_in(random, 3);
    skv_tensor *value = (is_sparse ? new_sparse : new_zeros)(runtime, dtype, SHAPE(HEIGHT, WIDTH));
    const int rows = is_sparse ? random_below(random, HEIGHT + 2) : HEIGHT;
    if (is_sparse)
        OK(skv_sparse_resize(value, rows));
    struct array elements = array_of(value);
    struct array ids = is_sparse ? listed_ids(value) : (struct array){0};
    for (int row = 0; row < rows; row++) {
        const int id = is_sparse ? random_below(random, HEIGHT) : row;
        if (is_sparse)
            set_integer(ids, (size_t)row, id);
        for (size_t from = (size_t)row * WIDTH, to = (size_t)id * WIDTH, i = 0; i < WIDTH; i++) {
            set_real(elements, from + i, (1 + random_below(random, 5000)) / 7.0);
            set_real(expected, to + i, get_real(expected, to + i) + get_real(elements, from + i));
        }
    }
    write_back(skv_tensor_data(value), elements);
    if (is_sparse)
        write_back(skv_sparse_ids(value), ids);
    return value;
}

static void mixtures_add_up_in_program_order(skv_runtime *runtime, skv_store *store)
{
    struct random random = {6};
    for (size_t type = 0; type < COUNT(all_dtypes); type++) {
        const skv_dtype dtype = all_dtypes[type];
        skv_tensor *out = new_zeros(runtime, dtype, SHAPE(HEIGHT, WIDTH));
        skv_tensor *first = new_sparse(runtime, dtype, SHAPE(HEIGHT, WIDTH));
        OK(skv_init(store, key, one_in(&random, 2) ? out : first, NULL));
        for (int round = 0; round < 6; round++) {
            set_context("%s, round %d", skv_dtype_name(dtype), round);
            double room[2][HEIGHT * WIDTH] = {{0}};
            const struct array sum = {room[0], sum_type(dtype), COUNT(room[0])};
            const struct array expected = {room[1], dtype, COUNT(room[1])};
            for (int i = 0; i <= round; i++)
                OK(skv_accumulate(store, key, random_value(runtime, &random, dtype, sum), 0));
            skv_tensor *last =
                one_in(&random, 2) ? SKV_NO_GRADIENT : random_value(runtime, &random, dtype, sum);
            OK(skv_pushpull(store, key, last, out, 0));
            OK(skv_wait_read(out));
            convert_array(expected, sum);
            EQUAL(first_difference(array_of(out), expected), expected.count);
        }
        OK(skv_delete(store, key));
    }
}

/* ---- Failures ---- */

static void a_refused_call_changes_no_sum(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *one = VECTOR(runtime, 1);
    skv_tensor *two = VECTOR(runtime, 1, 1);
    OK(skv_init(store, key, one, NULL));
    OK(skv_accumulate(store, key, one, 0));
    INVALID(skv_accumulate(NULL, key, one, 0));
    INVALID(skv_accumulate(store, key, NULL, 0));
    INVALID(skv_accumulate(store, key, SKV_NO_GRADIENT, 0));
    INVALID(skv_accumulate(store, key, VECTOR_OF(runtime, SKV_FLOAT64, 1), 0));
    INVALID(skv_accumulate_many(store, NULL, 1, 0));
    INVALID(skv_accumulate_many(store, (skv_entry[]){{key, one}, {key, two}}, 2, 0));
    ERROR_MENTIONS("key \"weight\" is float32 (1), but the value is float32 (2)");
    INVALID(skv_push(store, key, two, 0));
    INVALID(skv_drop_accumulated(NULL, key));
    FAILS(SKV_ERR_NOT_FOUND, skv_accumulate(store, other, one, 0));
    FAILS(SKV_ERR_NOT_FOUND, skv_drop_accumulated(store, other));
    OK(skv_push(store, key, SKV_NO_GRADIENT, 0));
    PULLS(runtime, store, key, 1);
}

static void a_failed_value_fails_one_push(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *good = VECTOR(runtime, 1);
    skv_tensor *bad = VECTOR(runtime, 1);
    skv_tensor *outs[] = {VECTOR(runtime, 0), VECTOR(runtime, 0), VECTOR(runtime, 0)};
    OK(skv_init(store, key, good, NULL));
    if (job_rank() == job_size() - 1)
        submit_failure(runtime, bad);
    for (size_t round = 0; round < COUNT(outs); round++) {
        OK(skv_accumulate(store, key, round == 0 ? bad : good, 0));
        OK(skv_accumulate(store, key, good, 0));
        OK(skv_pushpull(store, key, good, outs[round], 0));
    }
    FAILS(SKV_ERR_TASK, skv_wait_read(outs[0]));
    ERROR_MENTIONS(FAILURE_TEXT);
    HOLDS(outs[1], 3 * job_size());
    HOLDS(outs[2], 3 * job_size());
    forget_failures(runtime);
}

static void a_bad_id_is_reported_by_the_store(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *ones = VECTOR(runtime, 1, 1);
    OK(skv_init(store, key, ones, NULL));
    OK(skv_accumulate(store, key, ones, 0));
    OK(skv_accumulate(store, key, new_sparse_rows(runtime, SHAPE(2), IDS(2), NUMBERS(1)), 0));
    INVALID(skv_store_wait(store));
    ERROR_MENTIONS("key \"weight\": row id 2");
    OK(skv_drop_accumulated(store, key));
    OK(skv_accumulate(store, key, ones, 0));
    OK(skv_push(store, key, ones, 0));
    PULLS(runtime, store, key, 2, 2);
}

/* ---- Costs ---- */

static void nothing_travels_until_the_push(skv_runtime *runtime)
{
    enum {
        BYTES = 1 << 20
    };
    skv_store *store = open_store(runtime, "dist_sync", BYTES / 4);
    skv_tensor *value = new_filled(runtime, BYTES / 4, 1);
    OK(skv_init(store, key, value, NULL));
    OK(skv_barrier(store));
    const uint64_t before = describe_runtime(runtime).bytes_sent;
    for (int i = 0; i < 8; i++)
        OK(skv_accumulate(store, key, value, 0));
    OK(skv_barrier(store));
    CHECK(describe_runtime(runtime).bytes_sent - before < BYTES / 100);
    meet_other_ranks();
    OK(skv_pushpull(store, key, value, NULL, 0));
    OK(skv_barrier(store));
    CHECK(describe_runtime(runtime).bytes_sent - before < BYTES * 11 / 10);
    HOLDS_ONLY(value, 18);
    OK(skv_store_destroy(store));
}

static void a_new_sum_does_not_wait_for_the_last_push(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    skv_tensor *value = VECTOR(runtime, 1);
    skv_tensor *late = VECTOR(runtime, 10);
    OK(skv_init(store, key, value, NULL));
    OK(skv_store_set_updater(store, add_gradient, NULL));
    struct gate gate;
    close_gate(&gate, runtime, late, SKV_READ_WRITE);
    OK(skv_accumulate(store, key, value, 0));
    OK(skv_push(store, key, late, 0));
    OK(skv_accumulate(store, key, value, 0));
    OK(skv_wait_write(value));
    OK(skv_push(store, key, late, 0));
    /* A third sum does wait, for the first one's tensor. */
    OK(skv_accumulate(store, key, VECTOR(runtime, 100), 0));
    skv_tensor *out = VECTOR(runtime, 0);
    OK(skv_pushpull(store, key, SKV_NO_GRADIENT, out, 0));
    OK(skv_delete(store, key));
    open_gate(&gate);
    HOLDS(out, 123);
    OK(skv_store_destroy(store));
}

static void memory_is_flat_and_goes_with_the_key(skv_runtime *runtime)
{
    enum {
        KIB = 1024,
        ROUNDS = 100
    };
    skv_store *store = open_store(runtime, "local", 0);
    skv_tensor *large = new_filled(runtime, KIB * 1024 / 4, 1);
    skv_tensor *small = VECTOR(runtime, 1);
    OK(skv_init(store, other, small, NULL));
    long start_kib = 0;
    for (int round = 0; round < ROUNDS; round++) {
        OK(skv_init(store, key, large, NULL));
        OK(skv_accumulate(store, key, large, 0));
        OK(skv_delete(store, key));
        OK(skv_wait_write(large));
        for (int i = 0; i < 200; i++)
            OK(skv_accumulate(store, other, small, 0));
        if (round == ROUNDS / 4)
            start_kib = peak_resident_kib();
    }
    OK(skv_push(store, other, SKV_NO_GRADIENT, 0));
    PULLS(runtime, store, other, ROUNDS * 200);
#ifdef UNDER_ASAN
    (void)start_kib; /* it keeps freed memory */
#else
    CHECK(peak_resident_kib() - start_kib < ROUNDS * KIB / 4);
#endif
}

static void a_trace_shows_it_with_its_key_and_priority(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    skv_tensor *value = VECTOR(runtime, 1);
    OK(skv_init(store, key, value, NULL));
    OK(skv_trace_start(runtime, in_job_folder("trace"), NULL));
    OK(skv_accumulate(store, key, value, -7));
    OK(skv_push(store, key, SKV_NO_GRADIENT, 0));
    OK(skv_store_wait(store));
    OK(skv_trace_stop(runtime));
    load_trace("trace");
    yajl_val addition = only_event(0, "skv_accumulate weight");
    EQUAL(number_of(addition, "priority"), -7);
    CHECK(strcmp(text_of(addition, "key"), "weight") == 0);
    CHECK(needs(nth_event(0, "skv_push weight", 0), addition));
}

SUITE(STORE_TEST(the_next_push_takes_the_sum, ALONE | RANKS(3)),
      STORE_TEST(lists_and_other_calls_leave_each_key_its_own_sum, ALONE),
      STORE_TEST(a_sum_of_rows_lists_only_those, ALONE | RANKS(2)),
      STORE_TEST(half_precision_is_summed_in_float32, ALONE | RANKS(2)),
      STORE_TEST(mixtures_add_up_in_program_order, ALONE),
      STORE_TEST(a_refused_call_changes_no_sum, ALONE | NOT_ON_DEVICES),
      STORE_TEST(a_failed_value_fails_one_push, ALONE | RANKS(2)),
      STORE_TEST(a_bad_id_is_reported_by_the_store, ALONE),
      RUNTIME_TEST(nothing_travels_until_the_push, RANKS(2)),
      RUNTIME_TEST(a_new_sum_does_not_wait_for_the_last_push, ALONE | NOT_ON_DEVICES),
      RUNTIME_TEST(memory_is_flat_and_goes_with_the_key, ALONE | NOT_ON_DEVICES),
      RUNTIME_TEST(a_trace_shows_it_with_its_key_and_priority, ALONE | NOT_ON_DEVICES))
