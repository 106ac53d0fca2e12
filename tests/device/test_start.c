/* Choosing devices, and what starting them does to the process. */
#include "tests/device/devices.h"

#include <starkv/starpu.h>

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void refuses(const char *devices, skv_status status, const char *words)
{
    skv_runtime *runtime;
    set_context("devices \"%s\"", devices);
    FAILS(status, start_with(devices, &runtime));
    ERROR_MENTIONS(words);
}

static const char *kind_of_devices(void)
{
    skv_runtime *runtime = start_devices();
    skv_device_kind kind = describe_device(runtime, 0).kind;
    OK(skv_runtime_destroy(runtime));
    return kind == SKV_DEVICE_CUDA ? "cuda" : "opencl";
}

static void devices_are_chosen_by_number(void)
{
    const char *kind = kind_of_devices();
    char text[32];
    skv_runtime *runtime;
    snprintf(text, sizeof text, "%s:1,0", kind);
    OK(start_with(text, &runtime));
    CHECK(describe_device(runtime, 0).ordinal == 1 && describe_device(runtime, 1).ordinal == 0);
    OK(skv_runtime_destroy(runtime));

    snprintf(text, sizeof text, "%s:1", kind);
    OK(start_with(text, &runtime));
    EQUAL(skv_device_count(runtime), 1);
    EQUAL(describe_runtime(runtime).memory_nodes, 2);
    IS_SEQUENCE(skv_tensor_data(new_sequence(runtime, 0, 10, 4)), 10, 4);
    snprintf(text, sizeof text, "%s:0", kind);
    refuses(text, SKV_ERR_UNSUPPORTED, "the running StarPU has no worker");
    OK(skv_runtime_destroy(runtime));

    OK(start_with("none", &runtime));
    EQUAL(skv_device_count(runtime), 0);
    OK(skv_runtime_destroy(runtime));

    static const char *const bad_lists[] = {"", "-1", "0,", "0 1", "x", "99999999999999999999"};
    for (size_t i = 0; i < COUNT(bad_lists); i++) {
        snprintf(text, sizeof text, "%s:%s", kind, bad_lists[i]);
        refuses(text, SKV_ERR_INVALID, "needs device numbers");
    }
    snprintf(text, sizeof text, "%s:0,0", kind);
    refuses(text, SKV_ERR_INVALID, "names device 0 twice");
    snprintf(text, sizeof text, "%s:0,99", kind);
    refuses(text, SKV_ERR_UNSUPPORTED, "device 99, but StarPU sees only");
    refuses("tpu", SKV_ERR_INVALID, "must be auto, none, cuda or opencl");
}

static void missing_cuda_is_explained(void)
{
    skv_build_info build = {.size = sizeof build};
    OK(skv_build_describe(&build));
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    const char *why = build.why_no_cuda ? build.why_no_cuda : "CUDA";
    refuses("cuda", SKV_ERR_UNSUPPORTED, why);

    skv_runtime *runtime;
    OK(start_with("auto", &runtime));
    EQUAL(skv_device_count(runtime), 0);
    skv_tensor *tensor;
    FAILS(SKV_ERR_UNSUPPORTED, skv_tensor_wrap_cuda(runtime, &build, SKV_INT32, SHAPE(1), &tensor));
    ERROR_MENTIONS(why);
    tensor = new_integers(runtime, SKV_HOST, 1);
    FAILS(SKV_ERR_UNSUPPORTED, skv_cuda_acquire(tensor, SKV_READ, NULL));
    FAILS(SKV_ERR_UNSUPPORTED, skv_cuda_release(tensor, SKV_READ, NULL));
    OK(skv_runtime_destroy(runtime));
}

static skv_status must_not_run(void *const *data, void *argument, void *stream)
{
    (void)data, (void)argument, (void)stream;
    FAIL("a CUDA function ran without CUDA");
}

static void without_gpus_a_task_needs_its_cpu_form(void)
{
    skv_runtime *runtime;
    OK(start_with("none", &runtime));
    atomic_int calls = 0;
    skv_task task = {sizeof task, .argument = &calls, .cuda_function = must_not_run};
    FAILS(SKV_ERR_UNSUPPORTED, skv_submit(runtime, &task));
    ERROR_MENTIONS("CUDA");
    task.function = count_call;
    OK(skv_submit(runtime, &task));
    OK(skv_runtime_destroy(runtime));
    EQUAL(calls, 1);
}

