/* starkv conform: runs the checks, and reports what the ranks found.
 *
 * The ranks compare notes through a runtime that no check uses, so it outlasts a broken store. */
#include "examples/common/job.h"
#include "examples/common/options.h"
#include "examples/common/timing.h"
#include "examples/common/try.h"
#include "tools/commands.h"
#include "tools/conform/checks.h"
#include "tools/record.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PROGRAM "starkv conform"

/* In time-outs. The end of a store may take two of them without the back end's help. */
#define WATCHDOG_PATIENCE 3
#define PATIENCE_WITH_RANKS 10

static const struct check {
    const char *name;
    void (*run)(struct trial *trial); /* null: only make the store and destroy it */
} checks[] = {
    {"create", NULL},
    {"broadcast", check_broadcast},
    {"sum", check_sum},
    {"types", check_types},
    {"sizes", check_sizes},
    {"keys", check_keys},
    {"orders", check_orders},
    {"rounds", check_rounds},
    {"absence", check_absence},
    {"mean", check_mean},
    {"stores", check_stores},
    {"pull", check_pull},
    {"delete", check_delete},
    {"barrier", check_barrier},
    {"optimizers", check_optimizers},
    {"checkpoint", check_checkpoint},
};

enum verdict {
    NOT_RUN,
    PASSED,
    FAILED,
    SKIPPED,
    VERDICTS
};

static const char *const verdict_names[VERDICTS] = {"not_run", "passed", "failed", "skipped"};

struct result {
    enum verdict verdict;
    char detail[MESSAGE_BYTES];
};

struct suite {
    struct job job;
    struct subject subject;
    bool json;
    int store_ranks;
    bool is_wedged; /* on some rank a thread or MPI may be stuck for good */
    struct result results[COUNT(checks)];
    int counts[VERDICTS];

    /* The trial in hand, whose thread is abandoned if it gets stuck. */
    const struct check *check; /* null to load the plug-in */
    struct trial trial;
    atomic_bool has_ended;
};

/* ---- One trial ---- */

static void run_check(struct trial *trial, const struct check *check)
{
    const skv_runtime_options options = {sizeof options,
                                         .timeout_seconds = trial->subject.timeout_seconds};
    if (!attempt(trial, skv_runtime_create(&options, &trial->runtime)))
        return;
    trial->store = open_store(trial);
    trial->rank = skv_store_rank(trial->store);
    trial->ranks = skv_store_size(trial->store);
    if (trial->store && check->run)
        check->run(trial);
    close_store(trial, trial->store);
    attempt(trial, skv_runtime_destroy(trial->runtime));
}

static void *run_trial(void *argument)
{
    struct suite *suite = argument;
    if (suite->check)
        run_check(&suite->trial, suite->check);
    else
        load_plugin(&suite->trial);
    suite->has_ended = true;
    return NULL;
}

/* The library's time-out covers requests, but not what runs on the caller's own thread. */
static skv_status supervise(struct suite *suite)
{
    struct trial *trial = &suite->trial;
    const double limit = WATCHDOG_PATIENCE * suite->subject.timeout_seconds;
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_trial, suite) != 0)
        return skv_fail(SKV_ERR_SYSTEM, "cannot start a thread");
    while (!suite->has_ended) {
        sleep_ms(2);
        const char *call = trial->unguarded_call;
        if (call && wall_ms() - trial->called_at_ms > limit * 1e3) {
            pthread_detach(thread);
            suite->is_wedged = true;
            return skv_fail(SKV_ERR_TIMEOUT, "waited %g s for the back end's %s to return", limit,
                            call);
        }
    }
    pthread_join(thread, NULL);
    suite->is_wedged = trial->has_lost_touch;
    if (trial->ranks > 0)
        suite->store_ranks = trial->ranks;
    return skv_fail(trial->status, "%s", trial->message);
}

