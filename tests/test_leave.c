/* A rank that has run out of data leaves, and the others carry on. */
#include "counters.h"

#define SHORT_TIMEOUT_SECONDS 1.5

static const skv_key key = {"weight", 0};
static const char *const distributed_types[] = {"dist_sync", "dist_async"};

static struct counters start_sync(double timeout_seconds)
{
    return start_counters(
        (struct counter_options){.store_type = "dist_sync", .timeout_seconds = timeout_seconds});
}

static void a_rank_that_has_left_counts_as_zeros(skv_runtime *runtime, skv_store *store)
{
    static const double expected[] = {2, 4, 5};
    skv_tensor *weight = VECTOR(runtime, 0);
    OK(skv_store_set_updater(store, add_gradient, NULL));
    OK(skv_init(store, key, weight, NULL));
    for (int i = 0; i < 3 - job_rank(); i++) {
        OK(skv_pushpull(store, key, VECTOR(runtime, 1), weight, 0));
        HOLDS(weight, expected[i]);
    }
    OK(skv_leave(store));
    PULLS(runtime, store, key, 5);
}

static void leaving_waits_and_is_refused_in_a_step(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *weight = VECTOR(runtime, 1);
    OK(skv_init(store, key, weight, NULL));
    OK(skv_step_begin(store));
    OK(skv_pushpull(store, key, VECTOR(runtime, 7), weight, 0));
    FAILS(SKV_ERR_STATE, skv_leave(store));
    OK(skv_step_commit(store, NULL));
    OK(skv_leave(store));
    bool ready = false;
    OK(skv_test_read(weight, &ready));
    CHECK(ready);
    HOLDS(weight, 7);
}

/* Some ranks have no data at all in some epochs. */
static int batches_of(int rank, int epoch)
{
    return (rank + epoch) % 4 * 3;
}

static void run_uneven_epochs(struct counter_options options, bool in_steps)
{
    struct counters counters = start_counters(options);
    int total = 0;
    for (int epoch = 0; epoch < 4; epoch++) {
        set_context("%s, epoch %d%s", options.store_type, epoch, in_steps ? ", in steps" : "");
        for (int batch = 0; batch < batches_of(job_rank(), epoch); batch++) {
            if (in_steps)
                OK(skv_step_begin(counters.store));
            count_up(counters, 2);
            if (in_steps)
                OK(skv_step_commit(counters.store, NULL));
        }
        OK(skv_leave(counters.store));
        for (int rank = 0; rank < job_size(); rank++)
            total += 2 * batches_of(rank, epoch);
        COUNTED(counters, total);
        if (strcmp(options.store_type, "dist_async") == 0)
            meet_other_ranks();
    }
    stop_counters(counters);
}

static void epochs_with_uneven_data_add_up(void)
{
    for (int i = 0; i < 6; i++)
        run_uneven_epochs((struct counter_options){.store_type = distributed_types[i / 4],
                                                   .timeout_seconds = 30,
                                                   .use_updater = i % 2},
                          i / 2 == 1);
}

static void an_owner_that_has_left_follows_new_hyperparameters(void)
{
    for (size_t i = 0; i < COUNT(distributed_types); i++) {
        set_context("%s", distributed_types[i]);
        struct counters counters = start_counters(
            (struct counter_options){.store_type = distributed_types[i], .timeout_seconds = 30});
        skv_optimizer sgd = skv_sgd(4);
        sgd.momentum = 0.5;
        if (job_rank() == 1) {
            OK(skv_store_set_learning_rate(counters.store, 10));
            count_up(counters, 1);
            COUNTED(counters, 10);
            OK(skv_store_set_hyperparameters(counters.store, &sgd));
            count_up(counters, 2);
        }
        OK(skv_leave(counters.store));
        COUNTED(counters, 10 + 4 + 6);
        meet_other_ranks();

        /* The momentum of 1.5 is still there when all are back. */
        OK(skv_store_set_hyperparameters(counters.store, &sgd));
        count_up(counters, job_rank() == 0);
        OK(skv_leave(counters.store));
        COUNTED(counters, 20 + 7);
        stop_counters(counters);
    }
}