/* As the program itself finds them, if StarPU has brought in the loader. */
static uint32_t opencl_platforms(void)
{
    int (*get_platforms)(uint32_t room, void *platforms, uint32_t *count);
    void *function = dlsym(RTLD_DEFAULT, "clGetPlatformIDs");
    if (!function)
        skip_test("needs OpenCL");
    memcpy(&get_platforms, &function, sizeof function);
    uint32_t count = 0;
    return get_platforms(0, NULL, &count) == 0 ? count : 0;
}

static void unwanted_opencl_drivers_stay_visible_to_the_program(void)
{
    unsetenv("OCL_ICD_VENDORS");
    skv_runtime *runtime;
    OK(start_with("none", &runtime));
    OK(skv_runtime_destroy(runtime));
    if (access("/etc/OpenCL/vendors/pocl.icd", R_OK) != 0)
        skip_test("needs PoCL");
    CHECK(opencl_platforms() > 0);
    skv_build_info build = {.size = sizeof build};
    OK(skv_build_describe(&build));
    skv_status status = start_with("opencl", &runtime);
    if (status == SKV_OK) /* there is a GPU */
        OK(skv_runtime_destroy(runtime));
    else
        ERROR_MENTIONS(build.why_no_opencl ? build.why_no_opencl : "an earlier runtime");
}

static void devices_start_as_guests(void)
{
    struct sigaction before[NSIG] = {0};
    for (int number = 1; number < SIGRTMIN; number++)
        sigaction(number, NULL, &before[number]);
    setenv("STARPU_HOME", job_folder(), 1);
    skv_runtime *runtime = start_devices();
    skv_store *store = open_store(runtime, "device", 0);
    skv_tensor *tensor = new_integers(runtime, 1, 1000);
    OK(skv_init(store, skv_key_int(0), tensor, NULL));
    OK(skv_push_many(store, (skv_entry[]){{skv_key_int(0), tensor}, {skv_key_int(0), tensor}}, 2,
                     0));
    OK(skv_wait_all(runtime));
    for (int number = 1; number < SIGRTMIN; number++) {
        struct sigaction now = {0};
        sigaction(number, NULL, &now);
        CHECK(now.sa_handler == before[number].sa_handler);
    }

    /* A measurement would not give exactly the nominal speed, or spare the user's folder. */
    CHECK(starpu_transfer_bandwidth(STARPU_MAIN_RAM, describe_device(runtime, 1).memory_node) ==
          1e4);
    char path[512];
    snprintf(path, sizeof path, "%s/.starpu", job_folder());
    CHECK(access(path, F_OK) != 0);

    atomic_int calls = 0;
    submit_on(runtime, count_call, &calls, tensor, SKV_READ_WRITE, 0);
    OK(skv_wait_read(tensor));
    sleep_seconds(0.1);
    double share = cpu_share_while_sleeping();
    set_context("%.1f%% of a core", 100 * share);
    CHECK(share < 0.2);
    OK(skv_runtime_destroy(runtime));
}

static void a_running_starpu_keeps_its_devices_and_policy(void)
{
    bool is_cuda = strcmp(kind_of_devices(), "cuda") == 0;
    setenv("STARPU_HOME", job_folder(), 1);
    setenv("STARPU_SILENT", "1", 1);
    setenv("STARPU_WORKERS_NOBIND", "1", 1);
    struct starpu_conf conf;
    starpu_conf_init(&conf);
    conf.ncpus = 1;
    conf.ncuda = is_cuda;
    conf.nopencl = !is_cuda;
    conf.sched_policy_name = "lws";
    CHECK(starpu_init(&conf) == 0);

    skv_runtime *runtime;
    OK(start_with("none", &runtime));
    EQUAL(skv_device_count(runtime), 1);
    skv_store *store = open_store(runtime, "device", 0);
    skv_tensor *out = new_integers(runtime, 0, 100);
    OK(skv_init(store, skv_key_int(0), new_sequence(runtime, SKV_HOST, 100, 5), NULL));
    OK(skv_pull(store, skv_key_int(0), out, 0));
    OK(skv_wait_read(out));
    IS_SEQUENCE(skv_tensor_data(out), 100, 5);
    CHECK(describe_device(runtime, 0).tasks_run > 0);
    OK(skv_runtime_destroy(runtime));
    starpu_shutdown();
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(devices_are_chosen_by_number, ALONE | SILENT),
        TEST(missing_cuda_is_explained, ALONE),
        TEST(without_gpus_a_task_needs_its_cpu_form, ALONE),
        TEST(unwanted_opencl_drivers_stay_visible_to_the_program, ALONE),
        TEST(devices_start_as_guests, ALONE | SILENT),
        TEST(a_running_starpu_keeps_its_devices_and_policy, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
