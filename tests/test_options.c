/* Options, their structs from older and newer releases, and the environment. */
#include "fixtures.h"

#include <math.h>
#include <stdlib.h>

enum {
    EXTRA_BYTES = 16,
    UNTOUCHED = 0x7f
};

/* A struct as another release would lay it out. Beyond `size` it holds rubbish, and what it has
 * beyond today's fields is zero. */
struct resized {
    _Alignas(max_align_t) unsigned char bytes[512];
};

static void *resize(struct resized *resized, const void *original, size_t size)
{
    size_t original_size = *(const size_t *)original;
    memset(resized->bytes, UNTOUCHED, sizeof resized->bytes);
    memset(resized->bytes, 0, size);
    memcpy(resized->bytes, original, size < original_size ? size : original_size);
    memcpy(resized->bytes, &size, sizeof size);
    return resized->bytes;
}

static void *grow(struct resized *resized, const void *original)
{
    return resize(resized, original, *(const size_t *)original + EXTRA_BYTES);
}

static void *grow_and_set_unknown_field(struct resized *resized, const void *original)
{
    grow(resized, original);
    resized->bytes[*(const size_t *)original + EXTRA_BYTES - 1] = 1;
    return resized->bytes;
}

static skv_runtime_info describe_new_runtime(const skv_runtime_options *options)
{
    skv_runtime *runtime = NULL;
    OK(skv_runtime_create(options, &runtime));
    skv_runtime_info info = describe_runtime(runtime);
    OK(skv_runtime_destroy(runtime));
    return info;
}

static void runtime_options_may_be_older_or_newer(void)
{
    skv_runtime_options options = {.size = sizeof options, .workers = 1, .timeout_seconds = 7};
    skv_runtime *runtime = NULL;
    struct resized other;
    unsetenv("STARKV_TIMEOUT");
    skv_runtime_info info = describe_new_runtime(
        resize(&other, &options, offsetof(skv_runtime_options, timeout_seconds)));
    CHECK(info.workers == 1 && info.timeout_seconds == 300);
    info = describe_new_runtime(grow(&other, &options));
    CHECK(info.workers == 1 && info.timeout_seconds == 7);
    CHECK(skv_runtime_create(grow_and_set_unknown_field(&other, &options), &runtime) != SKV_OK);
    options.size = 0;
    INVALID(skv_runtime_create(&options, &runtime));
}

static void missing_fields_take_their_defaults(skv_runtime *runtime)
{
    skv_store_options store_options = {.size = sizeof store_options, .slice_bytes = 4};
    skv_key_options key_options = {.size = sizeof key_options, .slice_bytes = 4};
    skv_commit_options commit = {.size = sizeof commit, .skip = 1};
    skv_optimizer sgd = skv_sgd(0.5);
    sgd.gradient_scale = 100;
    skv_key key = skv_key_int(0);
    skv_tensor *value = VECTOR(runtime, 2, 4);
    skv_store *store = NULL;
    struct resized old;
    OK(skv_store_create(runtime, "local", resize(&old, &store_options, sizeof(size_t)), &store));
    OK(skv_init(store, key, value, resize(&old, &key_options, sizeof(size_t))));
    EQUAL(describe_key(store, key).slices, 1);
    OK(skv_store_set_optimizer(store, resize(&old, &sgd, offsetof(skv_optimizer, gradient_scale))));
    OK(skv_step_begin(store));
    OK(skv_pushpull(store, key, value, NULL, 0));
    OK(skv_step_commit(store, resize(&old, &commit, sizeof(size_t))));
    HOLDS(value, 1, 2);

    atomic_int calls = 0;
    skv_task task = {.size = sizeof task, .function = count_call, .argument = &calls};
    OK(skv_submit(runtime, resize(&old, &task, offsetof(skv_task, argument_size))));
    OK(skv_wait_all(runtime));
    EQUAL(atomic_load(&calls), 1);
}

