/* Tensors on devices, through the public interface. */
#include "tests/device/devices.h"
#include "tests/trace/recorded.h"

#include <stdlib.h>
#include <string.h>

static void new_tensors_hold_zeros_even_in_reused_memory(void)
{
    skv_runtime *runtime = start_devices();
    skv_tensor *first = new_sequence(runtime, 1, 999, 1);
    void *address = skv_tensor_data(first);
    EQUAL(skv_tensor_device(first), 1);
    CHECK(describe_device(runtime, 1).allocated_bytes >= 999 * sizeof(int32_t));
    OK(skv_tensor_destroy(first));
    EQUAL(describe_device(runtime, 1).allocated_bytes, 0);

    skv_tensor *second = new_integers(runtime, 1, 999);
    CHECK(skv_tensor_data(second) == address);
    int32_t numbers[999] = {1};
    OK(skv_copy(numbers, address, sizeof numbers));
    CHECK(memcmp(numbers, (int32_t[999]){0}, sizeof numbers) == 0);

    skv_tensor *empty = new_integers(runtime, 0, 0);
    EQUAL(skv_tensor_device(empty), 0);
    atomic_int calls = 0;
    submit_on(runtime, count_call, &calls, empty, SKV_READ_WRITE, 0);
    OK(skv_wait_write(empty));
    EQUAL(skv_tensor_device(new_integers(runtime, SKV_HOST, 1)), SKV_HOST);
    OK(skv_runtime_destroy(runtime));
}

static void large_copies_cross_every_link_and_are_counted(void)
{
    enum {
        COUNT = 9000001, /* more than may be staged at once */
        BYTES = COUNT * sizeof(int32_t)
    };
    skv_runtime *runtime = start_devices();
    int32_t *first = skv_tensor_data(new_sequence(runtime, 0, COUNT, 3));
    int32_t *second = skv_tensor_data(new_integers(runtime, 1, COUNT));
    OK(skv_copy(second, first, BYTES));
    OK(skv_copy(second + 1, second, BYTES - sizeof *second));
    IS_SEQUENCE(second + 1, COUNT - 1, 3);

    skv_device_info info = describe_device(runtime, 0);
    CHECK(info.bytes_from_host == BYTES && info.bytes_to_host + info.bytes_from_peers == 0);
    info = describe_device(runtime, 1);
    CHECK(info.bytes_from_peers == BYTES && info.bytes_from_host == 0);
    EQUAL(info.bytes_to_host, BYTES - sizeof *second);
    OK(skv_runtime_destroy(runtime));
}

/* Adds the first element of the second use to every element of the first. */
static skv_status add_first(void *const *data, void *count)
{
    for (int i = 0; i < *(int *)count; i++)
        ((int32_t *)data[0])[i] += *(const int32_t *)data[1];
    return SKV_OK;
}

static void tasks_on_cpus_get_host_copies(void)
{
    int count = 5000;
    skv_runtime *runtime = start_devices();
    skv_tensor *sum = new_sequence(runtime, 0, count, 0);
    skv_tensor *step = new_integers(runtime, 1, 1);
    skv_task task = {sizeof task,
                     "add",
                     add_first,
                     &count,
                     .uses = (skv_use[]){{sum, SKV_READ_WRITE}, {step, SKV_READ}},
                     .use_count = 2};
    for (int32_t i = 1, total = 0; i <= 20; i++) {
        OK(skv_wait_write(step));
        OK(skv_copy(skv_tensor_data(step), &i, sizeof i));
        OK(skv_submit(runtime, &task));
        OK(skv_submit(runtime, &task));
        bool is_ready = false;
        while (!is_ready)
            OK((i % 2 ? skv_test_read : skv_test_write)(sum, &is_ready));
        IS_SEQUENCE(skv_tensor_data(sum), count, total += 2 * i);
    }
    EQUAL(describe_device(runtime, 1).bytes_to_host, 20 * sizeof(int32_t));
    OK(skv_runtime_destroy(runtime));
}

static void check_rows(skv_tensor *tensor, int64_t count, const int64_t *ids, const int32_t *rows)
{
    int64_t seen_ids[8];
    int32_t seen_rows[8];
    OK(skv_copy(seen_ids, skv_sparse_ids(tensor), (size_t)count * sizeof *ids));
    OK(skv_copy(seen_rows, skv_tensor_data(tensor), (size_t)count * sizeof *rows));
    CHECK(memcmp(seen_ids, ids, (size_t)count * sizeof *ids) == 0);
    CHECK(memcmp(seen_rows, rows, (size_t)count * sizeof *rows) == 0);
}

