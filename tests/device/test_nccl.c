/* The stores that use NCCL: on real GPUs where there are enough, and on the test double, which also
 * counts NCCL's calls and makes them fail. */
#include "config.h"

#include "runtime/device/clique.h"
#include "runtime/runtime.h"
#include "tests/double/control.h"
#include "tests/fixtures.h"
#include "tests/trace/recorded.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SLICE = 4096, /* elements of float32 */
    SLICE_BYTES = SLICE * sizeof(float),
    SHORT_TIMEOUT = 2,
    MOST_GPUS = 8
};

static const skv_key key = {"weight", 0};

struct session {
    skv_runtime *runtime;
    skv_store *store;
    int gpus;
};

static const char *store_type(void)
{
    return job_size() > 1 ? "dist_nccl" : "nccl";
}

static skv_runtime *start_on(const char *devices, double timeout)
{
    skv_runtime *runtime;
    skv_runtime_options options = {
        .size = sizeof options, .workers = 1, .devices = devices, .timeout_seconds = timeout};
    OK(skv_runtime_create(&options, &runtime));
    return runtime;
}

/* Skips the test without two GPUs in one process, or one for each rank. */
static struct session start(int64_t slice_bytes, double timeout)
{
    struct session session = {.runtime = start_on("auto", timeout)};
    session.gpus = skv_device_count(session.runtime);
    session.gpus = session.gpus < MOST_GPUS ? session.gpus : MOST_GPUS;
    skv_store_options options = {.size = sizeof options, .slice_bytes = slice_bytes};
    skv_status status = skv_store_create(session.runtime, store_type(), &options, &session.store);
    if (status == SKV_ERR_UNSUPPORTED || (job_size() == 1 && session.gpus < 2)) {
        char reason[NOTE_BYTES / 2];
        snprintf(reason, sizeof reason, "%s", status ? skv_last_error() : "needs two GPUs");
        OK(skv_runtime_destroy(session.runtime));
        skip_test(reason);
    }
    OK(status);
    return session;
}

static void need_the_double(void)
{
    if (!double_control())
        skip_test("needs the test double");
}

static uint64_t counted(enum double_counter counter)
{
    return double_control()->count(DOUBLE_ALL_DEVICES, counter);
}

#define ON_DOUBLE(check) (double_control() ? (check) : (void)0)

/* Small enough for every type to hold it, and for sums to be exact in any order. */
static double pattern(size_t index)
{
    return (double)(index % 7) - 2;
}

static struct array new_array(skv_dtype dtype, int64_t count)
{
    return (struct array){allocate((size_t)count * element_bytes(dtype)), dtype, (size_t)count};
}

static skv_tensor *new_multiple(skv_runtime *runtime, int device, skv_dtype dtype, int64_t count,
                                double factor)
{
    skv_tensor *tensor;
    OK(skv_tensor_create_on(runtime, device, dtype, 1, &count, &tensor));
    struct array array = new_array(dtype, count);
    for (size_t i = 0; i < array.count; i++)
        set_real(array, i, factor * pattern(i));
    OK(skv_copy(skv_tensor_data(tensor), array.data, array.count * element_bytes(dtype)));
    free(array.data);
    return tensor;
}

#define IS_MULTIPLE(tensor, factor) check_multiple(HERE, tensor, factor)
static void check_multiple(struct place place, skv_tensor *tensor, double factor)
{
    check_status(place, "the wait", skv_wait_read(tensor), SKV_OK);
    struct array array = new_array(skv_tensor_dtype(tensor), skv_tensor_elements(tensor));
    OK(skv_copy(array.data, skv_tensor_data(tensor), array.count * element_bytes(array.dtype)));
    for (size_t i = 0; i < array.count; i++)
        if (get_real(array, i) != factor * pattern(i))
            fail_at(place, "element %zu is %g, not %g", i, get_real(array, i), factor * pattern(i));
    free(array.data);
}