static void unknown_fields_must_be_zero(skv_runtime *runtime)
{
    skv_store_options store_options = {.size = sizeof store_options, .slice_bytes = 4};
    skv_key_options key_options = {.size = sizeof key_options};
    skv_commit_options commit = {.size = sizeof commit};
    skv_optimizer sgd = skv_sgd(0.5);
    skv_key key = skv_key_int(0);
    skv_tensor *value = VECTOR(runtime, 2, 4);
    skv_store *store = NULL;
    struct resized newer;
    CHECK(skv_store_create(runtime, "local", grow_and_set_unknown_field(&newer, &store_options),
                           &store) != SKV_OK);
    OK(skv_store_create(runtime, "local", grow(&newer, &store_options), &store));
    CHECK(skv_init(store, key, value, grow_and_set_unknown_field(&newer, &key_options)) != SKV_OK);
    OK(skv_init(store, key, value, grow(&newer, &key_options)));
    EQUAL(describe_key(store, key).slices, 2);
    CHECK(skv_store_set_optimizer(store, grow_and_set_unknown_field(&newer, &sgd)) != SKV_OK);
    OK(skv_store_set_optimizer(store, grow(&newer, &sgd)));
    OK(skv_step_begin(store));
    OK(skv_pushpull(store, key, value, NULL, 0));
    CHECK(skv_step_commit(store, grow_and_set_unknown_field(&newer, &commit)) != SKV_OK);
    OK(skv_step_commit(store, grow(&newer, &commit)));
    HOLDS(value, 1, 2);

    atomic_int calls = 0;
    skv_task task = {.size = sizeof task, .function = count_call, .argument = &calls};
    CHECK(skv_submit(runtime, grow_and_set_unknown_field(&newer, &task)) != SKV_OK);
    OK(skv_submit(runtime, grow(&newer, &task)));
    OK(skv_wait_all(runtime));
    EQUAL(atomic_load(&calls), 1);
}

static void check_untouched_from(const struct resized *resized, size_t start)
{
    for (size_t i = start; i < sizeof resized->bytes; i++)
        EQUAL(resized->bytes[i], UNTOUCHED);
}

static void descriptions_fill_only_the_size_given(skv_runtime *runtime, skv_store *store)
{
    const size_t runtime_sizes[] = {offsetof(skv_runtime_info, workers),
                                    sizeof(skv_runtime_info) + EXTRA_BYTES};
    const size_t key_sizes[] = {offsetof(skv_key_info, shape), sizeof(skv_key_info) + EXTRA_BYTES};
    OK(skv_init(store, skv_key_int(0), VECTOR(runtime, 1), NULL));
    for (size_t i = 0; i < 2; i++) {
        struct resized other;
        skv_runtime_info runtime_info = {.size = sizeof runtime_info};
        OK(skv_runtime_describe(runtime, resize(&other, &runtime_info, runtime_sizes[i])));
        memcpy(&runtime_info, other.bytes, sizeof runtime_info);
        EQUAL(runtime_info.ranks, 1);
        check_untouched_from(&other, runtime_sizes[i]);

        skv_key_info key_info = {.size = sizeof key_info};
        OK(skv_describe(store, skv_key_int(0), resize(&other, &key_info, key_sizes[i])));
        memcpy(&key_info, other.bytes, sizeof key_info);
        EQUAL(key_info.ndim, 1);
        check_untouched_from(&other, key_sizes[i]);
    }
    INVALID(skv_runtime_describe(runtime, &(skv_runtime_info){0}));
    INVALID(skv_describe(store, skv_key_int(0), &(skv_key_info){0}));
}

static void wrong_runtime_options_are_refused(void)
{
    const size_t size = sizeof(skv_runtime_options);
    const skv_runtime_options wrong[] = {
        {.size = size, .workers = -1},         {.size = size, .schedule = (skv_schedule)4},
        {.size = size, .timeout_seconds = -1}, {.size = size, .timeout_seconds = NAN},
        {.size = size, .mpi = (skv_mpi_use)3}, {.size = size, .starpu_policy = "no-such-policy"},
    };
    for (size_t i = 0; i < COUNT(wrong); i++) {
        skv_runtime *runtime = NULL;
        set_context("options %zu", i);
        INVALID(skv_runtime_create(&wrong[i], &runtime));
        CHECK(!runtime);
    }
    EQUAL(describe_new_runtime(NULL).ranks, 1);
}

static void options_win_over_the_environment(void)
{
    skv_runtime_options options = {.size = sizeof options,
                                   .schedule = SKV_SCHEDULE_FIFO,
                                   .timeout_seconds = 9,
                                   .starpu_policy = "eager"};
    setenv("STARKV_TIMEOUT", "2.5", 1);
    setenv("STARKV_SCHEDULE", "serial", 1);
    setenv("STARPU_SCHED", "prio", 1);
    for (int with_options = 0; with_options <= 1; with_options++) {
        skv_runtime *runtime = NULL;
        OK(skv_runtime_create(with_options ? &options : NULL, &runtime));
        skv_runtime_info info = describe_runtime(runtime);
        EQUAL(info.schedule, with_options ? SKV_SCHEDULE_FIFO : SKV_SCHEDULE_SERIAL);
        CHECK(info.timeout_seconds == (with_options ? 9 : 2.5));
        CHECK(strcmp(info.starpu_policy, with_options ? "eager" : "prio") == 0);
        OK(skv_runtime_destroy(runtime));
    }
}

