/* What a trace says about a known program, and how recording starts, stops and fails. */
#include "tests/fixtures.h"
#include "tests/trace/recorded.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define IS_TEXT(event, field, text) CHECK(strcmp(text_of(event, field), text) == 0)

static void start(skv_runtime *runtime)
{
    OK(skv_trace_start(runtime, in_job_folder("trace"), NULL));
}

static void stop_and_load(skv_runtime *runtime)
{
    OK(skv_wait_all(runtime));
    OK(skv_trace_stop(runtime));
    load_trace("trace");
}

static skv_status doze(void *const *data, void *argument)
{
    (void)data, (void)argument;
    sleep_seconds(0.01);
    return SKV_OK;
}

static void submit(skv_runtime *runtime, const char *name, skv_tensor *tensor, skv_access access)
{
    OK(skv_submit(runtime, &(skv_task){sizeof(skv_task), name, doze, .use_count = 1,
                                       .uses = &(skv_use){tensor, access}, .priority = 7}));
}

static void span(skv_runtime *runtime, const char *name)
{
    skv_span_end(skv_span_begin(runtime, name));
}

static void tasks_say_what_they_waited_for(skv_runtime *runtime)
{
    skv_tensor *tensor = VECTOR(runtime, 1);
    struct gate gate;
    close_gate(&gate, runtime, tensor, SKV_WRITE);
    start(runtime);
    submit(runtime, "write", tensor, SKV_WRITE);
    submit(runtime, "read", tensor, SKV_READ);
    submit(runtime, "overwrite", tensor, SKV_WRITE);
    open_gate(&gate);
    OK(skv_wait_read(tensor));
    OK(skv_wait_write(tensor));
    stop_and_load(runtime);

    yajl_val write = only_event(0, "write");
    yajl_val read = only_event(0, "read");
    yajl_val overwrite = only_event(0, "overwrite");
    CHECK(event_after(read) == write && event_after(overwrite) == read);
    CHECK(needs(read, write) && needs(overwrite, read) && !needs(read, overwrite));
    CHECK(number_of(read, "dur") >= 1e4);
    CHECK(number_of(read, "submitted") < number_of(write, "ts"));
    CHECK(number_of(read, "ready") >= number_of(write, "ts") + 1e4);
    CHECK(number_of(read, "ts") >= end_of(write));
    EQUAL(number_of(read, "priority"), 7);

    yajl_val unblocked = only_event(0, "skv_wait_write");
    CHECK(needs(unblocked, overwrite) && !field_of(unblocked, "after"));
}

static void a_stall_leads_back_to_the_slower_rank(skv_runtime *runtime)
{
    const skv_key key = skv_key_int(-5);
    skv_store *store = open_store(runtime, "dist_sync", 0);
    skv_tensor *tensor = new_filled(runtime, 10000, 1);
    OK(skv_init(store, key, tensor, NULL));
    OK(skv_barrier(store));
    start(runtime);
    if (job_rank() == 1) {
        await_note("waiting", 0, NULL);
        for (int i = 0; i < 30; i++)
            submit(runtime, i < 29 ? "early" : "late gradient", tensor, SKV_READ_WRITE);
    }
    OK(skv_pushpull(store, key, tensor, NULL, 3));
    post_note("waiting", NULL);
    OK(skv_wait_read(tensor));
    stop_and_load(runtime);

    yajl_val event = only_event(0, "skv_wait_read");
    CHECK(needs(event, only_event(0, "skv_pushpull -5")));
    int messages = 0;
    while (strcmp(text_of(event, "cat"), "task") != 0) {
        event = event_after(event);
        if (strcmp(text_of(event, "cat"), "send") == 0) {
            messages++;
            EQUAL(number_of(event, "key"), -5);
            EQUAL(number_of(event, "slice"), 0);
            EQUAL(number_of(event, "priority"), 3);
            EQUAL(number_of(event, "bytes"), 40000);
            IS_TEXT(event, "store", "dist_sync#1");
        }
    }
    CHECK(event == only_event(1, "late gradient"));
    EQUAL(messages, 1); /* the push to rank 0, or the reply from rank 1 */
}

