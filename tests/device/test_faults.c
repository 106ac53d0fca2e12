/* On the test double: whichever allocation, launch or copy of a training step fails, the caller
 * gets an error, nothing leaks, and the runtime goes on working. */
#include "tests/device/usage.h"
#include "tests/double/control.h"
#include "tests/sparse_fixtures.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    HEIGHT = 40, /* too many ids for the host to sort */
    WIDTH = 3,
    SLICE_BYTES = HEIGHT * WIDTH * 2,
    MOST_CALLS = 1000
};

static const skv_key dense = {"dense", 0};
static const skv_key table = {"table", 0};

struct step {
    skv_store *store;
    skv_tensor *ones[2];
    skv_tensor *rows; /* of ones, in descending order */
    skv_tensor *no_rows;
    skv_tensor *weight;
    skv_tensor *fetched;
    skv_tensor *retained;
};

static skv_tensor *new_ones(skv_runtime *runtime, int place)
{
    skv_tensor *ones = ON(place, new_zeros(runtime, SKV_FLOAT32, SHAPE(HEIGHT, WIDTH)));
    fill_elements(ones, 1);
    return ones;
}

static struct step prepare_step(skv_runtime *runtime)
{
    int last = skv_device_count(runtime) - 1;
    skv_optimizer sgd = skv_sgd(1);
    sgd.momentum = 0.5;
    struct step step = {
        .store = open_store(runtime, job_size() > 1 ? "dist_device_sync" : "device", SLICE_BYTES)};
    OK(skv_store_set_optimizer(step.store, &sgd));
    step.ones[0] = new_ones(runtime, SKV_HOST);
    step.ones[1] = new_ones(runtime, last);
    step.rows = ON(0, new_row_range(runtime, SHAPE(HEIGHT, WIDTH), 0, HEIGHT, 1));
    set_id_series(step.rows, HEIGHT - 1, -1);
    step.no_rows = ON(0, new_sparse(runtime, SKV_FLOAT32, SHAPE(HEIGHT, WIDTH)));
    step.weight = ON(last, new_zeros(runtime, SKV_FLOAT16, SHAPE(HEIGHT, WIDTH)));
    step.fetched = ON(last, new_sparse(runtime, SKV_FLOAT64, SHAPE(HEIGHT, WIDTH)));
    step.retained = ON(SKV_HOST, new_sparse(runtime, SKV_FLOAT32, SHAPE(HEIGHT, WIDTH)));
    return step;
}

/* A key's memory is taken at the call. After a refusal, the same call must work. */
static skv_status create_key(skv_store *store, skv_key key, skv_tensor *value)
{
    skv_status status = skv_init(store, key, value, NULL);
    if (status != SKV_OK) {
        for (int failure = 0; failure < DOUBLE_FAILURES; failure++)
            double_control()->fail((enum double_failure)failure, 0);
        OK(skv_init(store, key, value, NULL));
    }
    return status;
}

/* Apart from that, only the wait may report a device's failure. */
static skv_status run_step(skv_runtime *runtime, const struct step *step)
{
    skv_entry gradients[] = {{dense, step->ones[0]}, {dense, step->ones[1]}};
    skv_status refusal = create_key(step->store, dense, step->ones[1]);
    OK(skv_init(step->store, table, step->no_rows, NULL));
    OK(skv_pushpull_many(step->store, gradients, 2, &(skv_entry){dense, step->weight}, 1, 0));
    OK(skv_push(step->store, table, step->rows, 0));
    OK(skv_row_sparse_pull(step->store, table, step->fetched, step->rows, 0));
    OK(skv_sparse_retain(step->fetched, step->rows, step->retained, 0));
    skv_status status = skv_wait_all(runtime);
    CHECK(refusal == SKV_OK || status == SKV_OK);
    return refusal != SKV_OK ? refusal : status;
}

/* An output is right unless it is marked. */
static void end_step(skv_runtime *runtime, const struct step *step, bool may_be_marked)
{
    if (!may_be_marked || skv_wait_read(step->weight) == SKV_OK)
        HOLDS_ONLY(step->weight, 1 - 2 * job_size());
    if (!may_be_marked || skv_wait_read(step->retained) == SKV_OK)
        LISTS_RANGE(step->retained, 0, HEIGHT, -job_size());
    skv_status status = skv_store_destroy(step->store);
    CHECK(status == SKV_OK || may_be_marked);
    skv_tensor *tensors[] = {step->ones[0], step->ones[1], step->rows,    step->no_rows,
                             step->weight,  step->fetched, step->retained};
    for (size_t i = 0; i < COUNT(tensors); i++)
        OK(skv_tensor_destroy(tensors[i]));
    forget_failures(runtime);
}

