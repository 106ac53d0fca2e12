/* What a language binding needs in order never to block for long: waits with a time limit,
 * destroying only what is idle, and aborting the job. */
#include "fixtures.h"
#include "trace/recorded.h"

#include <math.h>

#define SHORT 0.002
#define SLICE 0.1

static const skv_key key = {"weight", 0};

struct scene {
    skv_runtime *runtime;
    skv_store *store;
    skv_tensor *tensor;
};

enum form {
    FOR_READING,
    FOR_WRITING,
    FOR_THE_STORE,
    FOR_EVERYTHING,
    FORMS
};

static const char *const names[FORMS] = {"skv_wait_read_for", "skv_wait_write_for",
                                         "skv_store_wait_for", "skv_wait_all_for"};

static struct scene new_scene(skv_runtime *runtime, const char *type)
{
    struct scene scene = {runtime, open_store(runtime, type, 0), VECTOR(runtime, 1, 2)};
    OK(skv_init(scene.store, key, scene.tensor, NULL));
    OK(skv_barrier(scene.store));
    return scene;
}

static skv_status wait_for(struct scene scene, enum form form, double seconds, bool *ready)
{
    set_context("%s", names[form]);
    if (form == FOR_READING)
        return skv_wait_read_for(scene.tensor, seconds, ready);
    if (form == FOR_WRITING)
        return skv_wait_write_for(scene.tensor, seconds, ready);
    return form == FOR_THE_STORE ? skv_store_wait_for(scene.store, seconds, ready)
                                 : skv_wait_all_for(scene.runtime, seconds, ready);
}

static bool ends_within(struct scene scene, enum form form, double seconds)
{
    bool ready = true;
    OK(wait_for(scene, form, seconds, &ready));
    return ready;
}

static skv_tensor_fate fate_of(skv_tensor *tensor)
{
    skv_tensor_fate fate = 0;
    OK(skv_tensor_try_destroy(tensor, &fate));
    return fate;
}

/* The thread that ended the last work may not be done with the tensor at once. */
static skv_tensor_fate settled_fate_of(skv_tensor *tensor)
{
    skv_tensor_fate fate;
    while ((fate = fate_of(tensor)) == SKV_TENSOR_BUSY)
        sleep_seconds(1e-4);
    return fate;
}

static void a_wait_that_runs_out_can_be_made_again(skv_runtime *runtime)
{
    struct scene scene = new_scene(runtime, "local");
    for (enum form form = 0; form < FORMS; form++) {
        struct gate gate;
        CHECK(ends_within(scene, form, INFINITY));
        fill_elements(scene.tensor, 0);
        close_gate(&gate, runtime, scene.tensor, SKV_READ);
        OK(skv_pull(scene.store, key, scene.tensor, 0));
        for (int i = 0; i < 1000; i++)
            CHECK(!ends_within(scene, form, 0));
        double start = seconds_now();
        CHECK(!ends_within(scene, form, SHORT));
        CHECK(seconds_now() - start >= SHORT);
        open_gate(&gate);
        CHECK(ends_within(scene, form, INFINITY));
        EQUAL(((const float *)skv_tensor_data(scene.tensor))[1], 2);
        OK(skv_wait_all(runtime));
    }
}

static void a_read_does_not_wait_for_readers(skv_runtime *runtime)
{
    struct scene scene = new_scene(runtime, "local");
    struct gate gate;
    close_gate(&gate, runtime, scene.tensor, SKV_READ);
    CHECK(ends_within(scene, FOR_READING, 0));
    CHECK(!ends_within(scene, FOR_WRITING, SHORT));
    open_gate(&gate);
    OK(skv_tensor_destroy(scene.tensor)); /* with that wait still in its queue */
}

