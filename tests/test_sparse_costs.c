/* Memory, traffic and load follow the rows that are touched, and priorities hold for them. */
#include "sparse_fixtures.h"

#include <limits.h>
#include <math.h>

static const skv_key key = {"table", 0};

static skv_store *open_widest_store(skv_runtime *runtime)
{
    return open_store(runtime, job_size() == 1 ? "local" : "dist_sync", 0);
}

static void number_the_elements(skv_tensor *tensor)
{
    struct array array = array_of(tensor);
    for (size_t i = 0; i < array.count; i++)
        set_real(array, i, (double)i);
    write_back(skv_tensor_data(tensor), array);
}

static void check_is_sum_of_numbered(struct array sum)
{
    for (size_t i = 0; i < sum.count; i++)
        EQUAL(get_real(sum, i), i * (size_t)job_size());
}

static void the_last_row_lies_beyond_32_bits(skv_runtime *runtime)
{
    const int64_t height = 3864334;
    skv_store *store = open_widest_store(runtime);
    skv_tensor *row = new_row_range(runtime, SHAPE(height, 2000), height - 1, 1, 0);
    number_the_elements(row);
    OK(skv_init(store, key, new_sparse(runtime, SKV_FLOAT32, SHAPE(height, 2000)), NULL));
    EQUAL(describe_key(store, key).elements, 7728668000);
    OK(skv_push(store, key, row, 0));
    skv_tensor *out = pulled_rows(runtime, store, key, row);
    OK(skv_wait_read(out));
    EQUAL(skv_sparse_count(out), 1);
    EQUAL(get_integer(listed_ids(out), 0), height - 1);
    check_is_sum_of_numbered(array_of(out));
}

static void all_rows_of_a_long_key_give_the_dense_result(skv_runtime *runtime)
{
    const int64_t height = are_tensors_spread() ? 294912 : 2359296;
    skv_store *store = open_widest_store(runtime);
    skv_tensor *rows = new_row_range(runtime, SHAPE(height, 1), 0, height, 0);
    skv_tensor *dense = new_zeros(runtime, SKV_FLOAT32, SHAPE(height, 1));
    number_the_elements(rows);
    OK(skv_init(store, key, new_sparse(runtime, SKV_FLOAT32, SHAPE(height, 1)), NULL));
    OK(skv_pushpull(store, key, rows, dense, 0));
    OK(skv_row_sparse_pull(store, key, rows, rows, 0));
    OK(skv_store_wait(store));
    EQUAL(skv_sparse_count(rows), height);
    EQUAL(first_difference(array_of(dense), array_of(rows)), height);
    check_is_sum_of_numbered(array_of(dense));
}

/* A run on devices shares its process with other tests, so the host's peak says nothing there. */
static long memory_kib(skv_runtime *runtime)
{
    uint64_t bytes = 0;
    for (int device = 0; device < skv_device_count(runtime); device++)
        bytes += describe_device(runtime, device).allocated_bytes;
    return skv_device_count(runtime) > 0 ? (long)(bytes / 1024) : peak_resident_kib();
}

static void adam_trains_a_trillion_rows_in_little_memory(skv_runtime *runtime)
{
    enum {
        BATCH = 1000,
        STEPS = 10,
        ALLOWED_GROWTH_KIB = 131072 /* the rows and their state need 2 MiB */
    };
    const int64_t height = 1000000000000;
    long start_kib = memory_kib(runtime);
    skv_store *store = open_widest_store(runtime);
    skv_tensor *gradient = new_row_range(runtime, SHAPE(height, 16), 0, BATCH, 1);
    skv_optimizer adam = skv_adam(0.5);
    OK(skv_init(store, key, new_sparse(runtime, SKV_FLOAT32, SHAPE(height, 16)), NULL));
    OK(skv_store_set_optimizer(store, &adam));
    for (int step = 0; step < STEPS; step++) {
        adam.flags = step % 2 ? SKV_OPTIMIZER_NOT_LAZY : 0;
        OK(skv_store_set_hyperparameters(store, &adam));
        OK(skv_wait_write(gradient));
        set_id_series(gradient, height - 1 - step, -(height / BATCH));
        OK(skv_push(store, key, gradient, 0));

        int t = step + 1;
        double expected = -0.5 * 0.1 / (1 - pow(0.9, t)) / sqrt(0.001 / (1 - pow(0.999, t)));
        skv_tensor *rows = pulled_rows(runtime, store, key, gradient);
        OK(skv_wait_read(rows));
        EQUAL(skv_sparse_count(rows), BATCH);
        struct array elements = array_of(rows);
        for (size_t i = 0; i < elements.count; i++)
            check_element(HERE, elements, i, expected, 1e-5);
    }
    skv_tensor *all = stored_rows(runtime, store, key);
    OK(skv_wait_read(all));
    EQUAL(skv_sparse_count(all), BATCH * STEPS);
    CHECK(memory_kib(runtime) - start_kib < ALLOWED_GROWTH_KIB);
}

