/* The caller's CUDA memory, streams and tasks, on two GPUs of the test double, which can stall a
 * stream and counts what a guest must not do. */
#include "tests/device/devices.h"
#include "tests/double/control.h"

#include <cuda_runtime_api.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CUDA(call) EQUAL(call, cudaSuccess)

enum {
    LENGTH = 1000,
    BYTES = LENGTH * sizeof(int32_t)
};

/* Long enough for work that wrongly does not wait to get going. */
#define A_WHILE 0.05

static const struct double_control *control;

static uint64_t counted(enum double_counter counter)
{
    return control->count(DOUBLE_ALL_DEVICES, counter);
}

static cudaStream_t new_stream(void)
{
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

/* A caller that works on GPU 1, and has memory there before the runtime starts. */
struct caller {
    skv_runtime *runtime;
    cudaStream_t stream;
    void *memory;
    skv_tensor *tensor;   /* on that memory */
    const void *sequence; /* from 10, on the same GPU */
};

static struct caller start_caller(void)
{
    struct caller caller;
    CUDA(cudaSetDevice(1));
    caller.stream = new_stream();
    CUDA(cudaMalloc(&caller.memory, BYTES));
    OK(start_with("cuda", &caller.runtime));
    OK(skv_tensor_wrap_cuda(caller.runtime, caller.memory, SKV_INT32, SHAPE(LENGTH),
                            &caller.tensor));
    EQUAL(skv_tensor_device(caller.tensor), 1);
    caller.sequence = skv_tensor_data(new_sequence(caller.runtime, 1, LENGTH, 10));
    return caller;
}

static void stop_caller(struct caller caller)
{
    EQUAL(counted(DOUBLE_FREES), 0);
    OK(skv_runtime_destroy(caller.runtime));
    int current;
    CUDA(cudaGetDevice(&current));
    EQUAL(current, 1);
    EQUAL(counted(DOUBLE_RESETS), 0);
    EQUAL(counted(DOUBLE_DEVICE_SYNCHRONIZATIONS), 0);
    EQUAL(counted(DOUBLE_DEFAULT_STREAM_USES), 0);
    EQUAL(counted(DOUBLE_EVENTS), 0);
    EQUAL(counted(DOUBLE_BYTES_PINNED), 0);
    CUDA(cudaFree(caller.memory));
    EQUAL(counted(DOUBLE_BYTES_ALLOCATED), 0);
}

static void queue_copy(void *to, const void *from, cudaStream_t stream)
{
    CUDA(cudaMemcpyAsync(to, from, BYTES, cudaMemcpyDefault, stream));
}

/* The caller's stream writes the sequence into the tensor, but is stalled. */
static void write_slowly(struct caller caller)
{
    OK(skv_cuda_acquire(caller.tensor, SKV_WRITE, caller.stream));
    control->hold(caller.stream);
    queue_copy(caller.memory, caller.sequence, caller.stream);
    OK(skv_cuda_release(caller.tensor, SKV_WRITE, caller.stream));
}

static bool is_readable(skv_tensor *tensor)
{
    bool is_ready;
    sleep_seconds(A_WHILE);
    OK(skv_test_read(tensor, &is_ready));
    return is_ready;
}

static void a_push_waits_for_the_callers_stream_and_nothing_else_does(void)
{
    struct caller caller = start_caller();
    skv_store *store = open_store(caller.runtime, "device", 0);
    skv_tensor *out = new_integers(caller.runtime, 0, LENGTH);
    skv_tensor *other = new_sequence(caller.runtime, 1, LENGTH, 3);
    OK(skv_init(store, skv_key_int(0), out, NULL));
    OK(skv_init(store, skv_key_int(1), out, NULL));
    write_slowly(caller);
    OK(skv_pushpull(store, skv_key_int(0), caller.tensor, out, 0));
    OK(skv_pushpull(store, skv_key_int(1), other, NULL, 0));
    OK(skv_wait_read(other));
    CHECK(!is_readable(out));
    control->release(caller.stream);
    OK(skv_wait_read(out));
    IS_SEQUENCE(skv_tensor_data(out), LENGTH, 10);
    EQUAL(counted(DOUBLE_PAGEABLE_COPIES), 0);
    stop_caller(caller);
}

static void the_callers_stream_reads_between_two_pulls(void)
{
    struct caller caller = start_caller();
    skv_store *store = open_store(caller.runtime, "device", 0);
    void *seen = skv_tensor_data(new_integers(caller.runtime, 1, LENGTH));
    for (int key = 0; key < 2; key++)
        OK(skv_init(store, skv_key_int(key), new_sequence(caller.runtime, 0, LENGTH, key), NULL));
    for (int key = 0; key < 2; key++) {
        OK(skv_pull(store, skv_key_int(key), caller.tensor, 0));
        OK(skv_cuda_acquire(caller.tensor, SKV_READ, caller.stream));
        control->hold(caller.stream);
        queue_copy(seen, caller.memory, caller.stream);
        OK(skv_cuda_release(caller.tensor, SKV_READ, caller.stream));
        OK(skv_pull(store, skv_key_int(1 - key), caller.tensor, 0));
        CHECK(!is_readable(caller.tensor));
        control->release(caller.stream);
        OK(skv_wait_read(caller.tensor));
        IS_SEQUENCE(seen, LENGTH, key);
        IS_SEQUENCE(caller.memory, LENGTH, 1 - key);
    }
    stop_caller(caller);
}

static void a_second_stream_follows_a_release_while_the_caller_goes_on(void)
{
    struct caller caller = start_caller();
    void *seen = skv_tensor_data(new_integers(caller.runtime, 1, LENGTH));
    cudaStream_t second = new_stream();
    write_slowly(caller);
    atomic_int calls = 0;
    submit_on(caller.runtime, count_call, &calls, caller.tensor, SKV_READ, 0);
    OK(skv_cuda_acquire(caller.tensor, SKV_READ, second));
    queue_copy(seen, caller.memory, second);
    OK(skv_cuda_release(caller.tensor, SKV_READ, second));
    CHECK(!is_readable(caller.tensor));
    control->release(caller.stream);
    OK(skv_wait_all(caller.runtime));
    IS_SEQUENCE(seen, LENGTH, 10);
    stop_caller(caller);
}

static void a_stream_that_never_ends_marks_the_tensor(void)
{
    setenv("STARKV_TIMEOUT", "0.2", 1);
    struct caller caller = start_caller();
    write_slowly(caller);
    FAILS(SKV_ERR_TIMEOUT, skv_wait_read(caller.tensor));
    ERROR_MENTIONS("the stream's work did not end in 0.2 s");
    control->release(caller.stream);
    CUDA(cudaStreamSynchronize(caller.stream));
    FAILS(SKV_ERR_TIMEOUT, skv_cuda_acquire(caller.tensor, SKV_READ, caller.stream));
    FAILS(SKV_ERR_TIMEOUT, skv_cuda_acquire(caller.tensor, SKV_WRITE, caller.stream));
    OK(skv_cuda_acquire(caller.tensor, SKV_READ, caller.stream));
    stop_caller(caller);
}

struct copying {
    atomic_int device; /* where it ran */
    _Atomic(void *) stalled_stream;
    bool stalls;
};

static skv_status copy_on_cpu(void *const *data, void *argument)
{
    ((struct copying *)argument)->device = SKV_HOST;
    memcpy(data[1], data[0], BYTES);
    return SKV_OK;
}

static skv_status copy_on_gpu(void *const *data, void *argument, void *stream)
{
    struct copying *copying = argument;
    if (!copying)
        return skv_fail(SKV_ERR_TASK, "the launch failed");
    int device;
    CUDA(cudaGetDevice(&device));
    copying->device = device;
    if (copying->stalls) {
        control->hold(stream);
        copying->stalled_stream = stream;
    }
    queue_copy(data[1], data[0], stream);
    return SKV_OK;
}

static void submit_copy(skv_runtime *runtime, skv_tensor *from, skv_tensor *to,
                        skv_task_function cpu_form, struct copying *copying)
{
    skv_task task = {sizeof task,
                     "copy",
                     cpu_form,
                     copying,
                     .uses = (skv_use[]){{from, SKV_READ}, {to, SKV_WRITE}},
                     .use_count = 2,
                     .cuda_function = copy_on_gpu};
    OK(skv_submit(runtime, &task));
}

static void tasks_run_where_their_outputs_are_and_end_with_their_streams(void)
{
    struct caller caller = start_caller();
    skv_runtime *runtime = caller.runtime;
    skv_tensor *on_first = new_integers(runtime, 0, LENGTH);
    skv_tensor *on_host = new_integers(runtime, SKV_HOST, LENGTH);
    struct copying copies[3] = {{.stalls = true}};
    OK(skv_trace_start(runtime, "/dev/null", NULL));
    submit_copy(runtime, new_sequence(runtime, SKV_HOST, LENGTH, 8), caller.tensor, copy_on_cpu,
                &copies[0]);
    submit_copy(runtime, caller.tensor, on_first, copy_on_cpu, &copies[1]);
    submit_copy(runtime, on_first, on_host, NULL, &copies[2]);
    while (!copies[0].stalled_stream)
        sleep_seconds(0.001);
    CHECK(!is_readable(caller.tensor));
    control->release(copies[0].stalled_stream);
    OK(skv_wait_read(on_host));
    IS_SEQUENCE(skv_tensor_data(on_host), LENGTH, 8);
    CHECK(copies[0].device == 1 && copies[1].device == 0 && copies[2].device != SKV_HOST);

    /* With both forms and no output on a GPU, whoever is free takes it. */
    struct gate gates[2] = {0};
    for (size_t i = 0; i < COUNT(gates); i++)
        close_gate(&gates[i], runtime, NULL, SKV_READ);
    submit_copy(runtime, caller.tensor, on_host, copy_on_cpu, &copies[2]);
    OK(skv_wait_read(on_host));
    for (size_t i = 0; i < COUNT(gates); i++)
        open_gate(&gates[i]);

    submit_copy(runtime, on_first, caller.tensor, NULL, NULL);
    FAILS(SKV_ERR_TASK, skv_cuda_acquire(caller.tensor, SKV_READ, caller.stream));
    ERROR_MENTIONS("task \"copy\" failed on rank 0: the launch failed");
    stop_caller(caller);
}

static skv_status do_nothing_on_gpu(void *const *data, void *argument, void *stream)
{
    (void)data, (void)argument, (void)stream;
    return SKV_OK;
}

static void tasks_on_a_row_sparse_tensor_leave_no_events(void)
{
    struct caller caller = start_caller();
    skv_use use = {NULL, SKV_READ_WRITE};
    OK(skv_sparse_create_on(caller.runtime, 1, SKV_INT32, SHAPE(9), &use.tensor));
    skv_task task = {sizeof task, .uses = &use, .use_count = 1, .cuda_function = do_nothing_on_gpu};
    for (int i = 0; i < 3; i++) {
        OK(skv_submit(caller.runtime, &task));
        OK(skv_wait_read(use.tensor));
    }
    stop_caller(caller);
}

static atomic_int taken_gpu = -1;

/* Comes before the double's, for StarKV and StarPU alike. */
__attribute__((visibility("default"))) cudaError_t cudaSetDevice(int device)
{
    cudaError_t (*set_device)(int);
    void *next = dlsym(RTLD_NEXT, "cudaSetDevice");
    memcpy(&set_device, &next, sizeof next);
    return device == taken_gpu ? cudaErrorDevicesUnavailable : set_device(device);
}

static void a_gpu_that_another_process_has_is_an_error(void)
{
    taken_gpu = 0;
    skv_runtime *runtime;
    FAILS(SKV_ERR_SYSTEM, start_with("auto", &runtime));
    ERROR_MENTIONS("includes CUDA device 0, which cannot be used");
    OK(start_with("cuda:1", &runtime));
    IS_SEQUENCE(skv_tensor_data(new_sequence(runtime, 0, LENGTH, 1)), LENGTH, 1);
    OK(skv_runtime_destroy(runtime));
}

static void mistakes_are_named(void)
{
    CUDA(cudaSetDevice(0));
    void *foreign;
    CUDA(cudaMalloc(&foreign, BYTES));
    cudaStream_t foreign_stream = new_stream();
    CUDA(cudaSetDevice(1));
    int32_t *memory;
    CUDA(cudaMalloc((void **)&memory, BYTES));
    skv_runtime *runtime;
    OK(start_with("cuda:1", &runtime));

    skv_tensor *tensor;
    INVALID(skv_tensor_wrap_cuda(runtime, &runtime, SKV_INT32, SHAPE(1), &tensor));
    ERROR_MENTIONS("is not CUDA device memory");
    INVALID(skv_tensor_wrap_cuda(runtime, foreign, SKV_INT32, SHAPE(1), &tensor));
    ERROR_MENTIONS("is on CUDA device 0, which is not one of the runtime's");
    INVALID(skv_copy(memory, foreign, BYTES));
    INVALID(skv_tensor_wrap(runtime, memory, SKV_INT32, SHAPE(1), &tensor));
    ERROR_MENTIONS("skv_tensor_wrap_cuda");
    OK(skv_sparse_create_on(runtime, 0, SKV_INT32, SHAPE(9), &tensor));
    INVALID(skv_tensor_wrap_cuda(runtime, skv_sparse_ids(tensor), SKV_INT32, SHAPE(1), &tensor));
    ERROR_MENTIONS("StarKV's own device memory");

    OK(skv_tensor_wrap_cuda(runtime, memory, SKV_INT32, SHAPE(2), &tensor));
    OK(skv_tensor_wrap_cuda(runtime, memory + 2, SKV_INT32, SHAPE(2), &tensor));
    INVALID(skv_cuda_release(tensor, SKV_WRITE, foreign_stream));
    ERROR_MENTIONS("must be one of CUDA device 1");
    CUDA(cudaGetLastError());
    INVALID(skv_cuda_release(tensor, 0, NULL));
    INVALID(skv_cuda_acquire(new_integers(runtime, SKV_HOST, 1), SKV_READ, NULL));
    ERROR_MENTIONS("not on a CUDA device");
    INVALID(skv_tensor_wrap_cuda(runtime, memory + 1, SKV_INT32, SHAPE(2), &tensor));
    ERROR_MENTIONS("overlaps the live tensor");

    control->fail(DOUBLE_FAIL_COPY, 1);
    FAILS(SKV_ERR_SYSTEM, skv_copy(memory, &runtime, sizeof(int32_t)));
    ERROR_MENTIONS("could not copy");
    OK(skv_runtime_destroy(runtime));
}

static void unused_memory_is_given_back(void)
{
    skv_runtime *runtime;
    setenv("STARKV_DOUBLE_MEMORY", "64", 1);
    OK(start_with("cuda:0", &runtime));
    for (int mib = 1; mib <= 10; mib++)
        OK(skv_tensor_destroy(new_integers(runtime, 0, mib << 18)));
    CHECK(counted(DOUBLE_BYTES_ALLOCATED) > 0 && counted(DOUBLE_BYTES_ALLOCATED) <= 8 << 20);
    new_integers(runtime, 0, 60 << 18);
    EQUAL(counted(DOUBLE_BYTES_ALLOCATED), 60 << 20);
    OK(skv_runtime_destroy(runtime));
}

static void ranks_divide_the_gpus_and_touch_no_others(void)
{
    skv_runtime *runtime;
    OK(start_with("auto", &runtime));
    EQUAL(skv_device_count(runtime), job_size() == 1 ? 2 : 1);
    EQUAL(describe_device(runtime, 0).ordinal, job_rank() % 2);
    IS_SEQUENCE(skv_tensor_data(new_sequence(runtime, 0, LENGTH, 1)), LENGTH, 1);
    new_integers(runtime, SKV_HOST, 1);
    uint64_t chosen = (uint64_t)skv_device_count(runtime);
    OK(skv_runtime_destroy(runtime));
    EQUAL(counted(DOUBLE_CONTEXTS), chosen);
}

/* Two packages, with one CPU and one of the double's GPUs each. */
static void pretend_two_packages(void)
{
    char path[512];
    snprintf(path, sizeof path, "%s/topology.xml", job_folder());
    FILE *file = fopen(path, "w");
    CHECK(file);
#define SETS "cpuset=\"0x%d\" complete_cpuset=\"0x%d\" nodeset=\"0x1\" complete_nodeset=\"0x1\""
    fprintf(file,
            "<topology version=\"2.0\"><object type=\"Machine\" " SETS
            "><object type=\"NUMANode\" os_index=\"0\" " SETS "/>\n",
            3, 3, 3, 3);
    for (int i = 0; i < 2; i++)
        fprintf(file,
                "<object type=\"Package\" " SETS "><object type=\"PU\" os_index=\"%d\" " SETS "/>"
                "<object type=\"PCIDev\" pci_busid=\"0000:d%d:00.0\" "
                "pci_type=\"0302 [10de:0000] [0000:0000] 00\"/></object>\n",
                i + 1, i + 1, i, i + 1, i + 1, i);
    fputs("</object></topology>\n", file);
    fclose(file);
    setenv("HWLOC_XMLFILE", path, 1);
    setenv("HWLOC_COMPONENTS", "xml", 1);
    setenv("HWLOC_THISSYSTEM", "1", 1);
    setenv("OCL_ICD_VENDORS", "/dev/null", 1); /* PoCL aborts on a machine without memory */
}

static void workers_are_bound_near_their_gpus(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0 || !CPU_ISSET(0, &cpus) ||
        !CPU_ISSET(1, &cpus))
        skip_test("needs CPUs 0 and 1");
    pretend_two_packages();
    for (int only_first_cpu = 0; only_first_cpu < 2; only_first_cpu++) {
        skv_runtime *runtime;
        OK(start_with("cuda:1", &runtime));
        skv_device_info info = describe_device(runtime, 0);
        CHECK(strcmp(info.cpus, "1") == 0);
        CHECK(strcmp(info.worker_cpus, only_first_cpu ? "0" : "1") == 0);
        EQUAL(info.distance, only_first_cpu);
        OK(skv_runtime_destroy(runtime));
        CPU_ZERO(&cpus);
        CPU_SET(0, &cpus);
        CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    }
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(a_push_waits_for_the_callers_stream_and_nothing_else_does, ALONE | SILENT),
        TEST(the_callers_stream_reads_between_two_pulls, ALONE),
        TEST(a_second_stream_follows_a_release_while_the_caller_goes_on, ALONE),
        TEST(a_stream_that_never_ends_marks_the_tensor, ALONE),
        TEST(tasks_run_where_their_outputs_are_and_end_with_their_streams, ALONE),
        TEST(tasks_on_a_row_sparse_tensor_leave_no_events, ALONE),
        TEST(a_gpu_that_another_process_has_is_an_error, ALONE),
        TEST(mistakes_are_named, ALONE),
        TEST(unused_memory_is_given_back, ALONE),
        TEST(ranks_divide_the_gpus_and_touch_no_others, ALONE | RANKS(2) | RANKS(3)),
        TEST(workers_are_bound_near_their_gpus, ALONE),
    };
    control = double_control();
    if (control)
        return run_tests(argc, argv, tests, COUNT(tests));
    puts("SKIP: needs the test double; see tests/device/on_double.sh");
    return EXIT_SKIPPED;
}
