/* "dist_async" applies each push on arrival, whatever the owner's own trainer is doing. */
#include "counters.h"

static struct counters start_async(int64_t max_staleness, bool use_updater)
{
    return start_counters((struct counter_options){.store_type = "dist_async",
                                                   .max_staleness = max_staleness,
                                                   .timeout_seconds = 30,
                                                   .use_updater = use_updater});
}

/* Long enough, as a rule, for another rank to get into a call that blocks. */
static void let_others_block(void)
{
    sleep_seconds(0.1);
}

/* 1 + 2 + ... + the number of ranks */
static int triangle_of_ranks(void)
{
    return job_size() * (job_size() + 1) / 2;
}

static void two_pushes_arrive_in_either_order(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_async", 0);
    skv_key key = skv_key_int(0);
    skv_optimizer sgd = skv_sgd(0.1);
    skv_tensor *weight = VECTOR(runtime, 1);
    OK(skv_store_set_optimizer(store, &sgd));
    OK(skv_init(store, key, weight, NULL));
    OK(skv_pushpull(store, key, VECTOR(runtime, job_rank() + 1), weight, 0));
    OK(skv_wait_read(weight));
    double after_own_push = job_rank() == 0 ? 0.9 : 0.8;
    HOLDS_ABOUT(weight, get_real(array_of(weight), 0) > 0.75 ? after_own_push : 0.7);
    OK(skv_barrier(store));
    PULLS_ABOUT(runtime, store, key, 0.7);
}

static void no_push_is_lost_and_a_rank_reads_its_own(void)
{
    for (int use_updater = 0; use_updater <= 1; use_updater++) {
        struct counters counters = start_async(0, use_updater);
        double earlier = 0;
        for (int batch = 0; batch < 10 * (job_rank() + 1); batch++) {
            count_up(counters, 5);
            double lowest = read_counters(counters).lowest;
            CHECK(lowest >= earlier + 5);
            earlier = lowest;
        }
        OK(skv_barrier(counters.store));
        COUNTED(counters, 50 * triangle_of_ranks());
        stop_counters(counters);
    }
}

static void push_three_times_and_read(struct counters counters)
{
    let_others_block();
    for (int count = 1; count <= 3; count++) {
        count_up(counters, 1);
        COUNTED(counters, count);
    }
    OK(skv_store_wait(counters.store));
}

static void an_owner_serves_while_its_only_worker_is_held(void)
{
    struct counters counters = start_async(0, false);
    struct gate gate;
    if (job_rank() == 0) {
        await_note("held", 1, NULL);
        push_three_times_and_read(counters);
        post_note("pushed", NULL);
    } else {
        close_gate(&gate, counters.runtime, NULL, SKV_READ);
        post_note("held", NULL);
        await_note("pushed", 0, NULL);
        open_gate(&gate);
        COUNTED(counters, 3);
    }
    stop_counters(counters);
}

static void owners_serve_while_they_sleep_have_left_or_are_closing(void)
{
    for (int use_updater = 0; use_updater <= 1; use_updater++) {
        const char *topic = use_updater ? "updated" : "optimized";
        struct counters counters = start_async(0, use_updater);
        if (job_rank() == 0) {
            push_three_times_and_read(counters);
            post_note(topic, NULL);
        } else if (job_rank() == 1) {
            await_note(topic, 0, NULL);
            COUNTED(counters, 3);
        } else if (job_rank() == 2) {
            OK(skv_leave(counters.store));
        }
        OK(skv_store_destroy(counters.store));
        stop_counters(counters);
    }
}

static void check_count_settles_at(struct counters counters, double count)
{
    while (read_counters(counters).lowest < count)
        sleep_seconds(0.002);
    let_others_block();
    COUNTED(counters, count);
}

static void a_fast_rank_stays_within_the_staleness(void)
{
    const int staleness = 2;
    struct counters counters = start_async(staleness, false);
    if (job_rank() == 1) {
        for (int own = 0; own < 3; own++) {
            check_count_settles_at(counters, own + (job_size() - 1) * (own + staleness));
            count_up(counters, 1);
        }
    } else {
        count_up(counters, 10);
    }
    OK(skv_barrier(counters.store));
    COUNTED(counters, 3 + 10 * (job_size() - 1));
    stop_counters(counters);
}

static void ranks_that_wait_for_all_hold_nobody_back(void)
{
    struct counters counters = start_async(1, false);
    int total = 0;
    for (int epoch = 0; epoch < 6; epoch++) {
        set_context("epoch %d", epoch);
        count_up(counters, 4 * ((job_rank() + epoch / 2) % job_size()));
        OK(epoch % 2 ? skv_leave(counters.store) : skv_barrier(counters.store));
        total += 4 * (triangle_of_ranks() - job_size());
        COUNTED(counters, total);
        meet_other_ranks();
    }
    count_up(counters, 10 * job_rank());
    OK(skv_store_destroy(counters.store));
    stop_counters(counters);
}

static void steps_and_pushes_without_a_rule_are_refused(void)
{
    struct counters counters = start_async(0, false);
    skv_store *store = counters.store;
    CHECK(skv_step_begin(store) != SKV_OK);
    ERROR_MENTIONS("dist_async");
    CHECK(skv_step_commit(store, NULL) != SKV_OK);
    OK(skv_store_set_optimizer(store, NULL));
    for (size_t i = 0; i < COUNT(counters.increments); i++) {
        skv_entry entry = counters.increments[i];
        CHECK(skv_push(store, entry.key, entry.tensor, 0) != SKV_OK);
        ERROR_MENTIONS("optimizer");
        CHECK(skv_pushpull(store, entry.key, entry.tensor, NULL, 0) != SKV_OK);
    }
    OK(skv_barrier(store));
    COUNTED(counters, 0);
    stop_counters(counters);
}

SUITE(RUNTIME_TEST(two_pushes_arrive_in_either_order, RANKS(2)),
      TEST(no_push_is_lost_and_a_rank_reads_its_own, ALONE | RANKS(4)),
      TEST(an_owner_serves_while_its_only_worker_is_held, RANKS(2)),
      TEST(owners_serve_while_they_sleep_have_left_or_are_closing, RANKS(4)),
      TEST(a_fast_rank_stays_within_the_staleness, RANKS(3)),
      TEST(ranks_that_wait_for_all_hold_nobody_back, RANKS(2) | RANKS(3)),
      TEST(steps_and_pushes_without_a_rule_are_refused, ALONE | RANKS(2)))
