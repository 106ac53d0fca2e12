/* The library leaves the process as it found it, and stays within the CPUs that it was given. */
#include "fixtures.h"

#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static void train_a_little(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_sync", 0);
    skv_tensor *tensor = new_filled(runtime, 200000, 1);
    OK(skv_init(store, skv_key_int(0), tensor, NULL));
    OK(skv_pushpull(store, skv_key_int(0), tensor, NULL, 0));
    HOLDS_ONLY(tensor, job_size());
    OK(skv_barrier(store));
}

static void run_a_runtime(void)
{
    skv_runtime *runtime = start_runtime(0);
    train_a_little(runtime);
    OK(skv_runtime_destroy(runtime));
}

/* Lists the numbers in a folder of /proc, such as the process's threads. */
static size_t list_numbers(const char *path, long *numbers, size_t capacity)
{
    DIR *folder = opendir(path);
    CHECK(folder);
    size_t count = 0;
    for (struct dirent *entry = readdir(folder); entry && count < capacity; entry = readdir(folder))
        if (entry->d_name[0] != '.')
            numbers[count++] = strtol(entry->d_name, NULL, 10);
    closedir(folder);
    return count;
}

static size_t count_entries(const char *path)
{
    long numbers[1024];
    return list_numbers(path, numbers, COUNT(numbers));
}

static void runtimes_follow_one_another(void)
{
    run_a_runtime();
    size_t threads = count_entries("/proc/self/task");
    size_t files = count_entries("/proc/self/fd");
    for (int i = 0; i < 4; i++)
        run_a_runtime();
    CHECK(count_entries("/proc/self/fd") <= files);
    while (count_entries("/proc/self/task") > threads) /* a joined thread lingers briefly */
        sleep_seconds(0.001);
}

static void check_handlers_are(const struct sigaction *expected)
{
    for (int number = 1; number < SIGRTMIN; number++) {
        struct sigaction action = {0};
        set_context("signal %d", number);
        CHECK(sigaction(number, NULL, &action) != 0 ||
              action.sa_handler == expected[number].sa_handler);
    }
}

static void no_signal_handler_is_installed(void)
{
    struct sigaction before[NSIG] = {0};
    for (int number = 1; number < SIGRTMIN; number++)
        sigaction(number, NULL, &before[number]);
    skv_runtime *runtime = start_runtime(0);
    train_a_little(runtime);
    check_handlers_are(before);
    OK(skv_runtime_destroy(runtime));
    check_handlers_are(before);
}

static void use_home(const char *path)
{
    unsetenv("STARPU_HOME");
    unsetenv("XDG_CACHE_HOME");
    if (path)
        setenv("HOME", path, 1);
    else
        unsetenv("HOME");
}

/* StarPU has the most to say where it finds no earlier calibration. */
static void a_first_run_prints_nothing(void)
{
    use_home(job_folder());
    run_a_runtime();
}

static void home_may_be_unwritable(void)
{
    use_home("/dev/null/home"); /* not even root can create this */
    run_a_runtime();
    CHECK(!getenv("STARPU_HOME"));
}

static void home_may_be_unset(void)
{
    use_home(NULL);
    run_a_runtime();
}

static cpu_set_t cpus_of(pid_t thread)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    sched_getaffinity(thread, sizeof cpus, &cpus);
    return cpus;
}

static void all_threads_stay_in_the_cpu_set(void)
{
    cpu_set_t allowed = cpus_of(0);
    int last_cpu = CPU_SETSIZE - 1;
    while (!CPU_ISSET(last_cpu, &allowed))
        last_cpu--;
    CPU_ZERO(&allowed);
    CPU_SET(last_cpu, &allowed);
    CHECK(sched_setaffinity(0, sizeof allowed, &allowed) == 0);

    for (int variant = 0; variant < 4; variant++) {
        skv_runtime_options options = {
            .size = sizeof options, .workers = variant / 2 * 2, .no_binding = variant % 2};
        set_context("workers %d, no_binding %d", options.workers, options.no_binding);
        skv_runtime *runtime = NULL;
        OK(skv_runtime_create(&options, &runtime));
        train_a_little(runtime);
        skv_runtime_info info = describe_runtime(runtime);
        char *end = NULL;
        EQUAL(info.workers, options.workers ? options.workers : 1);
        CHECK(strtol(info.cpus, &end, 10) == last_cpu && *end == '\0');

        long threads[64];
        size_t count = list_numbers("/proc/self/task", threads, COUNT(threads));
        for (size_t i = 0; i < count; i++) {
            cpu_set_t cpus = cpus_of((pid_t)threads[i]);
            CPU_CLR(last_cpu, &cpus);
            EQUAL(CPU_COUNT(&cpus), 0);
        }
        OK(skv_runtime_destroy(runtime));
    }
}

static void the_calling_thread_keeps_its_cpus(void)
{
    cpu_set_t before = cpus_of(0);
    skv_runtime *runtime = start_runtime(0);
    cpu_set_t during = cpus_of(0);
    OK(skv_runtime_destroy(runtime));
    cpu_set_t after = cpus_of(0);
    CHECK(CPU_EQUAL(&before, &during) && CPU_EQUAL(&before, &after));
}

static void ranks_on_one_host_get_different_cpus(void)
{
    cpu_set_t allowed = cpus_of(0);
    if (CPU_COUNT(&allowed) < 2)
        skip_test("needs two CPUs");
    skv_runtime *runtime = start_runtime(0);
    const char *cpus = describe_runtime(runtime).cpus;
    char others[NOTE_BYTES];
    post_note("cpus", cpus);
    await_note("cpus", 1 - job_rank(), others);
    set_context("CPUs %s and %s", cpus, others);
    CHECK(strcmp(cpus, others) != 0);
    OK(skv_runtime_destroy(runtime));
}

static void an_idle_runtime_sleeps(skv_runtime *runtime)
{
    train_a_little(runtime);
    sleep_seconds(0.1);
    double share = cpu_share_while_sleeping();
    set_context("%.1f%% of a core", 100 * share);
    CHECK(share < 0.1);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(runtimes_follow_one_another, ALONE | RANKS(2)),
        TEST(no_signal_handler_is_installed, ALONE),
        TEST(a_first_run_prints_nothing, ALONE | SILENT),
        TEST(home_may_be_unwritable, ALONE | SILENT),
        TEST(home_may_be_unset, ALONE | SILENT),
        TEST(all_threads_stay_in_the_cpu_set, ALONE | RANKS(2) | UNBOUND),
        TEST(the_calling_thread_keeps_its_cpus, ALONE | RANKS(2) | UNBOUND),
        TEST(ranks_on_one_host_get_different_cpus, RANKS(2) | UNBOUND),
        RUNTIME_TEST(an_idle_runtime_sleeps, ALONE | RANKS(2)),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
