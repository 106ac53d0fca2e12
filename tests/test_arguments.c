/* Every call refuses null and wrong arguments, and changes nothing when it does. */
#include "fixtures.h"

#include <limits.h>
#include <math.h>

static const skv_key a = {"a", 0};
static const skv_key b = {"b", 0};

static void calls_that_need_no_object(void)
{
    CHECK(strspn(skv_version(), "0123456789.") == strlen(skv_version()));
    CHECK(skv_last_error() && skv_kernel_set());
    CHECK(strcmp(skv_status_name(SKV_OK), "SKV_OK") == 0);
    CHECK(strcmp(skv_status_name(SKV_ERR_TIMEOUT), "SKV_ERR_TIMEOUT") == 0);
    for (int status = SKV_ERR_INVALID; status <= SKV_ERR_SYSTEM; status++)
        CHECK(strncmp(skv_status_name((skv_status)status), "SKV_ERR_", 8) == 0);
    CHECK(skv_status_name((skv_status)-1) && skv_status_name((skv_status)99));
    for (int dtype = -7; dtype <= 7; dtype += 7) {
        EQUAL(skv_dtype_size((skv_dtype)dtype), 0);
        CHECK(strcmp(skv_dtype_name((skv_dtype)dtype), "unknown") == 0);
    }

    FAILS(SKV_ERR_TASK, skv_fail(SKV_ERR_TASK, "the loss is %g", 1.5));
    FAILS(SKV_ERR_STATE, skv_fail(SKV_ERR_STATE, "step 3: %s", skv_last_error()));
    CHECK(strcmp(skv_last_error(), "step 3: the loss is 1.5") == 0);
    FAILS(SKV_ERR_TASK, skv_fail(SKV_ERR_TASK, "long%100000d", 1));
    ERROR_MENTIONS("long");
}

static void null_runtimes_and_tensors(void)
{
    skv_runtime_info info = {.size = sizeof info};
    skv_task task = {.size = sizeof task};
    skv_tensor *tensor = NULL;
    skv_store *store = NULL;
    float memory = 0;
    bool ready = false;
    INVALID(skv_runtime_create(NULL, NULL));
    INVALID(skv_wait_all(NULL));
    INVALID(skv_runtime_set_schedule(NULL, SKV_SCHEDULE_FIFO));
    INVALID(skv_runtime_describe(NULL, &info));
    INVALID(skv_submit(NULL, &task));
    INVALID(skv_store_create(NULL, "local", NULL, &store));
    INVALID(skv_tensor_create(NULL, SKV_FLOAT32, SHAPE(1), &tensor));
    INVALID(skv_tensor_wrap(NULL, &memory, SKV_FLOAT32, SHAPE(1), &tensor));
    INVALID(skv_wait_read(NULL));
    INVALID(skv_wait_write(NULL));
    INVALID(skv_test_read(NULL, &ready));
    INVALID(skv_test_write(NULL, &ready));
    CHECK(!skv_tensor_data(NULL) && !skv_tensor_shape(NULL));
    CHECK(!skv_tensor_dtype(NULL) && !skv_tensor_ndim(NULL) && !skv_tensor_elements(NULL));
    OK(skv_tensor_destroy(NULL));
    OK(skv_runtime_destroy(NULL));
}

static void null_stores(skv_runtime *runtime)
{
    skv_tensor *value = VECTOR(runtime, 1);
    skv_entry entry = {a, value};
    skv_optimizer sgd = skv_sgd(1);
    skv_key_info info = {.size = sizeof info};
    skv_key *keys = NULL;
    size_t count = 0;
    INVALID(skv_store_wait(NULL));
    INVALID(skv_barrier(NULL));
    INVALID(skv_init(NULL, a, value, NULL));
    INVALID(skv_init_many(NULL, &entry, 1, NULL));
    INVALID(skv_delete(NULL, a));
    INVALID(skv_describe(NULL, a, &info));
    INVALID(skv_keys(NULL, &keys, &count));
    INVALID(skv_push(NULL, a, value, 0));
    INVALID(skv_push_many(NULL, &entry, 1, 0));
    INVALID(skv_pull(NULL, a, value, 0));
    INVALID(skv_pull_many(NULL, &entry, 1, 0));
    INVALID(skv_pushpull(NULL, a, value, NULL, 0));
    INVALID(skv_pushpull_many(NULL, &entry, 1, NULL, 0, 0));
    INVALID(skv_broadcast(NULL, a, value, NULL, 0, 0));
    INVALID(skv_broadcast_many(NULL, &entry, 1, NULL, 0, 0, 0));
    INVALID(skv_overwrite(NULL, a, value, 0));
    INVALID(skv_clear_failure(NULL, a));
    INVALID(skv_store_set_optimizer(NULL, &sgd));
    INVALID(skv_store_set_hyperparameters(NULL, &sgd));
    INVALID(skv_store_set_learning_rate(NULL, 1));
    INVALID(skv_store_set_updater(NULL, add_gradient, NULL));
    INVALID(skv_key_set_optimizer(NULL, a, &sgd));
    INVALID(skv_key_set_hyperparameters(NULL, a, &sgd));
    INVALID(skv_key_set_updater(NULL, a, add_gradient, NULL));
    INVALID(skv_step_begin(NULL));
    INVALID(skv_step_commit(NULL, NULL));
    CHECK(!skv_store_type(NULL));
    EQUAL(skv_store_rank(NULL), -1);
    EQUAL(skv_store_size(NULL), 0);
    OK(skv_store_destroy(NULL));
    skv_keys_free(NULL);
}