static void wrong_environment_values_are_named(void)
{
    static const char *const wrong[][2] = {
        {"STARKV_TIMEOUT", "soon"}, {"STARKV_TIMEOUT", "5x"},       {"STARKV_TIMEOUT", "-1"},
        {"STARKV_TIMEOUT", "nan"},  {"STARKV_SCHEDULE", "fastest"}, {"STARKV_SCHEDULE", "fifo2"},
    };
    for (size_t i = 0; i < COUNT(wrong); i++) {
        skv_runtime *runtime = NULL;
        set_context("%s=%s", wrong[i][0], wrong[i][1]);
        setenv(wrong[i][0], wrong[i][1], 1);
        INVALID(skv_runtime_create(NULL, &runtime));
        ERROR_MENTIONS(wrong[i][0]);
        ERROR_MENTIONS(wrong[i][1]);
        unsetenv(wrong[i][0]);
    }
    skv_runtime_info info = describe_new_runtime(NULL);
    CHECK(info.schedule == SKV_SCHEDULE_PRIORITY && info.timeout_seconds == 300);
}

static void the_environment_names_the_kernels_of_a_store(skv_runtime *runtime)
{
    skv_store *store = NULL;
    setenv("STARKV_KERNELS", "abacus", 1);
    INVALID(skv_store_create(runtime, "local", NULL, &store));
    ERROR_MENTIONS("STARKV_KERNELS");
    ERROR_MENTIONS("abacus");
    setenv("STARKV_KERNELS", "reference", 1);
    OK(skv_store_create(runtime, "local", NULL, &store));
    CHECK(strcmp(skv_kernel_set(), "reference") == 0);
}

static void mpi_can_be_left_out_under_a_launcher(void)
{
    skv_runtime_options options = {.size = sizeof options, .mpi = SKV_MPI_NEVER};
    skv_runtime_info info = describe_new_runtime(&options);
    CHECK(info.rank == 0 && info.ranks == 1);
    info = describe_new_runtime(NULL);
    CHECK(info.rank == job_rank() && info.ranks == job_size());
}

static void starpu_variables_neither_abort_nor_block(void)
{
    skv_runtime *runtime = NULL;
    setenv("STARPU_NCPU", "abc", 1);
    INVALID(skv_runtime_create(NULL, &runtime));
    ERROR_MENTIONS("STARPU_NCPU");
    setenv("STARPU_NCPU", "-3", 1);
    INVALID(skv_runtime_create(NULL, &runtime));

    setenv("STARPU_NCPU", "3", 1);
    setenv("STARPU_SCHED", "starkv", 1);
    setenv("STARPU_LIMIT_MAX_SUBMITTED_TASKS", "2", 1);
    setenv("STARPU_LIMIT_MIN_SUBMITTED_TASKS", "1", 1);
    OK(skv_runtime_create(NULL, &runtime));
    EQUAL(describe_runtime(runtime).workers, 3);
    skv_store *store = open_store(runtime, "local", 8);
    skv_tensor *tensor = new_filled(runtime, 100, 1);
    OK(skv_broadcast(store, skv_key_int(0), tensor, NULL, 0, 0));
    HOLDS_ONLY(tensor, 1);
    OK(skv_runtime_destroy(runtime));
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(runtime_options_may_be_older_or_newer, ALONE),
        RUNTIME_TEST(missing_fields_take_their_defaults, ALONE),
        RUNTIME_TEST(unknown_fields_must_be_zero, ALONE),
        STORE_TEST(descriptions_fill_only_the_size_given, ALONE),
        TEST(wrong_runtime_options_are_refused, ALONE | SILENT),
        TEST(options_win_over_the_environment, ALONE),
        TEST(wrong_environment_values_are_named, ALONE | SILENT),
        RUNTIME_TEST(the_environment_names_the_kernels_of_a_store, ALONE),
        TEST(mpi_can_be_left_out_under_a_launcher, RANKS(2)),
        TEST(starpu_variables_neither_abort_nor_block, ALONE | SILENT),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
