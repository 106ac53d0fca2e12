/* A rank stops, skips a key or leaves early, and the others' waits end with a diagnosis. */
#include "fixtures.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    TIMEOUT_SECONDS = 2,
    ELEMENTS = 64
};

static const skv_key key = {"weight", 0};

struct session {
    skv_runtime *runtime;
    skv_store *store;
    skv_tensor *tensor;
};

/* Returns after one complete round of a key that has slices on every rank. */
static struct session start_session(void)
{
    skv_runtime_options options = {
        .size = sizeof options, .workers = 1, .timeout_seconds = TIMEOUT_SECONDS};
    struct session session = {0};
    OK(skv_runtime_create(&options, &session.runtime));
    session.store = open_store(session.runtime, "dist_sync", 16);
    session.tensor = new_filled(session.runtime, ELEMENTS, 1);
    OK(skv_init(session.store, key, session.tensor, NULL));
    OK(skv_pushpull(session.store, key, session.tensor, NULL, 0));
    HOLDS_ONLY(session.tensor, job_size());
    OK(skv_barrier(session.store));
    meet_other_ranks();
    return session;
}

/* After a time-out nothing distributed works, but everything ends and the rest is unharmed. */
static void check_aftermath(struct session session)
{
    skv_status status = skv_pushpull(session.store, key, session.tensor, NULL, 0);
    CHECK(status != SKV_OK || skv_wait_read(session.tensor) != SKV_OK);
    CHECK(skv_barrier(session.store) != SKV_OK);

    skv_store *local = open_store(session.runtime, "local", 0);
    OK(skv_init(local, key, VECTOR(session.runtime, 5), NULL));
    PULLS(session.runtime, local, key, 5);
    (void)skv_runtime_destroy(session.runtime);
}

static void a_stopped_rank_is_named_with_the_key(void)
{
    struct session session = start_session();
    char process[NOTE_BYTES];
    if (job_rank() == 2) {
        snprintf(process, sizeof process, "%d", (int)getpid());
        post_note("process", process);
        await_note("pushed", 0, NULL);
        await_note("pushed", 1, NULL);
        raise(SIGSTOP);
        (void)skv_runtime_destroy(session.runtime);
        return;
    }

    OK(skv_pushpull(session.store, key, session.tensor, NULL, 0));
    post_note("pushed", NULL);
    FAILS(SKV_ERR_TIMEOUT, skv_wait_read(session.tensor));
    ERROR_MENTIONS("rank 2");
    ERROR_MENTIONS("key \"weight\"");
    check_aftermath(session);
    post_note("ended", NULL);
    if (job_rank() == 0) {
        await_note("ended", 1, NULL);
        await_note("process", 2, process);
        CHECK(kill((pid_t)strtol(process, NULL, 10), SIGCONT) == 0);
    }
}

static void a_rank_that_skips_a_key_is_named(void)
{
    struct session session = start_session();
    if (job_rank() == 1) {
        await_note("timed-out", 0, NULL);
        await_note("timed-out", 2, NULL);
        (void)skv_runtime_destroy(session.runtime);
        return;
    }
    OK(skv_pushpull(session.store, key, session.tensor, NULL, 0));
    FAILS(SKV_ERR_TIMEOUT, skv_wait_read(session.tensor));
    ERROR_MENTIONS("rank 1");
    ERROR_MENTIONS("key \"weight\"");
    post_note("timed-out", NULL);
    check_aftermath(session);
}

static void a_barrier_names_the_missing_rank(void)
{
    struct session session = start_session();
    if (job_rank() == 0) {
        FAILS(SKV_ERR_TIMEOUT, skv_barrier(session.store));
        ERROR_MENTIONS("rank 1");
    }
    meet_other_ranks();
    (void)skv_runtime_destroy(session.runtime);
}

static void a_store_destroyed_early_fails_the_others(void)
{
    struct session session = start_session();
    if (job_rank() != 1) {
        OK(skv_pushpull(session.store, key, session.tensor, NULL, 0));
        CHECK(skv_wait_read(session.tensor) != SKV_OK);
        ERROR_MENTIONS("rank 1");
    }
    (void)skv_store_destroy(session.store);
    (void)skv_runtime_destroy(session.runtime);
}

static void a_long_pause_with_nothing_pending_is_no_time_out(void)
{
    struct session session = start_session();
    sleep_seconds(TIMEOUT_SECONDS + 0.5);
    OK(skv_pushpull(session.store, key, session.tensor, NULL, 0));
    HOLDS_ONLY(session.tensor, job_size() * job_size());
    OK(skv_runtime_destroy(session.runtime));
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(a_stopped_rank_is_named_with_the_key, RANKS(3) | ABANDONS_MPI),
        TEST(a_rank_that_skips_a_key_is_named, RANKS(3) | ABANDONS_MPI),
        TEST(a_barrier_names_the_missing_rank, RANKS(2) | ABANDONS_MPI),
        TEST(a_store_destroyed_early_fails_the_others, RANKS(3) | ABANDONS_MPI),
        TEST(a_long_pause_with_nothing_pending_is_no_time_out, RANKS(2)),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