/* ---- Traffic ---- */

enum {
    HEIGHT = 50000,
    LENGTH = 64,
    TOUCHED = 1000,
    TOUCHED_BYTES = TOUCHED * LENGTH * 4
};

/* This rank's bytes, in both directions, since the last call. */
static uint64_t new_traffic(skv_runtime *runtime, skv_store *store)
{
    static uint64_t earlier;
    OK(skv_barrier(store));
    skv_runtime_info info = describe_runtime(runtime);
    uint64_t bytes = info.bytes_sent + info.bytes_received - earlier;
    earlier += bytes;
    meet_other_ranks();
    return bytes;
}

/* With two ranks, each row crosses the link once, in one direction or the other. */
static void check_rows_travelled_once(struct place place, uint64_t bytes)
{
    if (bytes < TOUCHED_BYTES || bytes > TOUCHED_BYTES * 5 / 4)
        fail_at(place, "%lu bytes travelled for %d bytes of rows", (unsigned long)bytes,
                TOUCHED_BYTES);
}

static void only_touched_rows_travel_and_only_once(skv_runtime *runtime)
{
    skv_optimizer sgd = skv_sgd(1);
    skv_tensor *gradient = new_row_range(runtime, SHAPE(HEIGHT, LENGTH), 0, TOUCHED, 1);
    skv_tensor *values[] = {new_zeros(runtime, SKV_FLOAT32, SHAPE(HEIGHT, LENGTH)),
                            new_row_range(runtime, SHAPE(HEIGHT, LENGTH), 0, HEIGHT, 0)};
    skv_tensor *ids = new_zeros(runtime, SKV_INT32, SHAPE(3, TOUCHED));
    struct array repeating = array_of(ids);
    for (size_t i = 0; i < repeating.count; i++)
        set_integer(repeating, i, (int64_t)i % TOUCHED);
    write_back(skv_tensor_data(ids), repeating);
    skv_entry outs[] = {{key, new_sparse(runtime, SKV_FLOAT32, SHAPE(HEIGHT, LENGTH))},
                        {key, new_sparse(runtime, SKV_FLOAT64, SHAPE(HEIGHT, LENGTH))},
                        {key, new_zeros(runtime, SKV_FLOAT32, SHAPE(3, TOUCHED, LENGTH))}};
    for (int i = 0; i < 4; i++) {
        const char *type = i < 2 ? "dist_sync" : "dist_async";
        set_context("%s, %s key", type, i % 2 ? "row-sparse" : "dense");
        skv_store *store = open_store(runtime, type, 0);
        OK(skv_store_set_optimizer(store, &sgd));
        OK(skv_init(store, key, values[i % 2], NULL));
        new_traffic(runtime, store);

        OK(skv_push_many(store, (skv_entry[]){{key, gradient}, {key, gradient}}, 2, 0));
        check_rows_travelled_once(HERE, new_traffic(runtime, store));
        OK(skv_row_sparse_pull_many(store, outs, COUNT(outs), &ids, 1, 0));
        check_rows_travelled_once(HERE, new_traffic(runtime, store));
        OK(skv_row_sparse_pull_many(store, outs, COUNT(outs), (skv_tensor *[]){ids, ids, ids}, 3,
                                    0));
        check_rows_travelled_once(HERE, new_traffic(runtime, store));

        LISTS_RANGE(outs[0].tensor, 0, TOUCHED, -4);
        LISTS_RANGE(outs[1].tensor, 0, TOUCHED, -4);
        HOLDS_ONLY(outs[2].tensor, -4);
        OK(skv_store_destroy(store));
    }
}

static skv_status count_rows(const skv_update *update, void *user)
{
    CHECK(update->row_ids && update->rank == job_rank());
    atomic_fetch_add((atomic_int *)user, (int)update->row_count);
    return add_gradient(update, NULL);
}

