/* One rank of a test's job. */
#include "harness.h"

#include "fixtures.h"

#include <CUnit/CUnit.h>

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static struct {
    const struct test *test;
    const char *folder;
    int rank;
    int size;
    bool launched;
    pthread_t main_thread;
    char context[256];
} job;

void fail_at(struct place place, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: rank %d of %d: %s\n    case: %s\n    skv_last_error(): %s\n",
            place.file, place.line, job.rank, job.size, message, job.context, skv_last_error());
    /* A fatal CUnit assertion jumps out of the test, which only the test's own thread may do. */
    if (pthread_equal(pthread_self(), job.main_thread))
        CU_assertImplementation(CU_FALSE, (unsigned)place.line, message, place.file, "", CU_TRUE);
    _exit(EXIT_FAILURE);
}

void check_equal(struct place place, const char *text, int64_t actual, int64_t expected)
{
    if (actual != expected)
        fail_at(place, "%s is %" PRId64 ", not %" PRId64, text, actual, expected);
}

void check_status(struct place place, const char *text, skv_status actual, skv_status expected)
{
    if (actual != expected)
        fail_at(place, "%s gave %s, not %s", text, skv_status_name(actual),
                skv_status_name(expected));
    if (actual != SKV_OK && skv_last_error()[0] == '\0')
        fail_at(place, "%s left no message", text);
}

void check_error_mentions(struct place place, const char *text)
{
    if (!strstr(skv_last_error(), text))
        fail_at(place, "the message does not mention '%s'", text);
}

void set_context(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(job.context, sizeof job.context, format, arguments);
    va_end(arguments);
}

int job_rank(void)
{
    return job.rank;
}

int job_size(void)
{
    return job.size;
}

int job_launched_ranks(void)
{
    return job.launched ? job.size : 0;
}

const char *job_folder(void)
{
    return job.folder;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void sleep_seconds(double seconds)
{
    struct timespec span = {.tv_sec = (time_t)seconds};
    span.tv_nsec = (long)((seconds - (double)span.tv_sec) * 1e9);
    nanosleep(&span, NULL);
}

long number_from_environment(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text && *text ? strtol(text, NULL, 10) : fallback;
}

/* A note is the target of a symbolic link, which appears whole or not at all. */
static void note_path(char path[PATH_MAX], const char *folder, const char *topic, int rank)
{
    snprintf(path, PATH_MAX, "%s/%s.%d", folder, topic, rank);
}

void post_note(const char *topic, const char *text)
{
    char path[PATH_MAX];
    note_path(path, job.folder, topic, job.rank);
    CHECK(symlink(text ? text : "-", path) == 0);
}

bool read_note(const char *folder, const char *topic, int rank, char text[NOTE_BYTES])
{
    char path[PATH_MAX];
    note_path(path, folder, topic, rank);
    ssize_t length = readlink(path, text, NOTE_BYTES - 1);
    text[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}

void await_note(const char *topic, int rank, char text[NOTE_BYTES])
{
    char ignored[NOTE_BYTES];
    while (!read_note(job.folder, topic, rank, text ? text : ignored))
        sleep_seconds(0.001);
}

static void post_and_await_all(const char *topic, const char *text)
{
    post_note(topic, text);
    for (int rank = 0; rank < job.size; rank++)
        await_note(topic, rank, NULL);
}

void meet_other_ranks(void)
{
    static int meetings;
    char topic[32];
    snprintf(topic, sizeof topic, "meeting-%d", meetings++);
    post_and_await_all(topic, NULL);
}

void skip_test(const char *reason)
{
    char verdict[NOTE_BYTES];
    snprintf(verdict, sizeof verdict, "SKIP %s", reason);
    post_and_await_all("verdict", verdict);
    exit(EXIT_SUCCESS);
}

static void run_on_store(const struct test *test, skv_runtime *runtime, const char *type,
                         int64_t slice_bytes)
{
    set_context("%s, slice_bytes %" PRId64, type_in_family(type), slice_bytes);
    skv_store *store = open_store(runtime, type, slice_bytes);
    test->on_store(runtime, store);
    OK(skv_store_destroy(store));
    OK(skv_wait_all(runtime));
}

static void run_on_runtime(const struct test *test, const char *const *types, size_t type_count)
{
    skv_runtime *runtime = start_runtime(2);
    if (test->on_runtime)
        test->on_runtime(runtime);
    for (size_t i = 0; test->on_store && i < type_count; i++) {
        if (job.launched && strncmp(types[i], "dist", 4) != 0)
            continue;
        run_on_store(test, runtime, types[i], 0);
        run_on_store(test, runtime, types[i], 8);
    }
    OK(skv_runtime_destroy(runtime));
}

static void run_test(const struct test *test, const char *const *types, size_t type_count)
{
    if (test->plain)
        test->plain();
    else
        run_on_runtime(test, types, type_count);
    free_host_copies();
}

void run_inner_test(const struct test *test, const char *const *types, size_t type_count)
{
    static int inner_tests;
    const char *outer_folder = job.folder;
    char folder[PATH_MAX / 2];
    snprintf(folder, sizeof folder, "%s/%d", outer_folder, inner_tests++);
    CHECK(mkdir(folder, 0700) == 0 || errno == EEXIST);
    job.folder = folder;
    set_context("%s", test->name);
    run_test(test, types, type_count);
    job.folder = outer_folder;
}

static void run_test_body(void)
{
    run_test(job.test, store_types, COUNT(store_types));
}

int run_rank(const struct test *test, int ranks, const char *folder)
{
    /* Ends this rank, even if it is stopped, when its launcher has been killed. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    job.test = test;
    job.folder = folder;
    job.launched = ranks > 0;
    job.size = job.launched ? ranks : 1;
    job.main_thread = pthread_self();
    if (job.launched)
        job.rank = (int)number_from_environment("OMPI_COMM_WORLD_RANK",
                                                number_from_environment("PMI_RANK", 0));

    if (CU_initialize_registry() != CUE_SUCCESS ||
        !CU_add_test(CU_add_suite("starkv", NULL, NULL), test->name, run_test_body) ||
        CU_run_all_tests() != CUE_SUCCESS || CU_get_number_of_failures() > 0)
        _exit(EXIT_FAILURE); /* exit handlers might wait for the other ranks */
    CU_cleanup_registry();

    /* The first rank to exit without MPI_Finalize makes the launcher kill the others. */
    post_and_await_all("verdict", "PASS");
    return EXIT_SUCCESS;
}