static void rows_are_assigned_and_resized_on_devices(void)
{
    skv_runtime *runtime = start_devices();
    skv_tensor *at[3];
    for (int i = 0; i < 3; i++)
        OK(skv_sparse_create_on(runtime, i - 1, SKV_INT32, SHAPE(100, 1), &at[i]));
    OK(skv_sparse_assign(at[1], 3, (int64_t[]){7, 2, 9}, (int32_t[]){70, 20, 90}));
    OK(skv_sparse_resize(at[1], 2));
    OK(skv_sparse_resize(at[1], 5000));
    EQUAL(skv_sparse_count(at[1]), 5000);
    check_rows(at[1], 4, (int64_t[]){7, 2, 0, 0}, (int32_t[]){70, 20, 0, 0});

    OK(skv_sparse_assign(at[2], 4, skv_sparse_ids(at[1]), skv_tensor_data(at[1])));
    OK(skv_sparse_assign(at[2], 3, skv_sparse_ids(at[2]) + 1,
                         (int32_t *)skv_tensor_data(at[2]) + 1));
    OK(skv_sparse_assign(at[0], 2, skv_sparse_ids(at[2]), skv_tensor_data(at[2])));
    check_rows(at[0], 2, (int64_t[]){2, 0}, (int32_t[]){20, 0});

    FAILS(SKV_ERR_NO_MEMORY, skv_sparse_resize(at[2], INT64_MAX / 2));
    EQUAL(skv_sparse_count(at[2]), 3);
    check_rows(at[2], 1, (int64_t[]){2}, (int32_t[]){20});
    OK(skv_runtime_destroy(runtime));
}

static void mistakes_are_named(void)
{
    skv_runtime *runtime = start_devices();
    skv_tensor *tensor;
    INVALID(skv_tensor_create_on(runtime, skv_device_count(runtime), SKV_INT32, SHAPE(1), &tensor));
    ERROR_MENTIONS("there is no device");
    INVALID(skv_sparse_create_on(runtime, -2, SKV_INT32, SHAPE(1), &tensor));
    INVALID(skv_device_describe(runtime, SKV_HOST, &(skv_device_info){.size = sizeof(size_t)}));
    FAILS(SKV_ERR_NO_MEMORY,
          skv_tensor_create_on(runtime, 0, SKV_INT32, SHAPE(1LL << 50), &tensor));
    ERROR_MENTIONS("out of device memory");

    void *data = skv_tensor_data(new_integers(runtime, 0, 4));
    INVALID(skv_tensor_wrap(runtime, data, SKV_INT32, SHAPE(1), &tensor));
    ERROR_MENTIONS("is device memory");
    static char plenty[1 << 16];
    INVALID(skv_copy(plenty, data, sizeof plenty));
    ERROR_MENTIONS("past the end");
    INVALID(skv_copy(NULL, data, 1));
    OK(skv_copy(NULL, NULL, 0));
    OK(skv_runtime_destroy(runtime));
}

static void a_trace_names_the_devices_workers(void)
{
    skv_runtime *runtime = start_devices();
    skv_store *store = open_store(runtime, "device", 0);
    skv_tensor *tensor = new_sequence(runtime, 0, 100, 0);
    OK(skv_init(store, skv_key_int(0), tensor, NULL));
    OK(skv_trace_start(runtime, in_job_folder("trace.json"), NULL));
    OK(skv_pushpull(store, skv_key_int(0), tensor, NULL, 0));
    OK(skv_wait_all(runtime));
    OK(skv_trace_stop(runtime));

    load_trace("trace.json");
    int named = 0;
    for (size_t i = 0; i < count_events(0, "starkv_track"); i++) {
        yajl_val track = nth_event(0, "starkv_track", i);
        if (!field_of(track, "device"))
            continue;
        skv_device_info info = describe_device(runtime, (int)number_of(track, "device"));
        EQUAL(number_of(track, "index"), info.worker);
        CHECK(strcmp(text_of(track, "device_name"), info.name) == 0);
        named++;
    }
    CHECK(named > 0);
    OK(skv_runtime_destroy(runtime));
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(new_tensors_hold_zeros_even_in_reused_memory, ALONE),
        TEST(large_copies_cross_every_link_and_are_counted, ALONE),
        TEST(tasks_on_cpus_get_host_copies, ALONE | SILENT),
        TEST(rows_are_assigned_and_resized_on_devices, ALONE),
        TEST(mistakes_are_named, ALONE),
        TEST(a_trace_names_the_devices_workers, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
