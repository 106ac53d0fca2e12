/* Runs every SUITE() on the devices that STARKV_DEVICES names, with tensors spread over them and
 * the host, once for each family of stores. Starting processes and devices takes longer than most
 * tests, so all tests for one number of ranks share one job.
 *
 *     tests/device/suite [RANKS...] [NAME...]        0 for RANKS is one process and no launcher */
#include "config.h"

#include "tests/device/usage.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

/* Takes the names to the ranks, each between spaces. */
#define NAMES_VARIABLE "STARKV_TEST_NAMES"

static const char *const family_names[STORE_FAMILIES] = {"host", "device", "nccl"};

static bool is_chosen(const struct test *test)
{
    const char *names = getenv(NAMES_VARIABLE);
    char name[NOTE_BYTES];
    snprintf(name, sizeof name, " %s ", test->name);
    return (test->how & RANKS(job_launched_ranks())) && !(test->how & NOT_ON_DEVICES) &&
           (!names || strstr(names, name));
}

/* Rank 0 says which test runs before it does, in case it crashes or hangs. */
static void run_chosen_tests(enum store_family family, bool as_written)
{
    static const char *const types[] = {"local", "dist_sync"};
    size_t count;
    const struct test *tests = added_tests(&count);
    use_store_family(family);
    for (size_t i = 0; i < count; i++) {
        if (!is_chosen(&tests[i]) || as_written != ((tests[i].how & AS_WRITTEN) != 0))
            continue;
        double start = seconds_now();
        if (job_rank() == 0)
            fprintf(stderr, "    %-7s%s", as_written ? "" : family_names[family], tests[i].name);
        seed_places(i * STORE_FAMILIES + family);
        run_inner_test(&tests[i], types, COUNT(types));
        if (job_rank() == 0)
            fprintf(stderr, ": %.2f s\n", seconds_now() - start);
    }
}

/* NCCL wants a GPU for each rank. On the double, having those is enough. */
static bool has_nccl(skv_runtime *runtime)
{
#ifdef HAVE_NCCL
    if (describe_device(runtime, 0).kind != SKV_DEVICE_CUDA)
        return false;
    skv_store *store = NULL;
    skv_status status = skv_store_create(runtime, "dist_nccl", NULL, &store);
    if (number_from_environment("STARKV_DOUBLE_DEVICES", 0) >= job_size())
        OK(status);
    if (status != SKV_OK && job_rank() == 0)
        fprintf(stderr, "    NCCL's stores are left out: %s\n", skv_last_error());
    OK(skv_store_destroy(store));
    return status == SKV_OK;
#else
    (void)runtime;
    return false;
#endif
}

static void check_every_device_worked(const struct usage *used, int device_count)
{
    for (int i = 0; i < device_count; i++) {
        const struct device_usage *device = &used->devices[i];
        if (!device->tasks || !device->kernels || !device->bytes[FROM_HOST] ||
            !device->bytes[TO_HOST])
            FAIL("device %d ran %.0f tasks and %.0f kernels, got %.0f bytes and gave %.0f", i,
                 device->tasks, device->kernels, device->bytes[FROM_HOST], device->bytes[TO_HOST]);
    }
    CHECK(device_count == 1 || used->all.bytes[FROM_PEERS] > 0);
    if (job_rank() == 0)
        fprintf(stderr, "    %d devices ran %.0f tasks and %.0f kernels, and %.0f bytes moved\n",
                device_count, used->all.tasks, used->all.kernels, bytes_moved(used));
}

static void the_suite_passes_on_devices(void)
{
    /* The tests' own runtimes join this one's StarPU and devices. */
    skv_runtime *runtime = start_runtime(2);
    CHECK(skv_device_count(runtime) > 0);
    uint64_t stalls = count_device_wide_stalls();
    for (enum store_family family = 0; family < STORE_FAMILIES; family++) {
        if (family == NCCL_STORES && !has_nccl(runtime))
            continue;
        struct usage before = usage_so_far(runtime);
        run_chosen_tests(family, false);
        struct usage used = usage_since(runtime, &before);
        set_context("after the tests of the %s stores", family_names[family]);
        if (!getenv(NAMES_VARIABLE))
            check_every_device_worked(&used, skv_device_count(runtime));
    }
    run_chosen_tests(HOST_STORES, true);
    set_context("after all tests");
    EQUAL(count_device_wide_stalls(), stalls);
    OK(skv_runtime_destroy(runtime));
    check_devices_are_released();
}

/* Gives the numbers of ranks for which there is a test of that name. */
static unsigned choose_test(const char *name)
{
    size_t count;
    const struct test *tests = added_tests(&count);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(tests[i].name, name) != 0 || (tests[i].how & NOT_ON_DEVICES))
            continue;
        const char *earlier = getenv(NAMES_VARIABLE);
        char *names = NULL;
        CHECK(asprintf(&names, "%s %s ", earlier ? earlier : "", name) > 0);
        setenv(NAMES_VARIABLE, names, 1);
        free(names);
        return tests[i].how;
    }
    fprintf(stderr, "no test named %s runs on devices\n", name);
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    const unsigned any_ranks = RANKS(MAX_RANKS + 1) - 1;
    struct test test = TEST(the_suite_passes_on_devices, UNBOUND | VERBOSE);
    if (argc > 1 && argv[1][0] == '-')
        return run_tests(argc, argv, &test, 1);

    unsigned given = 0;
    unsigned named = 0;
    for (int i = 1; i < argc; i++) {
        if (isdigit((unsigned char)argv[i][0]) && argv[i][0] - '0' <= MAX_RANKS && !argv[i][1])
            given |= RANKS(argv[i][0] - '0');
        else
            named |= choose_test(argv[i]);
    }
    test.how |= any_ranks & (given ? given : any_ranks) & (named ? named : any_ranks);
    setenv("STARKV_TEST_TIME_LIMIT", "600", 0);
    return run_tests(1, argv, &test, 1);
}