static void wrong_arguments_to_the_runtime(skv_runtime *runtime)
{
    skv_store_options negative = {.size = sizeof negative, .slice_bytes = -2};
    skv_tensor *tensor = NULL;
    skv_store *store = NULL;
    float memory = 0;
    INVALID(skv_runtime_describe(runtime, NULL));
    INVALID(skv_runtime_set_schedule(runtime, (skv_schedule)4));
    EQUAL(describe_runtime(runtime).schedule, SKV_SCHEDULE_PRIORITY);
    INVALID(skv_store_create(runtime, NULL, NULL, &store));
    INVALID(skv_store_create(runtime, "local", NULL, NULL));
    INVALID(skv_store_create(runtime, "local", &negative, &store));
    INVALID(skv_tensor_create(runtime, (skv_dtype)0, SHAPE(1), &tensor));
    INVALID(skv_tensor_create(runtime, (skv_dtype)7, SHAPE(1), &tensor));
    INVALID(skv_tensor_create(runtime, SKV_FLOAT32, -1, NULL, &tensor));
    INVALID(skv_tensor_create(runtime, SKV_FLOAT32, 1, NULL, &tensor));
    INVALID(skv_tensor_create(runtime, SKV_FLOAT32, SHAPE(1), NULL));
    INVALID(skv_tensor_wrap(runtime, NULL, SKV_FLOAT32, SHAPE(1), &tensor));
    INVALID(skv_tensor_wrap(runtime, &memory, SKV_FLOAT32, SHAPE(1), NULL));
    CHECK(!tensor && !store);

    OK(skv_tensor_wrap(runtime, &memory, SKV_FLOAT32, SHAPE(1), &tensor));
    INVALID(skv_test_read(tensor, NULL));
    INVALID(skv_test_write(tensor, NULL));
    OK(skv_tensor_destroy(tensor));
}

static void no_gradient_is_not_a_tensor_to_wait_for(skv_runtime *runtime)
{
    (void)runtime;
    bool ready = false;
    INVALID(skv_wait_read(SKV_NO_GRADIENT));
    INVALID(skv_wait_write(SKV_NO_GRADIENT));
    INVALID(skv_test_read(SKV_NO_GRADIENT, &ready));
    INVALID(skv_test_write(SKV_NO_GRADIENT, &ready));
    INVALID(skv_tensor_destroy(SKV_NO_GRADIENT));
}

static skv_status must_not_run(void *const *data, void *argument)
{
    (void)data;
    (void)argument;
    FAIL("a refused task ran");
}

static void wrong_tasks(skv_runtime *runtime)
{
    skv_tensor *tensor = VECTOR(runtime, 1);
    const skv_use wrong_uses[] = {{NULL, SKV_READ},
                                  {SKV_NO_GRADIENT, SKV_READ},
                                  {tensor, (skv_access)0},
                                  {tensor, (skv_access)4}};
    const skv_task wrong[] = {
        {.size = sizeof(skv_task)},
        {.size = sizeof(skv_task), .function = must_not_run, .argument_size = 4},
        {.size = sizeof(skv_task), .function = must_not_run, .use_count = 1},
        {.size = sizeof(skv_task), .function = must_not_run, .priority = INT_MAX + 1LL},
        {.size = sizeof(skv_task), .function = must_not_run, .priority = INT_MIN - 1LL},
    };
    INVALID(skv_submit(runtime, NULL));
    for (size_t i = 0; i < COUNT(wrong); i++) {
        set_context("task %zu", i);
        INVALID(skv_submit(runtime, &wrong[i]));
    }
    for (size_t i = 0; i < COUNT(wrong_uses); i++) {
        set_context("use %zu", i);
        skv_use uses[] = {{tensor, SKV_WRITE}, wrong_uses[i]};
        skv_task task = {
            .size = sizeof task, .function = must_not_run, .uses = uses, .use_count = 2};
        INVALID(skv_submit(runtime, &task));
    }
    HOLDS(tensor, 1);
}