static void a_failure_outlasts_waits_that_run_out(skv_runtime *runtime)
{
    struct scene scene = new_scene(runtime, "local");
    for (enum form form = 0; form < FORMS; form++) {
        struct gate gate;
        bool ready = false;
        close_gate(&gate, runtime, scene.tensor, SKV_READ);
        submit_failure(runtime, scene.tensor);
        OK(skv_pushpull(scene.store, key, scene.tensor, NULL, 0));
        CHECK(!ends_within(scene, form, SHORT));
        open_gate(&gate);
        FAILS(SKV_ERR_TASK, wait_for(scene, form, INFINITY, &ready));
        ERROR_MENTIONS(FAILURE_TEXT);
        CHECK(ready);
        EQUAL(skv_wait_write(scene.tensor), form == FOR_WRITING ? SKV_OK : SKV_ERR_TASK);
        forget_failures(runtime);
    }
}

static void no_mark_is_lost_as_time_runs_out(skv_runtime *runtime)
{
    skv_tensor *tensor = VECTOR(runtime, 1);
    for (int i = 0; i < 2000; i++) {
        submit_failure(runtime, tensor);
        skv_status status = SKV_OK;
        for (bool ready = false; !ready;)
            status = skv_wait_write_for(tensor, 1e-7 * (i % 200), &ready);
        EQUAL(status, SKV_ERR_TASK);
    }
    forget_failures(runtime);
}

static void a_resumed_wait_is_one_stall_with_its_cause(skv_runtime *runtime)
{
    struct scene scene = new_scene(runtime, "local");
    for (enum form form = 0; form < FORMS; form++) {
        struct gate gate;
        OK(skv_trace_start(runtime, in_job_folder("trace"), NULL));
        close_gate(&gate, runtime, scene.tensor, SKV_READ);
        OK(skv_pull(scene.store, key, scene.tensor, 0));
        CHECK(!ends_within(scene, form, SLICE));
        CHECK(!ends_within(scene, form, SLICE));
        open_gate(&gate);
        sleep_seconds(SHORT); /* so that the work is likely to end between two calls */
        CHECK(ends_within(scene, form, INFINITY));
        OK(skv_wait_all(runtime));
        OK(skv_trace_stop(runtime));

        load_trace("trace");
        yajl_val wait = only_event(0, names[form]);
        CHECK(number_of(wait, "dur") >= 2e6 * SLICE);
        CHECK(end_of(event_after(wait)) > number_of(wait, "ts") + 2e6 * SLICE);
        CHECK(form >= FOR_THE_STORE || needs(wait, only_event(0, "skv_pull weight")));
    }
}

static void a_serial_wait_starts_all_operations_and_outlasts_them(skv_runtime *runtime)
{
    struct scene scene = new_scene(runtime, "local");
    skv_tensor *other = VECTOR(runtime, 0, 0);
    OK(skv_runtime_set_schedule(runtime, SKV_SCHEDULE_SERIAL));
    for (enum form form = 0; form < FORMS; form++) {
        struct gate gate;
        close_gate(&gate, runtime, other, SKV_READ);
        OK(skv_pull(scene.store, key, scene.tensor, 0));
        OK(skv_pull(scene.store, key, other, 0));
        CHECK(!ends_within(scene, form, SLICE));
        CHECK(!ends_within(scene, form, SHORT));
        open_gate(&gate);
        while (!ends_within(scene, form, SHORT))
            continue;
        HOLDS(other, 1, 2);
        OK(skv_wait_all(runtime));
    }
}

