/* Training goes on from a checkpoint as if it had not stopped. */
#include "training.h"

#include <stdlib.h>

/* Gives the weights after six steps, with a checkpoint after the third. */
static struct blob train_and_save(struct training training)
{
    start_training(training, 3);
    OK(skv_save(training.store, PATH("saved"), NULL));
    train(training, 3, 6);
    return weights_of(training);
}

static void check_resumes(struct training training, struct blob expected)
{
    OK(skv_load(training.store, PATH("saved"), NULL));
    train(training, 3, 6);
    HAS_WEIGHTS(training, expected);
}

static void three_steps_and_three_more_equal_six(skv_runtime *runtime, skv_store *store)
{
    struct training first = {runtime, store, EVERY_RANK};
    struct blob expected = train_and_save(first);

    struct training unbroken = {runtime, open_store(runtime, skv_store_type(store), 0), EVERY_RANK};
    start_training(unbroken, 6);
    HAS_WEIGHTS(unbroken, expected);
    OK(skv_store_destroy(unbroken.store));

    /* Into a store with nothing, with keys, and with settings too; and into the one that went on.
     */
    for (int has = 0; has < 3; has++) {
        struct training second = {runtime, open_store(runtime, skv_store_type(store), 12),
                                  EVERY_RANK};
        if (has > 0)
            create_keys(second, 1);
        if (has > 1)
            install_settings(second);
        check_resumes(second, expected);
        OK(skv_store_destroy(second.store));
    }
    train(first, 0, 2);
    check_resumes(first, expected);
    free(expected.data);
}

/* "local" has one rank, whatever the job has. */
static void any_store_loads_what_any_other_saved(skv_runtime *runtime)
{
    static const char *const types[] = {"local", "dist_sync", "dist_async"};
    for (size_t from = 0; from < COUNT(types); from++) {
        struct training first = {runtime, open_store(runtime, types[from], 16), LAST_RANK};
        start_training(first, 3);
        if (skv_store_size(first.store) == job_size() || job_rank() == 0)
            OK(skv_save(first.store, PATH("saved"), NULL));
        meet_other_ranks();
        train(first, 3, 6);
        struct blob expected = weights_of(first);
        OK(skv_store_destroy(first.store));
        for (size_t to = 0; to < COUNT(types); to++) {
            set_context("from %s to %s", types[from], types[to]);
            struct training second = {runtime, open_store(runtime, types[to], 8), LAST_RANK};
            check_resumes(second, expected);
            OK(skv_store_destroy(second.store));
        }
        meet_other_ranks();
        free(expected.data);
    }
}

SUITE(STORE_TEST(three_steps_and_three_more_equal_six, ALONE | RANKS(3)),
      RUNTIME_TEST(any_store_loads_what_any_other_saved, ALONE | RANKS(3)))
