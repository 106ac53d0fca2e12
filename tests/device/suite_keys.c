/* Where the device stores keep and update their keys, and how dense data gets there. */
#include "tests/device/usage.h"
#include "tests/sparse_fixtures.h"
#include "tests/trace/recorded.h"

#include <math.h>
#include <starpu.h>
#include <stdlib.h>

static const skv_key a = {"a", 0};

/* ---- Balance ---- */

enum {
    LARGE_ELEMENTS = 1 << 16,
    SMALL_PER_LARGE = 16,
    MOST_KEYS = 2 * MAX_DEVICES * SMALL_PER_LARGE
};

struct keys {
    skv_entry entries[MOST_KEYS];
    size_t count;
};

static void add_key(skv_runtime *runtime, skv_store *store, struct keys *keys, int64_t elements)
{
    skv_entry entry = {skv_key_int((int64_t)keys->count),
                       ON(SKV_HOST, new_filled(runtime, elements, (double)keys->count))};
    OK(skv_init(store, entry.key, entry.tensor, NULL));
    keys->entries[keys->count++] = entry;
}

/* As many bytes as one large key for each device. Dealing them out in turn would not balance. */
static void add_uneven_keys(skv_runtime *runtime, skv_store *store, struct keys *keys)
{
    add_key(runtime, store, keys, LARGE_ELEMENTS);
    for (int i = 0; i < (skv_device_count(runtime) - 1) * SMALL_PER_LARGE; i++)
        add_key(runtime, store, keys, LARGE_ELEMENTS / SMALL_PER_LARGE);
}

/* A push from the host goes to its key's device. One far from our cores may get a little less. */
static void check_each_device_has(skv_runtime *runtime, skv_store *store, const struct keys *keys,
                                  int large_keys)
{
    struct usage before = usage_so_far(runtime);
    OK(skv_pushpull_many(store, keys->entries, keys->count, NULL, 0, 0));
    struct usage used = usage_since(runtime, &before);
    for (int i = 0; i < skv_device_count(runtime); i++) {
        double share = used.devices[i].bytes[FROM_HOST] / (4.0 * LARGE_ELEMENTS * large_keys);
        if (fabs(share - 1) > 0.2)
            FAIL("device %d has %g of its share", i, share);
    }
    for (size_t i = 0; i < keys->count; i++)
        HOLDS_ONLY(keys->entries[i].tensor, (double)i);
}

static void keys_are_balanced_by_size_also_after_a_push(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "device", 0);
    struct keys keys = {0};
    for (int round = 1; round <= 2; round++) {
        add_uneven_keys(runtime, store, &keys);
        check_each_device_has(runtime, store, &keys, round);
    }

    /* The next key takes the room of a deleted one. */
    OK(skv_delete(store, keys.entries[0].key));
    OK(skv_init(store, keys.entries[0].key, keys.entries[0].tensor, NULL));
    check_each_device_has(runtime, store, &keys, 2);
}

/* ---- Links ---- */

/* OpenCL's copies between devices count as peers' too, so this says most on the double. */
static void sums_between_devices_avoid_the_host(skv_runtime *runtime)
{
    const int devices = skv_device_count(runtime);
    const double bytes = 4.0 * LARGE_ELEMENTS;
    skv_store *store = open_store(runtime, "device", 1 << 16);
    skv_entry values[MAX_DEVICES] = {0};
    for (int i = 0; i < devices; i++)
        values[i] = (skv_entry){a, ON(i, new_filled(runtime, LARGE_ELEMENTS, i + 1))};
    OK(skv_init(store, a, values[0].tensor, NULL));

    struct usage before = usage_so_far(runtime);
    OK(skv_pushpull_many(store, values, (size_t)devices, NULL, 0, 0));
    struct usage used = usage_since(runtime, &before);
    EQUAL(used.all.bytes[FROM_PEERS], 2 * (devices - 1) * bytes);
    EQUAL(used.all.bytes[FROM_HOST] + used.all.bytes[TO_HOST], 0);
    for (int i = 0; i < devices; i++)
        HOLDS_ONLY(values[i].tensor, devices * (devices + 1) / 2.0);
}

/* The time at which this rank's last slice had left the device. */
static double end_of_staging(int rank, size_t slices)
{
    double end = 0;
    size_t count = count_events(rank, "stage a");
    CHECK(count >= slices / 4);
    for (size_t i = 0; i < count; i++)
        end = fmax(end, end_of(nth_event(rank, "stage a", i)));
    return end;
}

static double start_of_sending(int rank)
{
    double start = INFINITY;
    for (size_t i = 0; i < count_events(rank, "push a"); i++) {
        yajl_val event = nth_event(rank, "push a", i);
        if (strcmp(text_of(event, "cat"), "send") == 0)
            start = fmin(start, number_of(event, "ts"));
    }
    return start;
}

