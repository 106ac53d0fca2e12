/* Tensors: their memory, their limits, and waiting for them. */
#include "fixtures.h"

#include <sys/mman.h>

static const int64_t huge_elements = (1LL << 32) + 5;

static void new_tensors_are_zeros_of_their_type(skv_runtime *runtime)
{
    static const char *const names[] = {"float32",  "float64", "float16",
                                        "bfloat16", "int32",   "int64"};
    for (size_t i = 0; i < COUNT(all_dtypes); i++) {
        int64_t shape[] = {2, 3, 50};
        skv_tensor *tensor = new_zeros(runtime, all_dtypes[i], 3, shape);
        shape[2] = 0;
        CHECK(strcmp(skv_dtype_name(all_dtypes[i]), names[i]) == 0);
        EQUAL(skv_dtype_size(all_dtypes[i]), element_bytes(all_dtypes[i]));
        EQUAL(skv_tensor_dtype(tensor), all_dtypes[i]);
        EQUAL(skv_tensor_ndim(tensor), 3);
        EQUAL(skv_tensor_shape(tensor)[2], 50);
        EQUAL(skv_tensor_elements(tensor), 300);
        HOLDS_ONLY(tensor, 0);
        submit_fill(runtime, tensor, 1); /* the next one may get this memory */
        OK(skv_tensor_destroy(tensor));
    }
}

static void shapes_may_be_degenerate(skv_runtime *runtime)
{
    int64_t ones[SKV_MAX_DIMS + 1];
    for (size_t i = 0; i < COUNT(ones); i++)
        ones[i] = 1;
    skv_tensor *tensor = NULL;
    INVALID(skv_tensor_create(runtime, SKV_INT32, SKV_MAX_DIMS + 1, ones, &tensor));
    EQUAL(skv_tensor_elements(new_zeros(runtime, SKV_INT32, SKV_MAX_DIMS, ones)), 1);

    skv_tensor *scalar = new_zeros(runtime, SKV_FLOAT64, 0, NULL);
    EQUAL(skv_tensor_ndim(scalar), 0);
    submit_fill(runtime, scalar, 3);
    HOLDS(scalar, 3);

    skv_tensor *empty = new_zeros(runtime, SKV_FLOAT32, SHAPE(4, 0, 2));
    EQUAL(skv_tensor_elements(empty), 0);
    submit_fill(runtime, empty, 3);
    OK(skv_wait_write(empty));
}

static void sizes_that_overflow_are_refused(skv_runtime *runtime)
{
    skv_tensor *tensor = NULL;
    double memory = 0;
    INVALID(skv_tensor_create(runtime, SKV_FLOAT32, SHAPE(1LL << 32, 1LL << 32), &tensor));
    INVALID(skv_tensor_create(runtime, SKV_FLOAT64, SHAPE(1LL << 61), &tensor));
    INVALID(skv_tensor_create(runtime, SKV_FLOAT16, SHAPE(INT64_MAX, 2), &tensor));
    INVALID(skv_tensor_create(runtime, SKV_FLOAT32, SHAPE(-2, -2), &tensor));
    INVALID(skv_tensor_create(runtime, SKV_FLOAT32, SHAPE(0, -1), &tensor));
    INVALID(skv_tensor_wrap(runtime, &memory, SKV_FLOAT64, SHAPE(1LL << 61), &tensor));
#ifndef UNDER_ASAN
    FAILS(SKV_ERR_NO_MEMORY, skv_tensor_create(runtime, SKV_FLOAT32, SHAPE(1LL << 58), &tensor));
#endif
    CHECK(!tensor);
}

static void wrapped_memory_must_not_overlap(skv_runtime *runtime)
{
    static const struct {
        int start;
        int count;
    } overlapping[] = {{4, 4}, {3, 2}, {7, 2}, {5, 1}, {0, 12}};
    static float memory[12];
    skv_tensor *middle = NULL;
    skv_tensor *other = NULL;
    OK(skv_tensor_wrap(runtime, memory + 4, SKV_FLOAT32, SHAPE(4), &middle));
    CHECK(skv_tensor_data(middle) == memory + 4);
    for (size_t i = 0; i < COUNT(overlapping); i++)
        INVALID(skv_tensor_wrap(runtime, memory + overlapping[i].start, SKV_FLOAT32,
                                SHAPE(overlapping[i].count), &other));
    float *owned = skv_tensor_data(new_filled(runtime, 4, 0));
    INVALID(skv_tensor_wrap(runtime, owned + 3, SKV_FLOAT32, SHAPE(1), &other));

    OK(skv_tensor_wrap(runtime, memory, SKV_FLOAT32, SHAPE(4), &other));
    OK(skv_tensor_wrap(runtime, memory + 8, SKV_FLOAT32, SHAPE(4), &other));
    OK(skv_tensor_wrap(runtime, memory + 4, SKV_FLOAT32, SHAPE(0), &other));
    OK(skv_tensor_destroy(other));
    INVALID(skv_tensor_wrap(runtime, memory + 4, SKV_FLOAT32, SHAPE(1), &other));
    OK(skv_tensor_destroy(middle));
    OK(skv_tensor_wrap(runtime, memory + 4, SKV_INT32, SHAPE(2, 2), &other));
}