static skv_tensor *new_floats(struct session session, int device, int64_t count, double factor)
{
    return new_multiple(session.runtime, device, SKV_FLOAT32, count, factor);
}

static double sum_up_to(int count)
{
    return count * (count + 1) / 2.0;
}

/* Creates a key, and gives a value for it on each of the rank's GPUs. Those of the job add up to
 * total_of(). */
static void create(struct session session, skv_key name, int64_t count, skv_entry *values)
{
    OK(skv_init(session.store, name, new_floats(session, 0, count, 0), NULL));
    for (int gpu = 0; gpu < session.gpus; gpu++) {
        double factor = job_size() == 1 ? gpu + 1 : gpu == 0 ? job_rank() + 1 : 0;
        values[gpu] = (skv_entry){name, new_floats(session, gpu, count, factor)};
    }
}

static double total_of(struct session session)
{
    return sum_up_to(job_size() > 1 ? job_size() : session.gpus);
}

static skv_status all_reduce(struct session session, const skv_entry *values, int priority)
{
    size_t count = (size_t)session.gpus;
    return skv_pushpull_many(session.store, values, count, values, count, priority);
}

static void end(struct session session)
{
    OK(skv_store_destroy(session.store));
    OK(skv_runtime_destroy(session.runtime));
    ON_DOUBLE(EQUAL(counted(DOUBLE_NCCL_DESTROYS), counted(DOUBLE_NCCL_INITS)));
    ON_DOUBLE(EQUAL(counted(DOUBLE_CONTEXTS), session.gpus));
}

/* ---- One process ---- */

static void nccl_carries_sums_and_outputs_between_gpus(void)
{
    struct session session = start(SLICE_BYTES, 0);
    skv_entry values[MOST_GPUS] = {0};
    create(session, key, 3 * SLICE + 5, values);
    OK(skv_store_wait(session.store));
    uint64_t copied = double_control() ? counted(DOUBLE_BYTES_FROM_PEERS) : 0;
    OK(all_reduce(session, values, 0));
    OK(skv_pull_many(session.store, values, (size_t)session.gpus, 0));
    for (int gpu = 0; gpu < session.gpus; gpu++)
        IS_MULTIPLE(values[gpu].tensor, total_of(session));
    ON_DOUBLE(EQUAL(counted(DOUBLE_NCCL_REDUCES), 4 * session.gpus));
    ON_DOUBLE(EQUAL(counted(DOUBLE_NCCL_BROADCASTS), 2 * 4 * session.gpus));
    ON_DOUBLE(EQUAL(counted(DOUBLE_BYTES_FROM_PEERS), copied));
    end(session);
}

static void values_and_outputs_may_lie_anywhere_in_any_type(void)
{
    struct session session = start(1000, 0);
    int last = session.gpus - 1;
    const int places[] = {last, SKV_HOST, 0, last, last};
    for (size_t type = 0; type < COUNT(all_dtypes); type++) {
        set_context("type %zu", type);
        skv_key name = skv_key_int((int64_t)type);
        skv_entry values[COUNT(places)];
        skv_entry outs[COUNT(places)];
        for (size_t i = 0; i < COUNT(places); i++) {
            skv_dtype out_type = i == 0 || i == 2 ? SKV_FLOAT64 : all_dtypes[type];
            values[i] = (skv_entry){name, new_multiple(session.runtime, places[i], all_dtypes[type],
                                                       777, (double)i + 1)};
            outs[i] = (skv_entry){name, new_multiple(session.runtime, places[i], out_type, 777, 0)};
        }
        OK(skv_init(session.store, name, values[0].tensor, NULL));
        OK(skv_pushpull_many(session.store, values, COUNT(values), outs, COUNT(outs), 0));
        for (size_t i = 0; i < COUNT(outs); i++)
            IS_MULTIPLE(outs[i].tensor, sum_up_to(COUNT(places)) * job_size());
    }
    end(session);
}