/* A busy machine may keep the sending thread waiting, so one of several pushes must show it. */
static void a_slice_is_sent_before_the_last_has_left_the_device(skv_runtime *runtime)
{
    enum {
        SLICES = 128,
        SLICE_BYTES = 1 << 14,
        TRIES = 20
    };
    skv_store *store = open_store(runtime, "dist_device_sync", SLICE_BYTES);
    skv_tensor *gradient = ON(0, new_filled(runtime, SLICES * SLICE_BYTES / 4, 1));
    skv_tensor *weight = ON(0, new_filled(runtime, SLICES * SLICE_BYTES / 4, 0));
    OK(skv_init(store, a, weight, NULL));
    bool overlapped = false;
    for (int try = 0; try < TRIES && !overlapped; try++) {
        OK(skv_barrier(store));
        OK(skv_trace_start(runtime, in_job_folder("trace.json"), NULL));
        OK(skv_pushpull(store, a, gradient, weight, 0));
        OK(skv_barrier(store));
        OK(skv_trace_stop(runtime));
        meet_other_ranks();
        load_trace("trace.json");
        overlapped = start_of_sending(0) < end_of_staging(0, SLICES);
    }
    CHECK(overlapped);
    HOLDS_ONLY(weight, job_size());
}

/* ---- What only a CPU can do ---- */

static skv_status decay_on_a_cpu(const skv_update *update, void *user)
{
    EQUAL(starpu_worker_get_type(starpu_worker_get_id()), STARPU_CPU_WORKER);
    atomic_fetch_add((atomic_int *)user, 1);
    float *value = update->value;
    for (int64_t i = 0; i < update->count; i++)
        value[i] = 0.9F * value[i] - ((const float *)update->gradient)[i] / 3;
    return SKV_OK;
}

enum {
    ROWS = 37,
    WIDTH = 29
};

static skv_tensor *new_sines(skv_runtime *runtime, int place, double step)
{
    double numbers[ROWS * WIDTH];
    for (size_t i = 0; i < COUNT(numbers); i++)
        numbers[i] = sin((double)i * step);
    return ON(place, new_dense(runtime, SHAPE(ROWS, WIDTH), COUNT(numbers), numbers));
}

/* Dense and row-sparse steps with Adam, or else with the updater if `calls` is there to count. */
static struct array train(skv_runtime *runtime, const char *type, int place, atomic_int *calls)
{
    skv_store *store = open_store(runtime, type, 1024);
    skv_optimizer adam = skv_adam(0.01);
    skv_tensor *weight = new_sines(runtime, place, 1);
    skv_tensor *rows = ON(place, new_row_range(runtime, SHAPE(ROWS, WIDTH), 5, 20, 0.1));
    OK(calls ? skv_store_set_updater(store, decay_on_a_cpu, calls)
             : skv_store_set_optimizer(store, &adam));
    OK(skv_init(store, a, weight, NULL));
    for (int step = 0; step < 3; step++) {
        skv_entry gradients[] = {{a, new_sines(runtime, place, step + 0.3)},
                                 {a, new_sines(runtime, place, step + 0.7)}};
        OK(skv_push_many(store, gradients, COUNT(gradients), 0));
        OK(skv_pushpull(store, a, rows, weight, 0));
    }
    OK(skv_store_destroy(store));
    return array_of(weight);
}

static void an_updater_runs_on_a_cpu_with_the_hosts_bits(skv_runtime *runtime)
{
    atomic_int calls = 0;
    struct array expected = train(runtime, "local", SKV_HOST, &calls);
    int calls_on_host = atomic_exchange(&calls, 0);
    EQUAL(first_difference(train(runtime, "device", 0, &calls), expected), ROWS * WIDTH);
    CHECK(calls > 0 && calls == calls_on_host);
}

static void reference_kernels_run_on_a_cpu_with_the_devices_bits(skv_runtime *runtime)
{
    struct usage before = usage_so_far(runtime);
    struct array expected = train(runtime, "device", 0, NULL);
    CHECK(usage_since(runtime, &before).all.kernels > 0);
    EQUAL(first_difference(train(runtime, "local", SKV_HOST, NULL), expected), ROWS * WIDTH);

    setenv("STARKV_KERNELS", "reference", 1);
    before = usage_so_far(runtime);
    EQUAL(first_difference(train(runtime, "device", 0, NULL), expected), ROWS * WIDTH);
    struct usage used = usage_since(runtime, &before);
    EQUAL(used.all.kernels + used.all.tasks, 0);

    /* Each new store reads the variable, for the whole process. */
    unsetenv("STARKV_KERNELS");
    open_store(runtime, "local", 0);
}

SUITE(RUNTIME_TEST(keys_are_balanced_by_size_also_after_a_push, ALONE | AS_WRITTEN),
      RUNTIME_TEST(sums_between_devices_avoid_the_host, ALONE | AS_WRITTEN),
      RUNTIME_TEST(a_slice_is_sent_before_the_last_has_left_the_device, RANKS(2) | AS_WRITTEN),
      RUNTIME_TEST(an_updater_runs_on_a_cpu_with_the_hosts_bits, ALONE | AS_WRITTEN),
      RUNTIME_TEST(reference_kernels_run_on_a_cpu_with_the_devices_bits, ALONE | AS_WRITTEN))