static void try_wrong_value(skv_store *store, skv_tensor *good, skv_tensor *wrong)
{
    skv_entry values[] = {{a, good}, {b, wrong}};
    skv_entry with_new_key[] = {{skv_key_int(1), good}, {b, wrong}};
    INVALID(skv_push(store, a, wrong, 0));
    INVALID(skv_pushpull(store, a, wrong, good, 0));
    INVALID(skv_broadcast(store, a, wrong, good, 0, 0));
    INVALID(skv_overwrite(store, a, wrong, 0));
    INVALID(skv_push_many(store, values, 2, 0));
    INVALID(skv_pushpull_many(store, values, 2, NULL, 0, 0));
    INVALID(skv_broadcast_many(store, with_new_key, 2, NULL, 0, 0, 0));
}

static void try_wrong_output(skv_store *store, skv_tensor *good, skv_tensor *wrong)
{
    skv_entry outs[] = {{a, good}, {b, wrong}};
    skv_entry new_key = {skv_key_int(1), good};
    INVALID(skv_pull(store, a, wrong, 0));
    INVALID(skv_pull_many(store, outs, 2, 0));
    INVALID(skv_pushpull_many(store, outs, 1, outs, 2, 0));
    INVALID(skv_broadcast_many(store, &new_key, 1, &(skv_entry){new_key.key, wrong}, 1, 0, 0));
}

static void try_wrong_calls(skv_runtime *runtime, skv_store *store, skv_tensor *good)
{
    skv_tensor *transposed = new_zeros(runtime, SKV_FLOAT32, SHAPE(3, 2));
    skv_tensor *flat = new_zeros(runtime, SKV_FLOAT32, SHAPE(6));
    INVALID(skv_push(store, a, transposed, 0));
    ERROR_MENTIONS("key \"a\"");
    ERROR_MENTIONS("float32 (2,3)");
    ERROR_MENTIONS("(3,2)");
    try_wrong_value(store, good, transposed);
    try_wrong_value(store, good, flat);
    try_wrong_value(store, good, new_zeros(runtime, SKV_INT32, SHAPE(2, 3)));
    try_wrong_value(store, good, NULL);
    try_wrong_output(store, good, transposed);
    try_wrong_output(store, good, flat);
    try_wrong_output(store, good, SKV_NO_GRADIENT);
    try_wrong_output(store, good, NULL);

    skv_key new_key = skv_key_int(1);
    skv_entry twice[] = {{a, good}, {a, good}};
    skv_entry with_missing_key[] = {{a, good}, {new_key, good}};
    skv_key_options negative = {.size = sizeof negative, .slice_bytes = -2};
    FAILS(SKV_ERR_NOT_FOUND, skv_push_many(store, with_missing_key, 2, 0));
    FAILS(SKV_ERR_NOT_FOUND, skv_pull_many(store, with_missing_key, 2, 0));
    FAILS(SKV_ERR_NOT_FOUND, skv_pushpull_many(store, twice, 2, with_missing_key, 2, 0));
    INVALID(skv_init(store, new_key, NULL, NULL));
    INVALID(skv_init(store, new_key, SKV_NO_GRADIENT, NULL));
    INVALID(skv_init(store, new_key, good, &negative));
    INVALID(skv_overwrite(store, a, SKV_NO_GRADIENT, 0));
    INVALID(skv_broadcast(store, a, SKV_NO_GRADIENT, good, 0, 0));
    INVALID(skv_broadcast(store, new_key, good, NULL, -1, 0));
    INVALID(skv_broadcast(store, new_key, good, NULL, job_size(), 0));
    INVALID(skv_broadcast_many(store, twice, 2, NULL, 0, 0, 0));
    INVALID(skv_init_many(store, NULL, 1, NULL));
    INVALID(skv_push_many(store, NULL, 1, 0));
    INVALID(skv_pull_many(store, NULL, 1, 0));
    INVALID(skv_pushpull_many(store, NULL, 1, twice, 1, 0));
    INVALID(skv_broadcast_many(store, NULL, 1, twice, 1, 0, 0));

    skv_key *keys = NULL;
    size_t count = 0;
    INVALID(skv_describe(store, a, NULL));
    INVALID(skv_keys(store, NULL, &count));
    INVALID(skv_keys(store, &keys, NULL));
}