static void the_schedule_is_that_of_most_operations(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    skv_tensor *tensor = VECTOR(runtime, 1);
    start(runtime);
    OK(skv_init(store, skv_key_int(0), tensor, NULL));
    OK(skv_runtime_set_schedule(runtime, SKV_SCHEDULE_FIFO));
    for (int i = 0; i < 2; i++)
        OK(skv_pushpull(store, skv_key_int(0), tensor, NULL, 0));
    OK(skv_runtime_set_schedule(runtime, SKV_SCHEDULE_SERIAL));
    stop_and_load(runtime);
    IS_TEXT(only_event(0, "starkv_rank"), "schedule", "fifo");

    start(runtime);
    stop_and_load(runtime);
    IS_TEXT(only_event(0, "starkv_rank"), "schedule", "serial");
}

static void operations_on_state_have_their_calls_names(skv_runtime *runtime)
{
    const skv_optimizer adagrad = skv_adagrad(1);
    skv_store *store = open_store(runtime, "local", 0);
    skv_tensor *tensor = VECTOR(runtime, 1);
    OK(skv_store_set_optimizer(store, &adagrad));
    OK(skv_init(store, skv_key_str("w"), tensor, NULL));
    start(runtime);
    OK(skv_overwrite_state(store, skv_key_str("w"), "sum", tensor, 0));
    OK(skv_pull_state(store, skv_key_str("w"), "sum", tensor, 0));
    stop_and_load(runtime);
    IS_TEXT(only_event(0, "skv_overwrite_state w"), "kind", "set");
    IS_TEXT(only_event(0, "skv_pull_state w"), "kind", "pull");
}

static void a_wait_for_all_work_says_so_even_if_there_is_none(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    start(runtime);
    OK(skv_store_wait(store));
    stop_and_load(runtime);
    IS_TEXT(only_event(0, "skv_wait_all"), "kind", "all");
    IS_TEXT(only_event(0, "skv_store_wait"), "kind", "store");
    IS_TEXT(only_event(0, "skv_store_wait"), "store", "local#1");
}

static void an_arrival_follows_the_last_of_its_own_operations(skv_runtime *runtime)
{
    static const char *const messages[] = {"barrier", "leave", "close"};
    static const char *const calls[] = {"skv_barrier", "skv_leave", "skv_store_destroy"};
    skv_status (*const functions[])(skv_store *) = {skv_barrier, skv_leave, skv_store_destroy};
    skv_store *store = open_store(runtime, "dist_sync", 0);
    skv_tensor *tensor = VECTOR(runtime, 1);
    OK(skv_init(store, skv_key_int(0), tensor, NULL));
    OK(skv_store_wait(store));
    /* Nothing then starts before the call blocks. */
    OK(skv_runtime_set_schedule(runtime, SKV_SCHEDULE_SERIAL));
    start(runtime);
    for (size_t i = 0; i < COUNT(functions); i++) {
        OK(skv_pushpull(store, skv_key_int(0), tensor, NULL, 0));
        OK(functions[i](store));
    }
    stop_and_load(runtime);
    for (int rank = 0; rank < job_size(); rank++)
        for (size_t i = 0; i < COUNT(messages); i++)
            EQUAL(number_of(only_event(rank, messages[i]), "after"),
                  number_of(nth_event(rank, calls[i], 0), "after"));
}

static void the_oldest_events_are_dropped_and_counted(skv_runtime *runtime)
{
    enum {
        SPANS = 300000
    };
    skv_trace_options options = {sizeof options, .memory_bytes = 1 << 16};
    long before = peak_resident_kib();
    OK(skv_trace_start(runtime, in_job_folder("trace"), &options));
    span(runtime, "first");
    for (int i = 0; i < SPANS; i++)
        span(runtime, "filler");
    span(runtime, "last");
    stop_and_load(runtime);
#ifndef UNDER_ASAN
    CHECK(peak_resident_kib() - before < 16 << 10);
#endif
    (void)before;

    yajl_val rank = only_event(0, "starkv_rank");
    EQUAL(count_events(0, "first"), 0);
    /* The start's own wait is dropped too. */
    EQUAL(number_of(rank, "dropped") + (double)count_events(0, "filler"), SPANS + 2);
    CHECK(number_of(rank, "complete_from") > 0);
    CHECK(number_of(rank, "complete_from") <= number_of(only_event(0, "last"), "ts"));
}