static void wrapped_memory_needs_only_its_element_alignment(skv_runtime *runtime)
{
    enum {
        ELEMENTS = 37
    };
    static _Alignas(64) char memory[(ELEMENTS + 2) * sizeof(double)];
    skv_store *store = open_store(runtime, "local", 0);
    for (size_t i = 0; i < COUNT(all_dtypes); i++) {
        size_t bytes = element_bytes(all_dtypes[i]);
        skv_key key = skv_key_int((int64_t)i);
        skv_tensor *tensor = NULL;
        memset(memory, 0x55, sizeof memory);
        INVALID(skv_tensor_wrap(runtime, memory + bytes / 2, all_dtypes[i], SHAPE(1), &tensor));
        OK(skv_tensor_wrap(runtime, memory + bytes, all_dtypes[i], SHAPE(ELEMENTS), &tensor));
        submit_fill(runtime, tensor, 3);
        OK(skv_init(store, key, tensor, NULL));
        OK(skv_pushpull_many(store, (skv_entry[]){{key, tensor}, {key, tensor}}, 2, NULL, 0, 0));
        HOLDS_ONLY(tensor, 6);
        OK(skv_tensor_destroy(tensor));
        CHECK(memory[bytes - 1] == 0x55 && memory[(ELEMENTS + 1) * bytes] == 0x55);
    }
}