/* ---- Between ranks ---- */

static void a_large_key_is_scattered_and_gathered(void)
{
    enum {
        ROUNDS = 4,
        ELEMENTS = 12 * 16 * SLICE + 5
    };
    struct session session = start((int64_t)16 * SLICE_BYTES, 0);
    skv_entry values[MOST_GPUS] = {0};
    create(session, key, ELEMENTS, values);
    skv_optimizer sgd = skv_sgd(0.5);
    OK(skv_store_set_optimizer(session.store, &sgd));
    skv_tensor *weight = new_floats(session, 0, ELEMENTS, 1);
    for (int round = 1; round <= ROUNDS; round++) {
        OK(skv_pushpull(session.store, key, values[0].tensor, weight, 0));
        IS_MULTIPLE(weight, -0.5 * round * total_of(session));
    }
    CHECK(describe_runtime(session.runtime).bytes_sent < ELEMENTS * sizeof(float) / 16);
    ON_DOUBLE(CHECK(counted(DOUBLE_NCCL_REDUCE_SCATTERS) > 0));
    ON_DOUBLE(CHECK(counted(DOUBLE_NCCL_ALL_GATHERS) > 0));
    ON_DOUBLE(EQUAL(counted(DOUBLE_NCCL_REDUCE_SCATTERS) * (uint64_t)job_size() +
                        counted(DOUBLE_NCCL_REDUCES),
                    13 * (ROUNDS + 1)));
    ON_DOUBLE(EQUAL(counted(DOUBLE_NCCL_ALL_GATHERS) * (uint64_t)job_size() +
                        counted(DOUBLE_NCCL_BROADCASTS),
                    13 * ROUNDS));
    end(session);
}

/* One tensor is refilled for key after key, so it must be free before other ranks get to its key.
 */
static void ranks_may_take_keys_in_different_orders(void)
{
    enum {
        KEYS = 7,
        ELEMENTS = 4 * SLICE + 1
    };
    struct session session = start(SLICE_BYTES, 0);
    skv_tensor *gradient = new_floats(session, SKV_HOST, ELEMENTS, 0);
    skv_tensor *outs[KEYS];
    for (int i = 0; i < KEYS; i++) {
        outs[i] = new_floats(session, 0, ELEMENTS, 0);
        OK(skv_init(session.store, skv_key_int(i), outs[i], NULL));
    }
    for (int turn = 1; turn <= KEYS; turn++) {
        int i = turn * (2 * job_rank() + 1) % KEYS;
        OK(skv_wait_write(gradient));
        for (size_t j = 0; j < ELEMENTS; j++)
            set_real(array_of(gradient), j, i * pattern(j));
        OK(skv_pushpull(session.store, skv_key_int(i), gradient, outs[i], turn * job_rank()));
    }
    for (int i = 0; i < KEYS; i++)
        IS_MULTIPLE(outs[i], i * job_size());
    end(session);
}

static void absent_ranks_take_part_with_zeros(void)
{
    struct session session = start(SLICE_BYTES, 0);
    skv_entry values[MOST_GPUS] = {0};
    create(session, key, (int64_t)7 * SLICE, values);
    skv_tensor *out = new_floats(session, 0, (int64_t)7 * SLICE, 0);
    OK(skv_pushpull(session.store, key, job_rank() == 1 ? skv_no_gradient() : values[0].tensor, out,
                    0));
    IS_MULTIPLE(out, total_of(session) - 2);
    if (job_rank() != 0) {
        OK(skv_pushpull(session.store, key, values[0].tensor, out, 0));
        IS_MULTIPLE(out, total_of(session) - 1);
    }
    OK(skv_leave(session.store));
    OK(skv_pull(session.store, key, out, 0));
    IS_MULTIPLE(out, total_of(session) - 1);
    end(session);
}