static void popular_ids_are_spread_over_the_owners(skv_runtime *runtime)
{
    static const int64_t strides[] = {1, 12, 4096};
    const int count = 2400;
    const int64_t height = 1000000000;
    skv_store *store = open_store(runtime, "dist_sync", 0);
    atomic_int owned = 0;
    OK(skv_store_set_updater(store, count_rows, &owned));
    OK(skv_init(store, key, new_sparse(runtime, SKV_FLOAT32, SHAPE(height)), NULL));
    for (size_t i = 0; i < COUNT(strides); i++) {
        skv_tensor *gradient = new_row_range(runtime, SHAPE(height), 0, count, 1);
        set_id_series(gradient, 0, strides[i]);
        OK(skv_push(store, key, gradient, 0));
        OK(skv_barrier(store));
        double share = (double)atomic_exchange(&owned, 0) * job_size() / count;
        if (share < 0.8 || share > 1.2)
            FAIL("with stride %d this rank has %g of its share", (int)strides[i], share);
    }
    OK(skv_store_destroy(store));
}

/* ---- Priority ---- */

enum {
    LARGE_KEYS = 8
};

struct finish_line {
    atomic_int large_keys_ended;
    int small_place;
};

static skv_status note_small_place(void *const *data, void *argument)
{
    (void)data;
    struct finish_line *line = argument;
    line->small_place = atomic_load(&line->large_keys_ended);
    return SKV_OK;
}

/* Queues large row-sparse pushes, each with a fetch, and then a small one, while the only worker is
 * held. Returns how many of the large ones ended before the small one. */
static int place_of_small_key(skv_runtime *runtime, bool small_is_sparse, int small_priority)
{
    skv_store *store = open_widest_store(runtime);
    skv_tensor *large = new_row_range(runtime, SHAPE(HEIGHT, LENGTH), 0, 8192, 1);
    skv_tensor *small =
        small_is_sparse ? new_row_range(runtime, SHAPE(4), 0, 4, 1) : new_filled(runtime, 4, 1);
    skv_tensor *outs[LARGE_KEYS];
    for (int i = 0; i < LARGE_KEYS; i++) {
        outs[i] = new_sparse(runtime, SKV_FLOAT32, SHAPE(HEIGHT, LENGTH));
        OK(skv_init(store, skv_key_int(i), outs[i], NULL));
    }
    OK(skv_init(store, key, small, NULL));
    OK(skv_barrier(store));

    struct finish_line line = {0};
    struct gate gate;
    close_gate(&gate, runtime, large, SKV_READ_WRITE);
    for (int i = 0; i < LARGE_KEYS; i++) {
        OK(skv_push(store, skv_key_int(i), large, 0));
        OK(skv_row_sparse_pull(store, skv_key_int(i), outs[i], large, 0));
        submit_on(runtime, count_call, &line.large_keys_ended, outs[i], SKV_READ, INT_MAX);
    }
    OK(skv_push(store, key, small, small_priority));
    OK(small_is_sparse ? skv_row_sparse_pull(store, key, small, small, small_priority)
                       : skv_pull(store, key, small, small_priority));
    submit_on(runtime, note_small_place, &line, small, SKV_READ, INT_MAX);
    meet_other_ranks();
    open_gate(&gate);
    OK(skv_wait_all(runtime));
    LISTS_RANGE(outs[0], 0, 8192, job_size());
    OK(skv_store_destroy(store));
    return line.small_place;
}

/* Across ranks, one that is not scheduled for a while lets a few large keys past. */
static void an_urgent_key_overtakes_large_sparse_pushes(void)
{
    skv_runtime *runtime = start_runtime(1);
    for (int sparse = 0; sparse <= 1; sparse++) {
        set_context("a small %s key", sparse ? "row-sparse" : "dense");
        CHECK(place_of_small_key(runtime, sparse, 1) < (job_size() == 1 ? 1 : LARGE_KEYS / 2));
        if (job_size() == 1)
            EQUAL(place_of_small_key(runtime, sparse, -1), LARGE_KEYS);
    }
    OK(skv_runtime_destroy(runtime));
}

SUITE(RUNTIME_TEST(the_last_row_lies_beyond_32_bits, ALONE | RANKS(2)),
      RUNTIME_TEST(all_rows_of_a_long_key_give_the_dense_result, RANKS(2)),
      RUNTIME_TEST(adam_trains_a_trillion_rows_in_little_memory, ALONE | RANKS(2)),
      RUNTIME_TEST(only_touched_rows_travel_and_only_once, RANKS(2)),
      RUNTIME_TEST(popular_ids_are_spread_over_the_owners, RANKS(4)),
      TEST(an_urgent_key_overtakes_large_sparse_pushes, ALONE | RANKS(2) | NOT_ON_DEVICES))