/* Gives all ranks the same failure: if there are several, one that is not the echo of another. */
static skv_status try_on_all_ranks(struct suite *suite, const struct check *check)
{
    suite->check = check;
    suite->trial = (struct trial){.subject = suite->subject};
    suite->has_ended = false;
    skv_status status = supervise(suite);
    char message[MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", skv_last_error());
    const bool may_be_echo =
        suite->has_ended && (status == SKV_ERR_TIMEOUT || status == SKV_ERR_COMMUNICATION);

    double is_wedged = suite->is_wedged;
    suite->is_wedged = true;
    TRY(job_max(&suite->job, &is_wedged, 1));
    suite->is_wedged = is_wedged > 0;
    return job_share_failure(&suite->job, skv_fail(status, "%s", message), may_be_echo);
}

/* ---- The report ---- */

static bool prints_text(const struct suite *suite)
{
    return suite->job.rank == 0 && !suite->json;
}

static void print_json(const struct suite *suite)
{
    struct record record = record_begin(true);
    record_text(&record, "store", suite->subject.type);
    record_integer(&record, "ranks", suite->store_ranks);
    for (int verdict = 0; verdict < VERDICTS; verdict++)
        record_integer(&record, verdict_names[verdict], suite->counts[verdict]);
    record_begin_list(&record, "checks");
    for (size_t i = 0; i < COUNT(checks); i++) {
        record_next_item(&record);
        record_text(&record, "name", checks[i].name);
        record_text(&record, "result", verdict_names[suite->results[i].verdict]);
        record_text(&record, "detail", suite->results[i].detail);
    }
    record_end_list(&record);
    record_end(&record);
}

static void print_summary(const struct suite *suite)
{
    printf("\n%s on %d %s: %d passed, %d failed, %d skipped", suite->subject.type,
           suite->store_ranks, suite->store_ranks == 1 ? "rank" : "ranks", suite->counts[PASSED],
           suite->counts[FAILED], suite->counts[SKIPPED]);
    if (suite->counts[NOT_RUN] > 0)
        printf(", %d not run", suite->counts[NOT_RUN]);
    putchar('\n');
}

static void judge(struct suite *suite, const struct check *check, struct result *result)
{
    /* First, so that a crash shows its check. */
    if (prints_text(suite)) {
        printf("%-12s", check->name);
        fflush(stdout);
    }
    if (try_on_all_ranks(suite, check) != SKV_OK) {
        result->verdict = FAILED;
        snprintf(result->detail, sizeof result->detail, "%s", skv_last_error());
    } else if (suite->trial.lacks) {
        result->verdict = SKIPPED;
        snprintf(result->detail, sizeof result->detail, "the store lacks the capability \"%s\"",
                 suite->trial.lacks);
    } else {
        result->verdict = PASSED;
    }
    if (prints_text(suite))
        printf("%s%s%s\n", verdict_names[result->verdict], *result->detail ? ": " : "",
               result->detail);
}

static skv_status run_suite(struct suite *suite)
{
    if (suite->subject.plugin)
        TRY(try_on_all_ranks(suite, NULL));
    for (size_t i = 0; i < COUNT(checks); i++) {
        if (!suite->is_wedged && suite->results[0].verdict != FAILED)
            judge(suite, &checks[i], &suite->results[i]);
        suite->counts[suite->results[i].verdict]++;
    }
    if (prints_text(suite))
        print_summary(suite);
    else if (suite->job.rank == 0)
        print_json(suite);
    return SKV_OK;
}

/* As job_start(), with no store of the program's own and a time-out that outlasts a trial's. */
static skv_status start_job(struct suite *suite)
{
    struct job *job = &suite->job;
    const skv_runtime_options options = {
        sizeof options,
        .timeout_seconds = 60 + PATIENCE_WITH_RANKS * suite->subject.timeout_seconds};
    TRY(skv_runtime_create(&options, &job->runtime));
    TRY(skv_store_create(job->runtime, "dist_sync", NULL, &job->numbers));
    job->rank = skv_store_rank(job->numbers);
    job->ranks = suite->store_ranks = skv_store_size(job->numbers);
    return SKV_OK;
}

/* Exit handlers, MPI's among them, could wait for what is stuck. */
static _Noreturn void abandon_job(const struct job *job, skv_status status)
{
    if (status != SKV_OK && job->rank == 0)
        fprintf(stderr, PROGRAM ": %s\n", skv_last_error());
    fflush(stdout);
    /* A launcher ends all ranks with the first, so they stay until rank 0 has printed. */
    (void)skv_barrier(job->numbers);
    (void)skv_runtime_destroy(job->runtime);
    _exit(EXIT_FAILURE);
}

int conform_main(int argc, char **argv)
{
    struct suite suite = {{PROGRAM, .ranks = 1}, .subject.timeout_seconds = 20};
    const struct option_spec options[] = {
        {"name", "NAME", "the type of store", .text = &suite.subject.type, .is_operand = true},
        {"plugin", "PATH", "a shared object to load first", .text = &suite.subject.plugin},
        {"timeout", "SECONDS", "the longest wait for a request or a rank",
         .number = &suite.subject.timeout_seconds, .min = 0.1, .max = 3600},
        JSON_OPTION(&suite.json),
        {0},
    };
    options_parse(PROGRAM,
                  "Checks that a type of store gives the right results for all that it says it "
                  "can do.\nThe exit status is 1 if a check fails.",
                  options, argc, argv);
    if (!suite.subject.type)
        usage_error(PROGRAM, "name the type of store to check");

    skv_status status = start_job(&suite);
    if (status == SKV_OK)
        status = run_suite(&suite);
    if (suite.is_wedged)
        abandon_job(&suite.job, status);
    int exit_status = job_finish(&suite.job, status);
    return suite.counts[FAILED] > 0 ? EXIT_FAILURE : exit_status;
}