static uint16_t *map_huge_array(void)
{
    void *memory = mmap(NULL, (size_t)huge_elements * sizeof(uint16_t), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        skip_test("cannot map 8 GiB");
    return memory;
}

static skv_status mark_last_element(void *const *data, void *argument)
{
    (void)argument;
    ((uint16_t *)data[0])[huge_elements - 1] = 0x3c00;
    return SKV_OK;
}

static void a_tensor_may_exceed_32_bits(void)
{
    uint16_t *memory = map_huge_array();
    skv_runtime *runtime = start_runtime(1);
    skv_tensor *tensor = NULL;
    skv_tensor *tail = NULL;
    OK(skv_tensor_wrap(runtime, memory, SKV_FLOAT16, SHAPE(huge_elements), &tensor));
    EQUAL(skv_tensor_elements(tensor), huge_elements);
    INVALID(skv_tensor_wrap(runtime, memory + huge_elements - 1, SKV_FLOAT16, SHAPE(1), &tail));
    submit_on(runtime, mark_last_element, NULL, tensor, SKV_READ_WRITE, 0);
    OK(skv_wait_read(tensor));
    EQUAL(memory[huge_elements - 1], 0x3c00);
    OK(skv_runtime_destroy(runtime));
}

static void a_key_may_exceed_32_bits(void)
{
    if (!number_from_environment("STARKV_TEST_LARGE", 0))
        skip_test("needs 17 GiB of memory and STARKV_TEST_LARGE=1");
    const int64_t places[] = {0, 4, 1LL << 31, (1LL << 32) - 1, 1LL << 32, huge_elements - 1};
    uint16_t *memory = map_huge_array();
    skv_runtime *runtime = start_runtime(0);
    skv_store *store = open_store(runtime, "local", 0);
    skv_key key = skv_key_str("huge");
    skv_tensor *tensor = NULL;
    OK(skv_tensor_wrap(runtime, memory, SKV_FLOAT16, SHAPE(huge_elements), &tensor));
    OK(skv_init(store, key, tensor, NULL));
    EQUAL(describe_key(store, key).elements, huge_elements);
    OK(skv_wait_write(tensor));
    for (size_t i = 0; i < COUNT(places); i++)
        set_real(array_of(tensor), (size_t)places[i], (double)i + 1);
    OK(skv_pushpull_many(store, (skv_entry[]){{key, tensor}, {key, tensor}}, 2, NULL, 0, 0));
    OK(skv_wait_read(tensor));
    for (size_t i = 0; i < COUNT(places); i++)
        EQUAL(get_real(array_of(tensor), (size_t)places[i]), 2 * (i + 1));
    OK(skv_runtime_destroy(runtime));
}

static bool is_ready(skv_status (*test)(skv_tensor *, bool *), skv_tensor *tensor)
{
    bool ready = true;
    OK(test(tensor, &ready));
    return ready;
}

static void reading_waits_for_writers_only(skv_runtime *runtime)
{
    skv_tensor *tensor = VECTOR(runtime, 1);
    struct gate reader;
    CHECK(is_ready(skv_test_read, tensor) && is_ready(skv_test_write, tensor));
    close_gate(&reader, runtime, tensor, SKV_READ);
    CHECK(is_ready(skv_test_read, tensor) && !is_ready(skv_test_write, tensor));
    HOLDS(tensor, 1);

    submit_fill(runtime, tensor, 2);
    CHECK(!is_ready(skv_test_read, tensor) && !is_ready(skv_test_write, tensor));
    open_gate(&reader);
    while (!is_ready(skv_test_read, tensor))
        sleep_seconds(0.001);
    EQUAL(get_real(array_of(tensor), 0), 2);
    OK(skv_wait_all(runtime));
    CHECK(is_ready(skv_test_write, tensor));
}

static void a_wait_ignores_other_tensors(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *held = VECTOR(runtime, 1);
    skv_tensor *free_one = VECTOR(runtime, 2);
    skv_entry values[] = {{skv_key_int(0), held}, {skv_key_int(1), free_one}};
    struct gate gate;
    OK(skv_init_many(store, values, 2, NULL));
    close_gate(&gate, runtime, held, SKV_READ_WRITE);
    OK(skv_pushpull(store, values[0].key, held, NULL, 1));
    OK(skv_pushpull(store, values[1].key, free_one, NULL, 0));
    HOLDS(free_one, 2 * job_size());
    CHECK(!is_ready(skv_test_read, held));
    open_gate(&gate);
    HOLDS(held, job_size());
}

static void polling_alone_sees_an_operation_end(skv_runtime *runtime, skv_store *store)
{
    skv_key key = skv_key_int(0);
    skv_tensor *tensor = VECTOR(runtime, 5);
    OK(skv_init(store, key, VECTOR(runtime, 0), NULL));
    OK(skv_pushpull(store, key, tensor, NULL, 0));
    while (!is_ready(skv_test_write, tensor))
        sleep_seconds(0.001);
    EQUAL(get_real(array_of(tensor), 0), 5 * job_size());
}

static skv_status finish_slowly(void *const *data, void *argument)
{
    (void)data;
    sleep_seconds(0.03);
    atomic_fetch_add((atomic_int *)argument, 1);
    return SKV_OK;
}

static void writing_and_destroying_wait_for_readers(void)
{
    atomic_int finished = 0;
    skv_runtime *runtime = start_runtime(2);
    skv_tensor *tensor = VECTOR(runtime, 1);
    submit_on(runtime, finish_slowly, &finished, tensor, SKV_READ, 0);
    OK(skv_wait_write(tensor));
    EQUAL(atomic_load(&finished), 1);
    submit_on(runtime, finish_slowly, &finished, tensor, SKV_READ, 0);
    OK(skv_tensor_destroy(tensor));
    EQUAL(atomic_load(&finished), 2);
    submit_on(runtime, finish_slowly, &finished, NULL, SKV_READ, 0);
    OK(skv_runtime_destroy(runtime));
    EQUAL(atomic_load(&finished), 3);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(new_tensors_are_zeros_of_their_type, ALONE),
        RUNTIME_TEST(shapes_may_be_degenerate, ALONE),
        RUNTIME_TEST(sizes_that_overflow_are_refused, ALONE),
        RUNTIME_TEST(wrapped_memory_must_not_overlap, ALONE),
        RUNTIME_TEST(wrapped_memory_needs_only_its_element_alignment, ALONE),
        TEST(a_tensor_may_exceed_32_bits, ALONE),
        TEST(a_key_may_exceed_32_bits, ALONE),
        RUNTIME_TEST(reading_waits_for_writers_only, ALONE),
        STORE_TEST(a_wait_ignores_other_tensors, ALONE | RANKS(2)),
        STORE_TEST(polling_alone_sees_an_operation_end, ALONE | RANKS(2)),
        TEST(writing_and_destroying_wait_for_readers, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
