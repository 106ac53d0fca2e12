/* The caller's own tasks. */
#include "fixtures.h"

static skv_status add_into_first(void *const *data, void *argument)
{
    size_t use_count = *(size_t *)argument;
    for (size_t i = 1; i < use_count; i++)
        *(float *)data[0] += *(float *)data[i];
    return SKV_OK;
}

static void submit_sum(skv_runtime *runtime, const skv_use *uses, size_t use_count, int priority)
{
    skv_task task = {.size = sizeof task,
                     .function = add_into_first,
                     .argument = &use_count,
                     .argument_size = sizeof use_count,
                     .uses = uses,
                     .use_count = use_count,
                     .priority = priority};
    OK(skv_submit(runtime, &task));
}

static void priority_never_overrides_program_order(skv_runtime *runtime)
{
    skv_tensor *x = VECTOR(runtime, 0);
    skv_tensor *y = VECTOR(runtime, 1);
    for (int i = 0; i < 15; i++) {
        submit_sum(runtime, (skv_use[]){{x, SKV_READ_WRITE}, {y, SKV_READ}}, 2, 2 * i);
        submit_sum(runtime, (skv_use[]){{y, SKV_READ_WRITE}, {x, SKV_READ}}, 2, 2 * i + 1);
    }
    HOLDS(x, 832040); /* Fibonacci numbers 30 and 31 */
    HOLDS(y, 1346269);
}

static void a_tensor_may_be_listed_twice(skv_runtime *runtime)
{
    skv_tensor *x = VECTOR(runtime, 1);
    skv_tensor *y = VECTOR(runtime, 0);
    submit_sum(runtime, (skv_use[]){{x, SKV_WRITE}, {x, SKV_READ}}, 2, 0);
    submit_sum(runtime, (skv_use[]){{y, SKV_READ_WRITE}, {x, SKV_READ}, {x, SKV_READ}}, 3, 0);
    submit_sum(runtime, (skv_use[]){{x, SKV_READ_WRITE}, {y, SKV_READ}, {x, SKV_WRITE}}, 3, 0);
    HOLDS(x, 12);
    HOLDS(y, 4);
}

static void a_task_may_use_hundreds_of_tensors(skv_runtime *runtime)
{
    skv_use uses[300];
    for (size_t i = 0; i < COUNT(uses); i++)
        uses[i] = (skv_use){VECTOR(runtime, (double)i), i == 0 ? SKV_READ_WRITE : SKV_READ};
    submit_sum(runtime, uses, COUNT(uses), 0);
    HOLDS(uses[0].tensor, 44850);
}

static skv_status store_argument_and_fail(void *const *data, void *argument)
{
    CHECK((uintptr_t)argument % _Alignof(max_align_t) == 0);
    *(double *)data[0] = *(double *)argument;
    return skv_fail(SKV_ERR_TASK, "on purpose");
}

static void a_task_is_copied_at_submission(skv_runtime *runtime)
{
    skv_tensor *tensor = VECTOR_OF(runtime, SKV_FLOAT64, 0);
    struct gate gate;
    close_gate(&gate, runtime, tensor, SKV_WRITE);
    char name[] = "original";
    double argument = 7;
    skv_use use = {tensor, SKV_WRITE};
    skv_task task = {.size = sizeof task,
                     .name = name,
                     .function = store_argument_and_fail,
                     .argument = &argument,
                     .argument_size = sizeof argument,
                     .uses = &use,
                     .use_count = 1};
    OK(skv_submit(runtime, &task));
    explicit_bzero(name, sizeof name);
    explicit_bzero(&argument, sizeof argument);
    explicit_bzero(&use, sizeof use);
    explicit_bzero(&task, sizeof task);
    open_gate(&gate);
    FAILS(SKV_ERR_TASK, skv_wait_write(tensor));
    ERROR_MENTIONS("original");
    HOLDS(tensor, 7);
}

struct objects {
    skv_runtime *runtime;
    skv_store *store;
    skv_tensor *tensor;
    atomic_int calls;
};

static skv_status try_to_wait(void *const *data, void *argument)
{
    (void)data;
    struct objects *objects = argument;
    FAILS(SKV_ERR_STATE, skv_wait_read(objects->tensor));
    FAILS(SKV_ERR_STATE, skv_wait_write(objects->tensor));
    FAILS(SKV_ERR_STATE, skv_wait_all(objects->runtime));
    FAILS(SKV_ERR_STATE, skv_store_wait(objects->store));
    FAILS(SKV_ERR_STATE, skv_barrier(objects->store));
    FAILS(SKV_ERR_STATE, skv_tensor_destroy(objects->tensor));
    FAILS(SKV_ERR_STATE, skv_store_destroy(objects->store));
    FAILS(SKV_ERR_STATE, skv_runtime_destroy(objects->runtime));
    atomic_fetch_add(&objects->calls, 1);
    return SKV_OK;
}

static skv_status try_to_wait_in_updater(const skv_update *update, void *user)
{
    (void)update;
    return try_to_wait(NULL, user);
}

static void waits_inside_tasks_and_updaters_are_refused(skv_runtime *runtime, skv_store *store)
{
    struct objects objects = {runtime, store, VECTOR(runtime, 1), 0};
    submit_on(runtime, try_to_wait, &objects, NULL, SKV_READ, 0);
    OK(skv_init(store, skv_key_int(0), objects.tensor, NULL));
    OK(skv_store_set_updater(store, try_to_wait_in_updater, &objects));
    OK(skv_push(store, skv_key_int(0), objects.tensor, 0));
    OK(skv_wait_all(runtime));
    EQUAL(atomic_load(&objects.calls), 2);
}

enum {
    GENERATIONS = 20
};

static skv_status pushpull_and_resubmit(void *const *data, void *argument)
{
    (void)data;
    struct objects *objects = argument;
    OK(skv_pushpull(objects->store, skv_key_int(0), objects->tensor, NULL, 0));
    if (atomic_fetch_add(&objects->calls, 1) + 1 < GENERATIONS)
        submit_on(objects->runtime, pushpull_and_resubmit, objects, objects->tensor, SKV_READ, 0);
    return SKV_OK;
}

static void a_task_may_submit_more_work(skv_runtime *runtime, skv_store *store)
{
    struct objects objects = {runtime, store, VECTOR(runtime, 1), 0};
    OK(skv_init(store, skv_key_int(0), objects.tensor, NULL));
    OK(skv_store_set_updater(store, add_gradient, NULL));
    submit_on(runtime, pushpull_and_resubmit, &objects, objects.tensor, SKV_READ, 0);
    OK(skv_wait_all(runtime));
    EQUAL(atomic_load(&objects.calls), GENERATIONS);
    HOLDS(objects.tensor, 1 << GENERATIONS);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(priority_never_overrides_program_order, ALONE),
        RUNTIME_TEST(a_tensor_may_be_listed_twice, ALONE),
        RUNTIME_TEST(a_task_may_use_hundreds_of_tensors, ALONE),
        RUNTIME_TEST(a_task_is_copied_at_submission, ALONE),
        STORE_TEST(waits_inside_tasks_and_updaters_are_refused, ALONE),
        STORE_TEST(a_task_may_submit_more_work, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