static void the_rest_still_have_barriers(void)
{
    struct counters counters = start_sync(30);
    char ignored[NOTE_BYTES];
    if (job_rank() == 1) {
        count_up(counters, 1);
        OK(skv_barrier(counters.store));
        CHECK(read_note(job_folder(), "arrived", 2, ignored));
        OK(skv_barrier(counters.store));
    } else if (job_rank() == 2) {
        count_up(counters, 1);
        sleep_seconds(0.1);
        post_note("arrived", NULL);
        OK(skv_barrier(counters.store));
    }
    OK(skv_leave(counters.store));
    CHECK(read_note(job_folder(), "arrived", 2, ignored));

    if (job_rank() == 0) {
        sleep_seconds(0.1);
        post_note("back", NULL);
    }
    OK(skv_barrier(counters.store));
    CHECK(read_note(job_folder(), "back", 0, ignored));
    COUNTED(counters, 2);
    stop_counters(counters);
}

static void leaving_does_not_time_out_while_others_progress(void)
{
    const int pushes = 25;
    struct counters counters = start_sync(SHORT_TIMEOUT_SECONDS);
    for (int i = 0; i < pushes && job_rank() == 1; i++) {
        count_up(counters, 1);
        sleep_seconds(1.7 * SHORT_TIMEOUT_SECONDS / pushes);
    }
    OK(skv_leave(counters.store));
    COUNTED(counters, pushes);
    stop_counters(counters);
}

static void leaving_times_out_when_the_others_stall(void)
{
    struct counters counters = start_sync(SHORT_TIMEOUT_SECONDS);
    if (job_rank() == 0) {
        FAILS(SKV_ERR_TIMEOUT, skv_leave(counters.store));
        ERROR_MENTIONS("rank 1");
    } else {
        count_up(counters, 1);
    }
    meet_other_ranks();
    (void)skv_runtime_destroy(counters.runtime);
}

/* The failure may come at the call or, if the news is still on its way, at the wait. */
static void check_needs_rank_zero(skv_store *store, skv_status status)
{
    if (status == SKV_OK)
        status = skv_store_wait(store);
    CHECK(status != SKV_OK && status != SKV_ERR_TIMEOUT);
    ERROR_MENTIONS("rank 0");
}

static void changes_that_need_the_rank_that_left_fail(void)
{
    struct counters counters = start_sync(30);
    skv_store *store = counters.store;
    skv_key dense = counters.increments[0].key;
    skv_key sparse = counters.increments[1].key;
    skv_tensor *fives =
        new_filled(counters.runtime, skv_tensor_elements(counters.increments[0].tensor), 5);
    if (job_rank() != 0) {
        set_context("broadcast");
        check_needs_rank_zero(store, skv_broadcast(store, dense, fives,
                                                   pulled(counters.runtime, store, dense), 0, 0));
        OK(skv_broadcast(store, dense, fives, NULL, 1, 0));
        HOLDS_ONLY(fives, 5);
        set_context("init");
        check_needs_rank_zero(store, skv_init(store, key, fives, NULL));
        set_context("delete");
        check_needs_rank_zero(store, skv_delete(store, sparse));
    }
    set_context("when all are back");
    (void)skv_leave(store);
    forget_failures(counters.runtime);
    HOLDS_ONLY(pulled(counters.runtime, store, dense), 5);
    OK(skv_pushpull(store, dense, counters.increments[0].tensor, fives, 0));
    HOLDS_ONLY(fives, 5 + job_size());
    stop_counters(counters);
}

SUITE(STORE_TEST(a_rank_that_has_left_counts_as_zeros, RANKS(2)),
      STORE_TEST(leaving_waits_and_is_refused_in_a_step, ALONE),
      TEST(epochs_with_uneven_data_add_up, RANKS(4)),
      TEST(an_owner_that_has_left_follows_new_hyperparameters, RANKS(3)),
      TEST(the_rest_still_have_barriers, RANKS(3)),
      TEST(leaving_does_not_time_out_while_others_progress, RANKS(3) | NOT_ON_DEVICES),
      TEST(leaving_times_out_when_the_others_stall, RANKS(2) | ABANDONS_MPI | NOT_ON_DEVICES),
      TEST(changes_that_need_the_rank_that_left_fail, RANKS(3)))