/* An allocation that fails makes the library give back the blocks that it keeps for reuse. */
static void empty_the_caches(skv_runtime *runtime)
{
    const int64_t elements = 1 << 16;
    skv_tensor *large = ON(0, new_zeros(runtime, SKV_FLOAT32, SHAPE(elements)));
    void *memory = allocate(4 * (size_t)elements);
    double_control()->fail_from(DOUBLE_FAIL_PINNING, 1);
    FAILS(SKV_ERR_NO_MEMORY, skv_copy(memory, skv_tensor_data(large), 4 * (size_t)elements));
    double_control()->fail(DOUBLE_FAIL_PINNING, 0);
    free(memory);
    OK(skv_tensor_destroy(large));

    double_control()->fail_from(DOUBLE_FAIL_ALLOCATION, 1);
    for (int i = 0; i < skv_device_count(runtime); i++)
        FAILS(SKV_ERR_NO_MEMORY,
              skv_tensor_create_on(runtime, i, SKV_FLOAT32, SHAPE(2 * elements), &large));
    double_control()->fail(DOUBLE_FAIL_ALLOCATION, 0);
}

/* The last rank's nth call fails, and so do all later allocations, since the library would try
 * again. False, on all ranks, if the step has fewer such calls. */
static bool fail_a_step(skv_runtime *runtime, enum double_failure failure, unsigned nth)
{
    const struct double_control *control = double_control();
    bool is_memory = failure == DOUBLE_FAIL_ALLOCATION || failure == DOUBLE_FAIL_PINNING;
    bool is_victim = job_rank() == job_size() - 1;
    struct step step = prepare_step(runtime);
    if (is_memory)
        empty_the_caches(runtime);
    (is_memory ? control->fail_from : control->fail)(failure, is_victim ? nth : 0);
    skv_status status = run_step(runtime, &step);
    meet_other_ranks(); /* until then this rank works for the others */
    bool has_failed = control->fail(failure, 0) == 0;

    char topic[32];
    char note[NOTE_BYTES];
    snprintf(topic, sizeof topic, "failure-%d-%u", (int)failure, nth);
    if (is_victim)
        post_note(topic, has_failed ? "yes" : "no");
    await_note(topic, job_size() - 1, note);
    has_failed = strcmp(note, "yes") == 0;
    if (status != SKV_OK)
        FAILS(is_memory ? SKV_ERR_NO_MEMORY : SKV_ERR_SYSTEM, status);
    /* A failure in serving another rank's pull is reported on that rank alone. */
    if (job_size() == 1 || !has_failed)
        EQUAL(status != SKV_OK, has_failed);
    end_step(runtime, &step, has_failed);
    return has_failed;
}

static void every_failure_is_reported(void)
{
    static const char *const names[] = {[DOUBLE_FAIL_ALLOCATION] = "allocation",
                                        [DOUBLE_FAIL_PINNING] = "pinned allocation",
                                        [DOUBLE_FAIL_LAUNCH] = "launch",
                                        [DOUBLE_FAIL_COPY] = "copy"};
    if (!double_control())
        skip_test("needs the test double");
    skv_runtime *runtime = start_runtime(2);
    uint64_t stalls = count_device_wide_stalls();
    for (size_t failure = 0; failure < COUNT(names); failure++) {
        unsigned nth = 0;
        do {
            set_context("%s %u", names[failure], ++nth);
            CHECK(nth < MOST_CALLS);
        } while (fail_a_step(runtime, (enum double_failure)failure, nth));
        CHECK(nth > 1);
        if (job_rank() == 0)
            printf("    failed at each %s up to number %u\n", names[failure], nth - 1);
    }
    EQUAL(count_device_wide_stalls(), stalls);
    OK(skv_runtime_destroy(runtime));
    check_devices_are_released();
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(every_failure_is_reported, ALONE | RANKS(2) | UNBOUND | VERBOSE)};
    return run_tests(argc, argv, tests, COUNT(tests));
}
