#include "fixtures.h"

#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

const char *const store_types[3] = {"local", "device", "dist_sync"};
const skv_dtype all_dtypes[6] = {SKV_FLOAT32,  SKV_FLOAT64, SKV_FLOAT16,
                                 SKV_BFLOAT16, SKV_INT32,   SKV_INT64};

skv_runtime *start_runtime(int workers)
{
    skv_runtime_options options = {.size = sizeof options, .workers = workers};
    skv_runtime *runtime = NULL;
    OK(skv_runtime_create(&options, &runtime));
    return runtime;
}

skv_store *open_store(skv_runtime *runtime, const char *type, int64_t slice_bytes)
{
    skv_store_options options = {.size = sizeof options, .slice_bytes = slice_bytes};
    skv_store *store = NULL;
    OK(skv_store_create(runtime, type_in_family(type), &options, &store));
    return store;
}

skv_runtime_info describe_runtime(skv_runtime *runtime)
{
    skv_runtime_info info = {.size = sizeof info};
    OK(skv_runtime_describe(runtime, &info));
    return info;
}

skv_device_info describe_device(skv_runtime *runtime, int device)
{
    skv_device_info info = {.size = sizeof info};
    OK(skv_device_describe(runtime, device, &info));
    return info;
}

skv_key_info describe_key(skv_store *store, skv_key key)
{
    skv_key_info info = {.size = sizeof info};
    OK(skv_describe(store, key, &info));
    return info;
}

size_t count_keys(skv_store *store)
{
    skv_key *keys = NULL;
    size_t count = 0;
    OK(skv_keys(store, &keys, &count));
    skv_keys_free(keys);
    return count;
}

void forget_failures(skv_runtime *runtime)
{
    (void)skv_wait_all(runtime);
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes > 0 ? bytes : 1);
    CHECK(memory);
    return memory;
}

double cpu_share_while_sleeping(void)
{
    double start = seconds_now();
    clock_t start_cpu = clock();
    sleep_seconds(0.4);
    return (double)(clock() - start_cpu) / CLOCKS_PER_SEC / (seconds_now() - start);
}

long peak_resident_kib(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_maxrss;
}

/* Of a row-sparse tensor, the packed rows. */
static struct array elements_of(const skv_tensor *tensor)
{
    int64_t count = skv_tensor_elements(tensor);
    if (skv_tensor_is_sparse(tensor)) {
        count = skv_sparse_count(tensor);
        for (int i = 1; i < skv_tensor_ndim(tensor); i++)
            count *= skv_tensor_shape(tensor)[i];
    }
    return (struct array){skv_tensor_data(tensor), skv_tensor_dtype(tensor), (size_t)count};
}

struct array array_of(const skv_tensor *tensor)
{
    return on_host(tensor, elements_of(tensor));
}

void set_elements(skv_tensor *tensor, size_t count, const double *numbers)
{
    struct array array = array_of(tensor);
    EQUAL(count, array.count);
    for (size_t i = 0; i < count; i++)
        set_real(array, i, numbers[i]);
    write_back(skv_tensor_data(tensor), array);
}

static void fill(struct array array, double number)
{
    for (size_t i = 0; i < array.count; i++)
        set_real(array, i, number);
}

void fill_elements(skv_tensor *tensor, double number)
{
    struct array array = array_of(tensor);
    fill(array, number);
    write_back(skv_tensor_data(tensor), array);
}

skv_tensor *new_zeros(skv_runtime *runtime, skv_dtype dtype, int ndim, const int64_t *shape)
{
    skv_tensor *tensor = NULL;
    OK(skv_tensor_create_on(runtime, next_place(runtime), dtype, ndim, shape, &tensor));
    return tensor;
}

skv_tensor *new_vector(skv_runtime *runtime, skv_dtype dtype, size_t count, const double *numbers)
{
    skv_tensor *tensor = new_zeros(runtime, dtype, SHAPE((int64_t)count));
    set_elements(tensor, count, numbers);
    return tensor;
}

skv_tensor *new_filled(skv_runtime *runtime, int64_t elements, double number)
{
    skv_tensor *tensor = new_zeros(runtime, SKV_FLOAT32, SHAPE(elements));
    fill_elements(tensor, number);
    return tensor;
}