/* Only rank 0 errs, so a refused call that counted as a change would put the ranks out of step. */
static void wrong_store_operations(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *value = new_zeros(runtime, SKV_FLOAT32, SHAPE(2, 3));
    OK(skv_init_many(store, (skv_entry[]){{a, value}, {b, value}}, 2, NULL));
    submit_fill(runtime, value, 9);
    if (job_rank() == 0)
        try_wrong_calls(runtime, store, value);
    EQUAL(count_keys(store), 2);
    HOLDS_ONLY(value, 9);
    HOLDS_ONLY(pulled(runtime, store, a), 0);
    OK(skv_pushpull(store, a, value, NULL, 0));
    HOLDS_ONLY(value, 9 * job_size());
}

static void wrong_optimizers(skv_runtime *runtime, skv_store *store)
{
    skv_optimizer sgd = skv_sgd(0.5);
    skv_optimizer wrong[10];
    for (size_t i = 0; i < COUNT(wrong); i++)
        wrong[i] = skv_sgd(100);
    wrong[0].kind = (skv_optimizer_kind)0;
    wrong[1].kind = (skv_optimizer_kind)99;
    wrong[2].flags = 1U << 31;
    wrong[3].learning_rate = NAN;
    wrong[4].learning_rate = -1;
    wrong[5].gradient_scale = INFINITY;
    wrong[6].weight_decay = NAN;
    wrong[7].weight_decay = -1;
    wrong[8].momentum = NAN;
    wrong[9].momentum = -1;

    OK(skv_init(store, a, VECTOR(runtime, 1), NULL));
    OK(skv_init(store, b, VECTOR(runtime, 1), NULL));
    FAILS(SKV_ERR_STATE, skv_store_set_learning_rate(store, 1));
    FAILS(SKV_ERR_STATE, skv_store_set_hyperparameters(store, &sgd));
    FAILS(SKV_ERR_STATE, skv_key_set_hyperparameters(store, a, &sgd));
    OK(skv_store_set_optimizer(store, &sgd));
    OK(skv_key_set_optimizer(store, b, &sgd));
    INVALID(skv_store_set_hyperparameters(store, NULL));
    INVALID(skv_key_set_hyperparameters(store, b, NULL));
    INVALID(skv_store_set_learning_rate(store, NAN));
    INVALID(skv_store_set_learning_rate(store, -1));
    for (size_t i = 0; i < COUNT(wrong); i++) {
        set_context("optimizer %zu", i);
        INVALID(skv_store_set_optimizer(store, &wrong[i]));
        INVALID(skv_store_set_hyperparameters(store, &wrong[i]));
        INVALID(skv_key_set_optimizer(store, a, &wrong[i]));
        INVALID(skv_key_set_hyperparameters(store, b, &wrong[i]));
    }
    skv_entry values[] = {{a, VECTOR(runtime, 1)}, {b, VECTOR(runtime, 1)}};
    OK(skv_pushpull_many(store, values, 2, NULL, 0, 0));
    HOLDS(values[0].tensor, 0.5);
    HOLDS(values[1].tensor, 0.5);
}

static void a_null_list_of_outputs_with_a_count_is_not_in_place(skv_runtime *runtime,
                                                                skv_store *store)
{
    skv_entry value = {skv_key_int(0), VECTOR(runtime, 1)};
    OK(skv_init_many(store, &value, 1, NULL));
    INVALID(skv_pushpull_many(store, &value, 1, NULL, 1, 0));
    INVALID(skv_broadcast_many(store, &value, 1, NULL, 1, 0, 0));
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(calls_that_need_no_object, ALONE | SILENT),
        TEST(null_runtimes_and_tensors, ALONE | SILENT),
        RUNTIME_TEST(null_stores, ALONE | SILENT),
        RUNTIME_TEST(wrong_arguments_to_the_runtime, ALONE | SILENT),
        RUNTIME_TEST(no_gradient_is_not_a_tensor_to_wait_for, ALONE | SILENT),
        RUNTIME_TEST(wrong_tasks, ALONE | SILENT),
        STORE_TEST(wrong_store_operations, ALONE | RANKS(2)),
        STORE_TEST(wrong_optimizers, ALONE | SILENT),
        STORE_TEST(a_null_list_of_outputs_with_a_count_is_not_in_place, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
