/* Callers with StarPU codelets, or a running StarPU, of their own. */
#include "fixtures.h"

#include <starkv/starpu.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static void double_elements(void *buffers[], void *argument)
{
    (void)argument;
    float *elements = skv_buffer_data(buffers[0]);
    for (size_t i = 0; i < skv_buffer_bytes(buffers[0]) / sizeof *elements; i++)
        elements[i] *= 2;
}

static void submit_doubling(skv_tensor *tensor)
{
    static struct starpu_codelet codelet = {
        .cpu_funcs = {double_elements}, .nbuffers = 1, .modes = {STARPU_RW}};
    EQUAL(starpu_task_insert(&codelet, STARPU_RW, skv_tensor_handle(tensor), 0), 0);
}

static void codelets_are_ordered_with_the_store(skv_runtime *runtime, skv_store *store)
{
    skv_key key = skv_key_int(0);
    skv_tensor *tensor = new_filled(runtime, 5, 1);
    double stored = 1;
    double expected = 1;
    OK(skv_init(store, key, tensor, NULL));
    OK(skv_store_set_updater(store, add_gradient, NULL));
    for (int round = 0; round < 6; round++) {
        submit_doubling(tensor);
        OK(skv_pushpull(store, key, tensor, NULL, round));
        stored += 2 * expected * job_size();
        expected = stored;
    }
    submit_doubling(tensor);
    HOLDS_ONLY(tensor, 2 * expected);
}

static void codelets_leave_failure_marks_alone(skv_runtime *runtime)
{
    skv_tensor *tensor = VECTOR(runtime, 1);
    submit_failure(runtime, tensor);
    submit_doubling(tensor);
    FAILS(SKV_ERR_TASK, skv_wait_write(tensor));
    HOLDS(tensor, 2);
}

static void start_starpu(struct starpu_sched_policy *policy, const char *policy_name)
{
    struct starpu_conf conf;
    setenv("STARPU_HOME", job_folder(), 1);
    setenv("STARPU_WORKERS_NOBIND", "1", 1);
    EQUAL(starpu_conf_init(&conf), 0);
    conf.ncpus = 1;
    conf.ncuda = 0;
    conf.nopencl = 0;
    conf.sched_policy = policy;
    conf.sched_policy_name = policy_name;
    EQUAL(starpu_init(&conf), 0);
}

static void set_flag(void *buffers[], void *argument)
{
    (void)buffers;
    *(bool *)argument = true;
}

static void check_starpu_still_runs(void)
{
    static struct starpu_codelet codelet = {.cpu_funcs = {set_flag}};
    bool ran = false;
    CHECK(starpu_is_initialized());
    struct starpu_task *task = starpu_task_create();
    task->cl = &codelet;
    task->cl_arg = &ran;
    task->synchronous = 1;
    EQUAL(starpu_task_submit(task), 0);
    CHECK(ran);
}

static void use_running_starpu(const char *policy_name)
{
    skv_runtime_options ignored = {.size = sizeof ignored, .workers = 2, .starpu_policy = "eager"};
    for (int turn = 0; turn < 2; turn++) {
        skv_runtime *runtime = NULL;
        OK(skv_runtime_create(&ignored, &runtime));
        skv_runtime_info info = describe_runtime(runtime);
        EQUAL(info.workers, 1);
        CHECK(strcmp(info.starpu_policy, policy_name) == 0);
        codelets_are_ordered_with_the_store(runtime, open_store(runtime, "dist_sync", 8));
        OK(skv_runtime_destroy(runtime));
        check_starpu_still_runs();
    }
    starpu_shutdown();
    CHECK(!starpu_is_initialized());
}

static void a_running_starpu_is_adopted(void)
{
    start_starpu(NULL, "lws");
    use_running_starpu("lws");
}

static void the_caller_may_start_starpu_with_our_policy(void)
{
    start_starpu(skv_starpu_policy(), NULL);
    use_running_starpu(skv_starpu_policy()->policy_name);
}

static void our_starpu_ends_with_the_runtime(void)
{
    CHECK(!skv_tensor_handle(NULL));
    skv_runtime *runtime = start_runtime(1);
    check_starpu_still_runs();
    OK(skv_runtime_destroy(runtime));
    CHECK(!starpu_is_initialized());
}

static atomic_bool registers_slowly;
static atomic_int registrations;

/* Takes the place of StarPU's, which crashes now and then if two threads are in it. */
void starpu_data_register(starpu_data_handle_t *handleptr, int home_node, void *data_interface,
                          struct starpu_data_interface_ops *ops)
{
    EQUAL(atomic_fetch_add(&registrations, 1), 0);
    if (registers_slowly)
        sleep_seconds(0.05);
    (__extension__(__typeof__(&starpu_data_register))
         dlsym(RTLD_NEXT, __func__))(handleptr, home_node, data_interface, ops);
    atomic_fetch_sub(&registrations, 1);
}

static void *create_a_tensor(void *runtime)
{
    return new_filled(runtime, 1, 0);
}

static void threads_register_tensors_in_turn(skv_runtime *runtime)
{
    pthread_t other;
    registers_slowly = true;
    CHECK(pthread_create(&other, NULL, create_a_tensor, runtime) == 0);
    create_a_tensor(runtime);
    CHECK(pthread_join(other, NULL) == 0);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        STORE_TEST(codelets_are_ordered_with_the_store, ALONE | RANKS(2)),
        RUNTIME_TEST(codelets_leave_failure_marks_alone, ALONE),
        TEST(a_running_starpu_is_adopted, ALONE | RANKS(2)),
        TEST(the_caller_may_start_starpu_with_our_policy, ALONE),
        TEST(our_starpu_ends_with_the_runtime, ALONE),
        RUNTIME_TEST(threads_register_tensors_in_turn, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