static void only_an_idle_unmarked_tensor_is_destroyed(skv_runtime *runtime)
{
    struct scene scene = new_scene(runtime, "local");
    float memory[2] = {0};
    skv_tensor *tensor = NULL;
    OK(skv_tensor_wrap(runtime, memory, SKV_FLOAT32, SHAPE(2), &tensor));
    OK(skv_step_begin(scene.store));
    OK(skv_pushpull(scene.store, key, scene.tensor, tensor, 0));
    EQUAL(fate_of(tensor), SKV_TENSOR_RESERVED);

    struct gate gate;
    close_gate(&gate, runtime, tensor, SKV_READ);
    OK(skv_step_commit(scene.store, NULL));
    EQUAL(fate_of(tensor), SKV_TENSOR_BUSY);
    submit_failure(runtime, tensor);
    open_gate(&gate);
    EQUAL(settled_fate_of(tensor), SKV_TENSOR_MARKED);
    FAILS(SKV_ERR_TASK, skv_wait_all(runtime));
    FAILS(SKV_ERR_TASK, skv_wait_write(tensor));
    EQUAL(settled_fate_of(tensor), SKV_TENSOR_DESTROYED);
    OK(skv_tensor_wrap(runtime, memory, SKV_INT32, SHAPE(1), &tensor));
    OK(skv_tensor_destroy(tensor));
}

static skv_status try_everything(void *const *data, void *argument)
{
    (void)data;
    const struct scene *scene = argument;
    bool ready;
    skv_tensor_fate fate;
    for (enum form form = 0; form < FORMS; form++)
        FAILS(SKV_ERR_STATE, wait_for(*scene, form, 0, &ready));
    FAILS(SKV_ERR_STATE, skv_tensor_try_destroy(scene->tensor, &fate));
    return SKV_OK;
}

static void bad_calls_are_refused(skv_runtime *runtime)
{
    struct scene scene = new_scene(runtime, "local");
    bool ready;
    for (enum form form = 0; form < FORMS; form++) {
        INVALID(wait_for((struct scene){0}, form, 0, &ready));
        INVALID(wait_for(scene, form, 0, NULL));
        INVALID(wait_for(scene, form, -1, &ready));
        INVALID(wait_for(scene, form, NAN, &ready));
    }
    skv_tensor_fate fate;
    INVALID(skv_tensor_try_destroy(NULL, &fate));
    INVALID(skv_tensor_try_destroy(SKV_NO_GRADIENT, &fate));
    INVALID(skv_tensor_try_destroy(scene.tensor, NULL));
    submit_on(runtime, try_everything, &scene, NULL, SKV_READ, 0);
    OK(skv_wait_all(runtime));

    skv_runtime_abort(NULL, NULL);
    skv_runtime_abort(runtime, NULL);
    PULLS(runtime, scene.store, key, 1, 2);
}

static void an_abort_ends_the_waits_of_all_ranks(void)
{
    struct scene scene = new_scene(start_runtime(1), "dist_sync");
    if (job_rank() == 1) {
        await_note("waiting", 0, NULL);
        skv_runtime_abort(scene.runtime, "100%s out of data");
    } else {
        OK(skv_pushpull(scene.store, key, scene.tensor, NULL, 0));
        CHECK(!ends_within(scene, FOR_READING, SHORT));
        post_note("waiting", NULL);
    }
    FAILS(SKV_ERR_COMMUNICATION, skv_barrier(scene.store));
    ERROR_MENTIONS("rank 1 aborted the job: 100%s out of data");
    (void)skv_runtime_destroy(scene.runtime);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(a_wait_that_runs_out_can_be_made_again, ALONE),
        RUNTIME_TEST(a_read_does_not_wait_for_readers, ALONE),
        RUNTIME_TEST(a_failure_outlasts_waits_that_run_out, ALONE),
        RUNTIME_TEST(no_mark_is_lost_as_time_runs_out, ALONE),
        RUNTIME_TEST(a_resumed_wait_is_one_stall_with_its_cause, ALONE),
        RUNTIME_TEST(a_serial_wait_starts_all_operations_and_outlasts_them, ALONE),
        RUNTIME_TEST(only_an_idle_unmarked_tensor_is_destroyed, ALONE),
        RUNTIME_TEST(bad_calls_are_refused, ALONE),
        TEST(an_abort_ends_the_waits_of_all_ranks, RANKS(2) | ABANDONS_MPI),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