static void names_stay_text(skv_runtime *runtime)
{
    static const char *const names[][2] = {
        {"</script>\"\\", "</script>\"\\"},
        {"line\nbreak\x01\x7f", "line\nbreak\x01\x7f"},
        {"gewicht \xc3\xa4 \xf0\x9f\x8c\x9f", "gewicht \xc3\xa4 \xf0\x9f\x8c\x9f"},
        {"\xff \xc3 \xc0\xaf \xed\xa0\x80 \xe2\x82",
         "\\xff \\xc3 \\xc0\\xaf \\xed\\xa0\\x80 \\xe2\\x82"},
    };
    char longest[2 * SKV_MAX_KEY_LENGTH] = "";
    memset(longest, '\x01', sizeof longest - 1);
    skv_store *store = open_store(runtime, "local", 0);
    start(runtime);
    for (size_t i = 0; i < COUNT(names); i++) {
        span(runtime, names[i][0]);
        OK(skv_init(store, skv_key_str(names[i][0]), VECTOR(runtime, 1), NULL));
    }
    span(runtime, longest);
    stop_and_load(runtime);

    for (size_t i = 0; i < COUNT(names); i++) {
        char operation[64];
        snprintf(operation, sizeof operation, "skv_init %s", names[i][1]);
        only_event(0, names[i][1]);
        IS_TEXT(only_event(0, operation), "key", names[i][1]);
    }
    longest[1024] = '\0';
    only_event(0, longest);
}

static void *span_on_another_thread(void *runtime)
{
    span(runtime, "elsewhere");
    return NULL;
}

static void spans_and_steps_get_tracks_where_they_nest(skv_runtime *runtime)
{
    skv_span too_early = skv_span_begin(runtime, "too early");
    CHECK(!skv_trace_is_on(runtime));
    start(runtime);
    CHECK(skv_trace_is_on(runtime));
    skv_span_end(too_early);
    skv_trace_step(runtime, NULL);
    skv_span outer = skv_span_begin(runtime, "outer");
    span(runtime, "inner");
    skv_span crossing = skv_span_begin(runtime, "crossing");
    skv_trace_step(runtime, "epoch");
    skv_span_end(outer);
    skv_trace_step(runtime, NULL);
    skv_span_end(crossing);
    skv_trace_step(runtime, NULL);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, span_on_another_thread, runtime) == 0);
    pthread_join(thread, NULL);
    stop_and_load(runtime);

    double track = number_of(only_event(0, "outer"), "tid");
    CHECK(number_of(only_event(0, "inner"), "tid") == track);
    CHECK(number_of(only_event(0, "crossing"), "tid") != track);
    CHECK(number_of(only_event(0, "elsewhere"), "tid") != track);
    EQUAL(count_events(0, "too early"), 0);
    EQUAL(count_events(0, "epoch"), 0);
    EQUAL(count_events(0, "step"), 2);
    CHECK(end_of(nth_event(0, "step", 0)) >= end_of(only_event(0, "outer")));
}

static void a_second_trace_has_nothing_of_the_first(skv_runtime *runtime)
{
    skv_tensor *tensor = VECTOR(runtime, 1);
    struct gate gate;
    start(runtime);
    span(runtime, "first");
    close_gate(&gate, runtime, tensor, SKV_WRITE);
    submit(runtime, "straddles", tensor, SKV_WRITE);
    OK(skv_trace_stop(runtime));
    start(runtime);
    open_gate(&gate);
    submit(runtime, "second", tensor, SKV_READ);
    stop_and_load(runtime);
    for (int rank = 0; rank < job_size(); rank++) {
        EQUAL(count_events(rank, "first") + count_events(rank, "straddles"), 0);
        CHECK(!field_of(only_event(rank, "second"), "needs"));
    }
}

static skv_status start_inside_a_task(void *const *data, void *runtime)
{
    (void)data;
    FAILS(SKV_ERR_STATE, skv_trace_start(runtime, "unused", NULL));
    return SKV_OK;
}

static void every_rank_hears_why_a_trace_failed(skv_runtime *runtime)
{
    FAILS(SKV_ERR_STATE, skv_trace_stop(runtime));
    INVALID(skv_trace_start(NULL, "unused", NULL));
    INVALID(skv_trace_start(runtime, NULL, NULL));
    FAILS(SKV_ERR_SYSTEM, skv_trace_start(runtime, in_job_folder("no/folder"), NULL));
    ERROR_MENTIONS("no/folder\": No such file");
    CHECK(job_rank() > 0 || mkfifo(in_job_folder("pipe"), 0600) == 0);
    FAILS(SKV_ERR_SYSTEM, skv_trace_start(runtime, in_job_folder("pipe"), NULL));
    submit_on(runtime, start_inside_a_task, runtime, NULL, SKV_READ, 0);
    OK(skv_wait_all(runtime));

    OK(skv_trace_start(runtime, job_rank() == 0 ? "/dev/full" : NULL, NULL));
    FAILS(SKV_ERR_STATE, skv_trace_start(runtime, in_job_folder("trace"), NULL));
    FAILS(SKV_ERR_SYSTEM, skv_trace_stop(runtime));
    ERROR_MENTIONS("No space left");

    start(runtime);
    span(runtime, "kept");
    OK(skv_trace_stop(runtime));
    skv_trace_options options = {sizeof options,
                                 .memory_bytes = job_rank() == job_size() - 1 ? -1 : 0};
    INVALID(skv_trace_start(runtime, in_job_folder("trace"), &options));
    ERROR_MENTIONS("memory_bytes is negative");
    CHECK(!skv_trace_is_on(runtime));
    load_trace("trace");
    only_event(job_size() - 1, "kept");
}

