/* Work, jobs and placed tasks, below the public interface. */
#include "tests/device/devices.h"

#include "runtime/job.h"
#include "runtime/runtime.h"
#include "runtime/service.h"
#include "runtime/task.h"
#include "runtime/tensor.h"
#include "runtime/util.h"

enum {
    LENGTH = 1000,
    BYTES = LENGTH * sizeof(int32_t)
};

static struct skv__device *place_of(int device)
{
    return device == SKV_HOST ? NULL : skv__device_at(device);
}

/* Each copy reads what the one before wrote, through every kind of link. */
static void relay(void *to, const void *from)
{
    static const int stops[] = {0, 0, SKV_HOST, SKV_HOST, 1, 0, 1, SKV_HOST, 0, SKV_HOST, 0};
    for (size_t i = 0; i < COUNT(stops); i++) {
        char *stop = skv__work_scratch(place_of(stops[i]), BYTES + 4);
        CHECK(stop && skv__device_of(stop + BYTES) == place_of(stops[i]));
        skv__work_copy(stop + 4, from, BYTES);
        from = stop + 4;
    }
    skv__work_copy(to, from, BYTES);
}

struct relay_job {
    struct skv__job job;
    struct skv__job_spec spec;
    skv_runtime *runtime;
    const void *from;
    int32_t to[LENGTH];
    int rounds_left;
    struct skv__counter running;
};

static void run_relay(struct skv__job *job)
{
    struct relay_job *relayed = SKV__CONTAINER(job, struct relay_job, job);
    CHECK(skv__work_place() == relayed->spec.place);
    if (relayed->spec.aside)
        CHECK(skv__is_service_thread());
    else
        CHECK(skv__device_of_worker(starpu_worker_get_id()) == relayed->spec.place);
    skv__work_zero(relayed->to, BYTES);
    relay(relayed->to, relayed->from);
}

static void finish_relay(struct skv__job *job, struct skv__error *failure)
{
    struct relay_job *relayed = SKV__CONTAINER(job, struct relay_job, job);
    CHECK(!failure && !skv__inside_work());
    IS_SEQUENCE(relayed->to, LENGTH, 7);
    if (--relayed->rounds_left > 0)
        skv__job_start(relayed->runtime, job, &relayed->spec);
    else
        skv__counter_done(relayed->runtime, &relayed->running);
}

static void jobs_finish_after_their_copies_at_every_place(void)
{
    skv_runtime *runtime = start_devices();
    OK(skv__service_start("test", runtime));
    const void *from = skv_tensor_data(new_sequence(runtime, 1, LENGTH, 7));
    static struct relay_job jobs[12];
    for (size_t i = 0; i < COUNT(jobs); i++) {
        jobs[i] = (struct relay_job){
            .spec = {run_relay, finish_relay, place_of((int)i % 3 - 1), .aside = i % 2},
            .runtime = runtime,
            .from = from,
            .rounds_left = 5,
            .running.value = 1};
        skv__job_start(runtime, &jobs[i].job, &jobs[i].spec);
    }
    for (size_t i = 0; i < COUNT(jobs); i++)
        skv__counter_wait(NULL, runtime, &jobs[i].running, 0);
    EQUAL(describe_device(runtime, 0).tasks_run, 20);
    EQUAL(describe_device(runtime, 1).tasks_run, 20);
    EQUAL(describe_device(runtime, 0).allocated_bytes, 0);
    OK(skv_runtime_destroy(runtime));
}

static void a_failure_stops_its_own_work_only(void)
{
    skv_runtime *runtime = start_devices();
    int32_t *numbers = skv_tensor_data(new_sequence(runtime, 0, LENGTH, 0));
    int32_t seen[2] = {0};
    skv__work_begin(place_of(0));
    skv__work_copy(&seen[0], numbers + 5, sizeof *seen);

    skv__work_begin(place_of(1));
    CHECK(!skv__work_scratch(place_of(1), SIZE_MAX / 4));
    skv__work_zero(numbers, BYTES);
    FAILS(SKV_ERR_NO_MEMORY, skv__work_end_call("inner"));
    ERROR_MENTIONS("on device 1");
    EQUAL(seen[0], 5);

    CHECK(skv__work_place() == place_of(0));
    skv__work_copy(&seen[1], numbers + 6, sizeof *seen);
    OK(skv__work_end_call("outer"));
    EQUAL(seen[1], 6);
    OK(skv_runtime_destroy(runtime));
}