static void a_broadcast_keeps_every_bit(void)
{
    static const uint32_t bits[] = {0x80000000, 0x7fc01234, 1, 0xff800000, 0x80000000, 0x3f800001};
    struct session session = start(4, 0);
    skv_tensor *tensor = new_floats(session, 0, COUNT(bits), 1);
    if (job_rank() == 1)
        OK(skv_copy(skv_tensor_data(tensor), bits, sizeof bits));
    OK(skv_broadcast(session.store, key, tensor, tensor, 1, 0));
    OK(skv_wait_read(tensor));
    uint32_t got[COUNT(bits)];
    OK(skv_copy(got, skv_tensor_data(tensor), sizeof got));
    CHECK(memcmp(got, bits, sizeof bits) == 0);
    end(session);
}

/* ---- Both ---- */

static bool has_overtaken(int trial)
{
    char urgent[32];
    char bulk[32];
    snprintf(urgent, sizeof urgent, "reduce %d", 2 * trial + 1);
    snprintf(bulk, sizeof bulk, "reduce %d", 2 * trial);
    size_t count = count_events(0, urgent);
    yajl_val event = count > 0 ? nth_event(0, urgent, count - 1) : NULL;
    return event &&
           number_of(event, "ts") < number_of(nth_event(0, bulk, count_events(0, bulk) - 1), "ts");
}

/* On a busy machine the first key may be done before the second call is made, so there are trials.
 */
static void an_urgent_key_overtakes_and_the_trace_shows_it(void)
{
    enum {
        TRIALS = 3
    };
    struct session session = start(16, 0);
    OK(skv_trace_start(session.runtime, in_job_folder("trace"), NULL));
    for (int trial = 0; trial < TRIALS; trial++) {
        skv_entry bulk[MOST_GPUS] = {0};
        skv_entry urgent[MOST_GPUS] = {0};
        create(session, skv_key_int((int64_t)2 * trial), 2048, bulk);
        create(session, skv_key_int((int64_t)2 * trial + 1), 4, urgent);
        OK(skv_barrier(session.store));
        OK(skv_push_many(session.store, bulk, (size_t)session.gpus, 0));
        OK(all_reduce(session, urgent, 1));
        IS_MULTIPLE(urgent[0].tensor, total_of(session));
        OK(skv_barrier(session.store));
    }
    OK(skv_trace_stop(session.runtime));
    end(session);
    if (job_rank() != 0)
        return;
    load_trace("trace");
    CHECK(has_overtaken(0) || has_overtaken(1) || has_overtaken(2));
    yajl_val cause = event_after(nth_event(0, "update 0", count_events(0, "update 0") - 1));
    CHECK(strcmp(text_of(cause, "kind"), "reduce") == 0);
    CHECK(field_of(cause, "after") != NULL);
}

/* The failure lasts, and all still ends. */
static void check_aftermath(struct session session, const skv_entry *values, skv_status status)
{
    OK(skv_pull(session.store, key, new_floats(session, 0, skv_tensor_elements(values->tensor), 0),
                0));
    FAILS(status, skv_store_wait(session.store));
    (void)skv_store_destroy(session.store);
    ON_DOUBLE(EQUAL(counted(DOUBLE_NCCL_ABORTS), counted(DOUBLE_NCCL_INITS)));
    ON_DOUBLE(EQUAL(counted(DOUBLE_NCCL_DESTROYS), 0));
    ON_DOUBLE(EQUAL(counted(DOUBLE_CONTEXTS), session.gpus));
    (void)skv_runtime_destroy(session.runtime);
}

static void check_failure_of(enum double_failure failure)
{
    need_the_double();
    struct session session = start(SLICE_BYTES, 0);
    skv_entry values[MOST_GPUS] = {0};
    create(session, key, (int64_t)5 * SLICE, values);
    OK(skv_barrier(session.store));
    meet_other_ranks();
    if (job_rank() == job_size() - 1)
        double_control()->fail(failure, 1);
    OK(all_reduce(session, values, 0));
    FAILS(SKV_ERR_COMMUNICATION, skv_wait_read(values[0].tensor));
    ERROR_MENTIONS("NCCL failed");
    ERROR_MENTIONS("key \"weight\"");
    check_aftermath(session, values, SKV_ERR_COMMUNICATION);
}