void check_element(struct place place, struct array array, size_t index, double expected,
                   double tolerance)
{
    double actual = get_real(array, index);
    if (actual != expected && !(fabs(actual - expected) <= tolerance))
        fail_at(place, "element %zu is %.17g, not %.17g", index, actual, expected);
}

void check_holds(struct place place, skv_tensor *tensor, double tolerance, size_t count,
                 const double *numbers)
{
    check_status(place, "skv_wait_read", skv_wait_read(tensor), SKV_OK);
    check_equal(place, "the element count", skv_tensor_elements(tensor), (int64_t)count);
    struct array array = array_of(tensor);
    for (size_t i = 0; i < count; i++)
        check_element(place, array, i, numbers[i], tolerance);
}

void check_holds_only(struct place place, skv_tensor *tensor, double number)
{
    check_status(place, "skv_wait_read", skv_wait_read(tensor), SKV_OK);
    struct array array = array_of(tensor);
    for (size_t i = 0; i < array.count; i++)
        check_element(place, array, i, number, 0);
}

skv_tensor *pulled(skv_runtime *runtime, skv_store *store, skv_key key)
{
    skv_key_info info = describe_key(store, key);
    skv_tensor *out = new_zeros(runtime, SKV_FLOAT64, info.ndim, info.shape);
    OK(skv_pull(store, key, out, 0));
    return out;
}

void submit_on(skv_runtime *runtime, skv_task_function function, void *argument, skv_tensor *tensor,
               skv_access access, int priority)
{
    skv_use use = {tensor, access};
    skv_task task = {.size = sizeof task,
                     .function = function,
                     .argument = argument,
                     .uses = &use,
                     .use_count = tensor ? 1 : 0,
                     .priority = priority};
    OK(skv_submit(runtime, &task));
}

struct filling {
    struct array array;
    double number;
};

static skv_status run_filling(void *const *data, void *argument)
{
    struct filling *filling = argument;
    filling->array.data = data[0];
    fill(filling->array, filling->number);
    return SKV_OK;
}

void submit_fill(skv_runtime *runtime, skv_tensor *tensor, double number)
{
    struct filling filling = {elements_of(tensor), number};
    skv_use use = {tensor, SKV_WRITE};
    skv_task task = {.size = sizeof task,
                     .function = run_filling,
                     .argument = &filling,
                     .argument_size = sizeof filling,
                     .uses = &use,
                     .use_count = 1};
    OK(skv_submit(runtime, &task));
}

static skv_status run_failure(void *const *data, void *argument)
{
    (void)data;
    (void)argument;
    return skv_fail(SKV_ERR_TASK, FAILURE_TEXT);
}

void submit_failure(skv_runtime *runtime, skv_tensor *tensor)
{
    skv_use use = {tensor, SKV_WRITE};
    skv_task task = {.size = sizeof task,
                     .name = "doomed",
                     .function = run_failure,
                     .uses = &use,
                     .use_count = 1};
    OK(skv_submit(runtime, &task));
}

skv_status count_call(void *const *data, void *argument)
{
    (void)data;
    atomic_fetch_add((atomic_int *)argument, 1);
    return SKV_OK;
}

static skv_status wait_at_gate(void *const *data, void *argument)
{
    (void)data;
    struct gate *gate = argument;
    atomic_store(&gate->entered, true);
    while (!atomic_load(&gate->open))
        sleep_seconds(0.0005);
    return SKV_OK;
}

void close_gate(struct gate *gate, skv_runtime *runtime, skv_tensor *tensor, skv_access access)
{
    atomic_init(&gate->entered, false);
    atomic_init(&gate->open, false);
    submit_on(runtime, wait_at_gate, gate, tensor, access, 0);
    while (!atomic_load(&gate->entered))
        sleep_seconds(0.0005);
}

void open_gate(struct gate *gate)
{
    atomic_store(&gate->open, true);
}

skv_status add_gradient(const skv_update *update, void *user)
{
    (void)user;
    add_array((struct array){update->value, update->dtype, (size_t)update->count},
              (struct array){(void *)update->gradient, update->dtype, (size_t)update->count});
    return SKV_OK;
}