static void freed_memory_is_reused_only_after_the_work(void)
{
    skv_runtime *runtime = start_devices();
    void *first = skv__device_alloc(place_of(0), BYTES);
    EQUAL((uintptr_t)first % 256, 0);
    skv__work_begin(place_of(0));
    skv__work_zero(first, BYTES);
    skv__device_free(first);
    void *second = skv__device_alloc(place_of(0), BYTES);
    CHECK(second != first);
    OK(skv__work_end_call("test"));
    CHECK(skv__device_alloc(place_of(0), BYTES - 1) == first);
    skv__device_free(first);
    skv__device_free(second);
    OK(skv_runtime_destroy(runtime));
}

static skv_status relay_task(void *const *data, void *fails)
{
    relay(data[1], data[0]);
    if (fails)
        skv__work_fail(skv__error_new(SKV_ERR_SYSTEM, "the link is down"));
    return SKV_OK;
}

static void submit_relay(skv_runtime *runtime, skv_tensor *from, skv_tensor *to, int device,
                         bool fails)
{
    skv_task task = {sizeof task,
                     "relay",
                     relay_task,
                     fails ? runtime : NULL,
                     .uses = (skv_use[]){{from, SKV_READ}, {to, SKV_WRITE}},
                     .use_count = 2};
    OK(skv__submit_at(runtime, &task, place_of(device)));
}

static skv_status add_one(void *const *data, void *argument)
{
    (void)argument;
    for (int i = 0; i < LENGTH; i++)
        ((int32_t *)data[0])[i]++;
    return SKV_OK;
}

static void placed_tasks_keep_program_order_with_ordinary_ones(void)
{
    skv_runtime *runtime = start_devices();
    skv_tensor *tensor = new_sequence(runtime, SKV_HOST, LENGTH, 0);
    for (int i = 0; i < 18; i++) {
        skv_tensor *next = new_integers(runtime, i % 3 - 1, LENGTH);
        submit_relay(runtime, tensor, next, i / 3 % 3 - 1, false);
        submit_on(runtime, add_one, NULL, next, SKV_READ_WRITE, 0);
        tensor = next;
    }
    OK(skv_wait_read(tensor));
    IS_SEQUENCE(skv_tensor_data(tensor), LENGTH, 18);

    skv_tensor *marked = new_integers(runtime, 0, LENGTH);
    submit_relay(runtime, tensor, marked, 0, true);
    submit_relay(runtime, marked, tensor, 1, false);
    FAILS(SKV_ERR_SYSTEM, skv_wait_read(tensor));
    ERROR_MENTIONS("task \"relay\" failed on rank 0: the link is down");
    OK(skv_runtime_destroy(runtime));
}

struct ranked_job {
    struct skv__job job;
    int turn;
};

static struct gate device_gate;
static atomic_int turns;

static void take_turn(struct skv__job *job)
{
    device_gate.entered = true;
    while (!device_gate.open)
        sleep_seconds(0.001);
    SKV__CONTAINER(job, struct ranked_job, job)->turn = turns++;
}

static void expect_success(struct skv__job *job, struct skv__error *failure)
{
    (void)job;
    CHECK(!failure);
}

static void a_device_takes_its_jobs_by_priority(void)
{
    static const int priorities[] = {0, -3, 5, 0, 9, 5};
    static const int expected_turns[] = {0, 5, 2, 4, 1, 3};
    skv_runtime *runtime = start_devices();
    struct ranked_job jobs[COUNT(priorities)];
    for (size_t i = 0; i < COUNT(jobs); i++) {
        skv__job_start(runtime, &jobs[i].job,
                       &(struct skv__job_spec){take_turn, expect_success, place_of(1),
                                               .label.priority = priorities[i]});
        while (!device_gate.entered)
            sleep_seconds(0.001);
    }
    device_gate.open = true;
    OK(skv_runtime_destroy(runtime));
    for (size_t i = 0; i < COUNT(jobs); i++)
        EQUAL(jobs[i].turn, expected_turns[i]);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(jobs_finish_after_their_copies_at_every_place, ALONE | SILENT),
        TEST(a_failure_stops_its_own_work_only, ALONE),
        TEST(freed_memory_is_reused_only_after_the_work, ALONE),
        TEST(placed_tasks_keep_program_order_with_ordinary_ones, ALONE),
        TEST(a_device_takes_its_jobs_by_priority, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