static void an_asynchronous_error_reaches_the_next_wait(void)
{
    check_failure_of(DOUBLE_FAIL_COLLECTIVE);
}

static void a_refused_call_reaches_the_next_wait(void)
{
    check_failure_of(DOUBLE_FAIL_NCCL_CALL);
}

static skv_status stop_rank_2(const skv_update *update, void *user)
{
    if (job_rank() == 2 && !atomic_exchange((atomic_bool *)user, true))
        raise(SIGSTOP);
    return add_gradient(update, NULL);
}

/* It stops in the middle of a round, and the others go on into collectives that need it. */
static void a_stopped_rank_is_named_with_the_key(void)
{
    static atomic_bool has_stopped;
    struct session session = start(SLICE_BYTES, SHORT_TIMEOUT);
    char process[NOTE_BYTES];
    snprintf(process, sizeof process, "%d", (int)getpid());
    post_note("process", process);
    skv_entry values[MOST_GPUS] = {0};
    OK(skv_store_set_updater(session.store, stop_rank_2, &has_stopped));
    create(session, key, (int64_t)6 * SLICE, values);
    OK(skv_barrier(session.store));
    meet_other_ranks();
    OK(all_reduce(session, values, 0));
    if (job_rank() == 2) {
        (void)skv_runtime_destroy(session.runtime);
        return;
    }
    FAILS(SKV_ERR_TIMEOUT, skv_wait_read(values[0].tensor));
    ERROR_MENTIONS("rank 2");
    ERROR_MENTIONS("key \"weight\"");
    check_aftermath(session, values, SKV_ERR_TIMEOUT);
    post_note("ended", NULL);
    if (job_rank() == 0) {
        await_note("ended", 1, NULL);
        await_note("process", 2, process);
        CHECK(kill((pid_t)strtol(process, NULL, 10), SIGCONT) == 0);
    }
}

/* No other GPU joins it, so it lasts until it is cancelled. */
static void *run_lone_collective(void *clique)
{
    skv__work_begin(NULL);
    void *data = skv__work_scratch(skv__clique_device(clique, 0), 1);
    skv__clique_add(clique, (struct skv__collective){SKV__BROADCAST, 0, data, data, 1, .root = 1});
    skv__clique_run(clique);
    return skv__work_end();
}

static void *allocate_a_slice(void *device)
{
    return skv__device_alloc(device, SLICE_BYTES);
}

static void await_count(enum double_counter counter, uint64_t count)
{
    while (counted(counter) < count)
        usleep(1000);
}

static void use_memory_beside_a_collective(struct skv__clique *clique, struct skv__error *failure)
{
    struct skv__device *device = skv__clique_device(clique, 0);
    void *too_large_to_keep = skv__device_alloc(device, device->memory_bytes / 7);
    CHECK(too_large_to_keep != NULL);
    pthread_t runner;
    pthread_t allocator;
    CHECK(pthread_create(&runner, NULL, run_lone_collective, clique) == 0);
    await_count(DOUBLE_NCCL_BROADCASTS, 1);
    uint64_t frees = counted(DOUBLE_FREES);
    uint64_t allocations = counted(DOUBLE_ALLOCATIONS);
    skv__device_free(too_large_to_keep);
    CHECK(pthread_create(&allocator, NULL, allocate_a_slice, device) == 0);
    if (job_size() > 1)
        await_count(DOUBLE_ALLOCATIONS, allocations + 1);
    else
        usleep(50000);
    EQUAL(counted(DOUBLE_ALLOCATIONS), allocations + (job_size() > 1));
    EQUAL(counted(DOUBLE_FREES), frees);

    skv__clique_cancel(clique, failure);
    void *result;
    CHECK(pthread_join(runner, &result) == 0 && result == failure);
    skv__error_release(result);
    EQUAL(counted(DOUBLE_FREES), frees + 1);
    CHECK(pthread_join(allocator, &result) == 0 && result != NULL);
    skv__device_free(result);
}

