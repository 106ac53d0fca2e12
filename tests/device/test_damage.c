/* A copy that fails in the middle of a round must never become a wrong value. */
#include "tests/device/devices.h"

#include "runtime/device/driver.h"

enum {
    LENGTH = 8
};

static const struct skv__driver *real_driver;
static atomic_bool is_failing;

static const char *copy(void *stream, struct skv__location to, struct skv__location from,
                        size_t bytes)
{
    return is_failing ? "the link is down" : real_driver->copy(stream, to, from, bytes);
}

static const char *zero(void *stream, void *to, size_t bytes)
{
    return is_failing ? "the link is down" : real_driver->zero(stream, to, bytes);
}

struct scene {
    skv_runtime *runtime;
    skv_store *store;
    skv_key key;
    skv_tensor *ones;
};

static skv_tensor *new_floats(skv_runtime *runtime, int device, float value)
{
    float values[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        values[i] = value;
    skv_tensor *tensor;
    OK(skv_tensor_create_on(runtime, device, SKV_FLOAT32, SHAPE(LENGTH), &tensor));
    OK(skv_copy(skv_tensor_data(tensor), values, sizeof values));
    return tensor;
}

/* A key of ones on a device that is about to fail, and whose spare memory is not zeros. */
static struct scene start_scene(void)
{
    static struct skv__driver unreliable;
    struct scene scene = {start_devices(), .key = skv_key_int(0)};
    real_driver = skv__device_at(0)->driver;
    unreliable = *real_driver;
    unreliable.copy = copy;
    unreliable.zero = zero;
    skv__device_at(0)->driver = skv__device_at(1)->driver = &unreliable;

    scene.store = open_store(scene.runtime, "device", 0);
    scene.ones = new_floats(scene.runtime, SKV_HOST, 1);
    skv_optimizer optimizer = skv_sgd(0.25);
    optimizer.momentum = 0.5;
    OK(skv_init(scene.store, scene.key, scene.ones, NULL));
    OK(skv_key_set_optimizer(scene.store, scene.key, &optimizer));
    OK(skv_wait_all(scene.runtime));
    for (int device = 0; device < skv_device_count(scene.runtime); device++)
        OK(skv_tensor_destroy(new_floats(scene.runtime, device, 1000)));
    return scene;
}

static void push_in_vain(struct scene scene)
{
    is_failing = true;
    OK(skv_push(scene.store, scene.key, scene.ones, 0));
    FAILS(SKV_ERR_SYSTEM, skv_wait_all(scene.runtime));
    ERROR_MENTIONS("the link is down");
    is_failing = false;
}

static void end_with_value(struct scene scene, float value)
{
    skv_tensor *out = new_floats(scene.runtime, SKV_HOST, 0);
    OK(skv_pull(scene.store, scene.key, out, 0));
    OK(skv_wait_read(out));
    for (int i = 0; i < LENGTH; i++)
        CHECK(((float *)skv_tensor_data(out))[i] == value);
    OK(skv_runtime_destroy(scene.runtime));
}

static void only_a_new_value_mends_a_half_written_key(void)
{
    struct scene scene = start_scene();
    push_in_vain(scene);
    OK(skv_clear_failure(scene.store, scene.key));
    FAILS(SKV_ERR_STATE, skv_wait_all(scene.runtime));
    ERROR_MENTIONS("overwrite it");
    OK(skv_overwrite(scene.store, scene.key, scene.ones, 0));
    OK(skv_clear_failure(scene.store, scene.key));
    OK(skv_push(scene.store, scene.key, scene.ones, 0));
    end_with_value(scene, 0.75F);
}

static void state_that_was_never_cleared_is_not_used(void)
{
    struct scene scene = start_scene();
    push_in_vain(scene);
    OK(skv_overwrite(scene.store, scene.key, scene.ones, 0));
    OK(skv_push(scene.store, scene.key, scene.ones, 0));
    end_with_value(scene, 0.75F);
}

static void a_step_whose_sum_was_lost_is_not_applied(void)
{
    struct scene scene = start_scene();
    OK(skv_step_begin(scene.store));
    push_in_vain(scene);
    OK(skv_step_commit(scene.store, NULL));
    FAILS(SKV_ERR_SYSTEM, skv_wait_all(scene.runtime));
    OK(skv_clear_failure(scene.store, scene.key));
    end_with_value(scene, 1);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(only_a_new_value_mends_a_half_written_key, ALONE),
        TEST(state_that_was_never_cleared_is_not_used, ALONE),
        TEST(a_step_whose_sum_was_lost_is_not_applied, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