static void only_rank_0_needs_the_variable(void)
{
    if (job_rank() == 0)
        setenv("STARKV_TRACE", in_job_folder("job"), 1);
    skv_runtime *runtime = start_runtime(1);
    span(runtime, "first runtime");
    OK(skv_runtime_destroy(runtime));
    runtime = start_runtime(1);
    span(runtime, "second runtime");
    start(runtime);
    span(runtime, "own trace");
    OK(skv_runtime_destroy(runtime));

    static const char *const files[][2] = {
        {"job", "first runtime"}, {"job.2", "second runtime"}, {"trace", "own trace"}};
    for (size_t i = 0; i < COUNT(files); i++) {
        load_trace(files[i][0]);
        for (size_t j = 0; j < COUNT(files); j++)
            EQUAL(count_events(job_size() - 1, files[j][1]), i == j);
    }

    setenv("STARKV_TRACE_MEMORY", "lots", 1);
    INVALID(skv_runtime_create(NULL, &runtime));
    ERROR_MENTIONS("STARKV_TRACE_MEMORY is \"lots\"");
}

static skv_runtime *start_impatient_trace(void)
{
    skv_runtime_options options = {.size = sizeof options, .workers = 1, .timeout_seconds = 2};
    skv_runtime *runtime;
    OK(skv_runtime_create(&options, &runtime));
    start(runtime);
    return runtime;
}

static void a_rank_that_has_finished_waits_for_one_that_works(void)
{
    skv_runtime *runtime = start_impatient_trace();
    skv_tensor *tensor = VECTOR(runtime, 1);
    for (int i = 0; job_rank() == 1 && i < 260; i++)
        submit(runtime, "work", tensor, SKV_WRITE);
    OK(skv_runtime_destroy(runtime));
    load_trace("trace");
    EQUAL(count_events(1, "work"), 260);
}

static void rank_0_writes_its_own_part_when_another_is_lost(void)
{
    skv_runtime *runtime = start_impatient_trace();
    span(runtime, "before the loss");
    if (job_rank() == 0) {
        FAILS(SKV_ERR_TIMEOUT, skv_trace_stop(runtime));
        ERROR_MENTIONS("rank 1");
        load_trace("trace");
        only_event(0, "before the loss");
        EQUAL(count_events(1, "starkv_rank"), 0);
        post_note("written", NULL);
    }
    await_note("written", 0, NULL);
    (void)skv_runtime_destroy(runtime);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(tasks_say_what_they_waited_for, ALONE | SILENT),
        RUNTIME_TEST(a_stall_leads_back_to_the_slower_rank, RANKS(2)),
        RUNTIME_TEST(the_schedule_is_that_of_most_operations, ALONE),
        RUNTIME_TEST(operations_on_state_have_their_calls_names, ALONE),
        RUNTIME_TEST(a_wait_for_all_work_says_so_even_if_there_is_none, ALONE),
        RUNTIME_TEST(an_arrival_follows_the_last_of_its_own_operations, RANKS(2)),
        RUNTIME_TEST(the_oldest_events_are_dropped_and_counted, ALONE),
        RUNTIME_TEST(names_stay_text, ALONE),
        RUNTIME_TEST(spans_and_steps_get_tracks_where_they_nest, ALONE),
        RUNTIME_TEST(a_second_trace_has_nothing_of_the_first, RANKS(3)),
        RUNTIME_TEST(every_rank_hears_why_a_trace_failed, ALONE | RANKS(3)),
        TEST(only_rank_0_needs_the_variable, ALONE | RANKS(2)),
        TEST(a_rank_that_has_finished_waits_for_one_that_works, RANKS(2)),
        TEST(rank_0_writes_its_own_part_when_another_is_lost, RANKS(2) | ABANDONS_MPI),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