/* On real GPUs either could deadlock with it, but an allocation only within one process. */
static void frees_and_allocations_keep_clear_of_a_collective(void)
{
    need_the_double();
    CHECK(setenv("STARKV_DOUBLE_MEMORY", "64", 1) == 0);
    skv_runtime *runtime = start_on("auto", 0);
    struct skv__clique *clique;
    OK(skv__clique_open("the test", runtime, runtime->transport, &clique));
    struct skv__error *failure = skv__error_new(SKV_ERR_STATE, "cancelled");
    if (job_rank() == 0)
        use_memory_beside_a_collective(clique, failure);
    meet_other_ranks();
    skv__clique_cancel(clique, failure);
    skv__clique_close(clique);
    skv__error_release(failure);
    OK(skv_runtime_destroy(runtime));
}

/* ---- Creating a store ---- */

static void check_refusal(skv_runtime *runtime, skv_status status, const char *reason)
{
    skv_store *store;
    FAILS(status, skv_store_create(runtime, store_type(), NULL, &store));
    ERROR_MENTIONS(reason);
    OK(skv_barrier(open_store(runtime, "dist_sync", 0)));
    OK(skv_runtime_destroy(runtime));
}

static void without_nccl_or_a_gpu_the_error_says_why(void)
{
    skv_runtime *runtime = start_on(job_rank() == job_size() - 1 ? "none" : "auto", 0);
#ifdef HAVE_NCCL
    check_refusal(runtime, SKV_ERR_UNSUPPORTED, "has no CUDA device");
#else
    check_refusal(runtime, SKV_ERR_UNSUPPORTED, WHY_NO_NCCL);
#endif
}

static void ranks_that_share_a_gpu_are_named(void)
{
    need_the_double();
    check_refusal(start_on("cuda:1", 0), SKV_ERR_UNSUPPORTED, "rank 0 and rank 1 share the GPU");
}

static void a_failure_to_connect_is_the_same_on_all_ranks(void)
{
    need_the_double();
    skv_runtime *runtime = start_on("auto", 0);
    if (job_rank() == job_size() - 1)
        double_control()->fail(DOUBLE_FAIL_NCCL_INIT, 1);
    check_refusal(runtime, SKV_ERR_COMMUNICATION, "NCCL failed");
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(nccl_carries_sums_and_outputs_between_gpus, ALONE),
        TEST(values_and_outputs_may_lie_anywhere_in_any_type, ALONE | RANKS(2)),
        TEST(a_large_key_is_scattered_and_gathered, RANKS(2) | RANKS(3)),
        TEST(ranks_may_take_keys_in_different_orders, RANKS(3)),
        TEST(absent_ranks_take_part_with_zeros, RANKS(3)),
        TEST(a_broadcast_keeps_every_bit, RANKS(2)),
        TEST(an_urgent_key_overtakes_and_the_trace_shows_it, ALONE | RANKS(2)),
        TEST(an_asynchronous_error_reaches_the_next_wait, ALONE | RANKS(2) | ABANDONS_MPI),
        TEST(a_refused_call_reaches_the_next_wait, ALONE),
        TEST(a_stopped_rank_is_named_with_the_key, RANKS(3) | ABANDONS_MPI),
        TEST(frees_and_allocations_keep_clear_of_a_collective, ALONE | RANKS(2)),
        TEST(without_nccl_or_a_gpu_the_error_says_why, ALONE | RANKS(2)),
        TEST(ranks_that_share_a_gpu_are_named, RANKS(2)),
        TEST(a_failure_to_connect_is_the_same_on_all_ranks, ALONE | RANKS(2)),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
