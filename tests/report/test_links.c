/* Links and priority inversions, on traces whose answers were worked out by hand. Each is one step
 * of rank 0's, in which a megabyte takes 10 ms: 800 Mbit/s. */
#include "tests/report/sketch.h"

#include <math.h>

#define MEGABYTE 1000000

enum {
    KEYS = 3,
    PUSHED = 10,
    TRANSFER = 10,
    FORWARD = 4 /* for each key */
};

static const char *const keys[KEYS] = {"first", "second", "third"};

struct schedule {
    int places[KEYS]; /* in which the keys take the link */
    int priorities[KEYS];
    bool waits_for_all;
    double forward;
};

/* All keys are pushed at once, and then needed in their order. */
static struct sketch *three_keys(struct schedule schedule)
{
    struct sketch *sketch = sketch_create(2);
    int pushes[KEYS];
    int last = 0;
    for (int i = KEYS - 1; i >= 0; i--) {
        const double queued = schedule.places[i] * TRANSFER;
        const double arrival = PUSHED + queued + TRANSFER;
        pushes[i] = ADD("operation", 0, PUSHED - 0.002 - 0.001 * i, arrival, .kind = "push",
                        .key = keys[i], .priority = schedule.priorities[i]);
        const int receive = MESSAGE(NULL, 0, PUSHED + queued, arrival, queued + 0.001,
                                    .kind = "push", .key = keys[i], .after = pushes[i], .peer = 1,
                                    .priority = schedule.priorities[i], .bytes = MEGABYTE);
        sketch->events[pushes[i]].ended_by = receive;
        if (schedule.places[i] == KEYS - 1)
            last = pushes[i];
    }
    double now = PUSHED;
    if (schedule.waits_for_all) {
        now = sketch->events[last].end;
        ADD("wait", 0, PUSHED, now, .kind = "all", .after = last);
    }
    for (int i = 0; i < KEYS; i++) {
        const double end = fmax(now, sketch->events[pushes[i]].end);
        ADD("wait", 0, now, end, .after = end > now ? pushes[i] : 0, .need = pushes[i]);
        now = end + schedule.forward;
    }
    ADD("step", 0, 0, now, .kind = "mark");
    return sketch;
}

static const struct verdict *verdict_on(const struct findings *findings, enum cause cause)
{
    for (int32_t i = 0; i < findings->verdict_count; i++)
        if (findings->verdicts[i].cause == cause)
            return &findings->verdicts[i];
    FAIL("there is no verdict on %s", cause_id(cause));
}

static void the_right_order_has_no_inversion(void)
{
    /* Whatever the numbers say. */
    struct sketch *sketch = three_keys((struct schedule){{0, 1, 2}, {0, 1, 2}, .forward = FORWARD});
    const struct findings *findings = sketch_analyse(sketch);
    IS_MS(findings->steps.median, 44);
    EQUAL(findings->inversion_count, 0);
    EQUAL(findings->link_count, 1);
    EQUAL(lround(findings->links[0].bytes), 3 * MEGABYTE);
    EQUAL(lround(findings->links[0].mbit), 800);
    EQUAL(lround(findings->links[0].busy_share * 4400), 3000);
    EQUAL(lround(findings->link_mbit), 800);
    EQUAL(lround(findings->keys[0].bytes), MEGABYTE);
    EQUAL(findings->verdict_count, 1);
    MENTIONS(findings->verdicts[0].headline, "The link is the limit: 800 Mbit/s, busy 68%");
    sketch_free(sketch);
}

static void reversed_priorities_are_named(void)
{
    struct sketch *sketch = three_keys((struct schedule){{2, 1, 0}, {0, 1, 2}, .forward = FORWARD});
    const struct findings *findings = sketch_analyse(sketch);
    IS_MS(findings->steps.median, 52);
    EQUAL(findings->inversion_count, 2);
    for (int i = 0; i < 2; i++) {
        const struct inversion *inversion = &findings->inversions[i];
        MENTIONS(key_name(findings, inversion->victim), "first");
        MENTIONS(key_name(findings, inversion->blocker), keys[inversion->blocker_priority]);
        EQUAL(inversion->count, 1);
        IS_MS(inversion->delay, TRANSFER);
        EQUAL(findings->trace->events[inversion->example].key, inversion->victim);
    }
    const struct verdict *verdict = verdict_on(findings, CAUSE_PRIORITIES);
    IS_MS(verdict->cost, 52 - 44);
    MENTIONS(verdict->headline,
             "Priorities are wrong, which costs about 8.00 ms per step (15%). Key 'first'");
    sketch_free(sketch);
}

/* The one stall is for the bytes of a key that was pushed last and went at once. */
static void an_inversion_that_holds_nothing_up_costs_nothing(void)
{
    static const double pushed[KEYS] = {21, 0.5, 0.4}, sent[KEYS] = {21, 11, 1};
    struct sketch *sketch = sketch_create(2);
    for (int i = 0; i < KEYS; i++) {
        const double arrival = sent[i] + TRANSFER;
        const int push = ADD("operation", 0, pushed[i], arrival, .kind = "push", .key = keys[i]);
        sketch->events[push].ended_by =
            MESSAGE(NULL, 0, sent[i], arrival, sent[i] - pushed[i], .kind = "push", .key = keys[i],
                    .after = push, .peer = 1, .bytes = MEGABYTE);
        const double needed = i == 0 ? pushed[i] : 31 + 20 * i;
        ADD("wait", 0, needed, fmax(needed, arrival), .after = i == 0 ? push : 0, .need = push);
    }
    ADD("step", 0, 0, 91, .kind = "mark");
    const struct findings *findings = sketch_analyse(sketch);
    EQUAL(findings->inversion_count, 1);
    IS_MS(findings->waiting.total, TRANSFER);
    EQUAL(findings->verdict_count, 1);
    EQUAL(findings->verdicts[0].cause, CAUSE_SLOW_LINK);
    sketch_free(sketch);
}

static void a_wait_for_another_store_hides_no_inversion(void)
{
    struct sketch *sketch = three_keys((struct schedule){{2, 1, 0}, {0, 1, 2}, .forward = FORWARD});
    const int metric =
        ADD("operation", 0, 1, 2, .kind = "push", .key = "loss", .store = "dist_sync#2");
    ADD("wait", 0, 1, 2, .kind = "store", .store = "dist_sync#2", .after = metric);
    EQUAL(sketch_analyse(sketch)->inversion_count, 2);
    sketch_free(sketch);
}

static void fifo_is_named(void)
{
    struct sketch *sketch = three_keys((struct schedule){{2, 1, 0}, .forward = FORWARD});
    sketch->schedule = "fifo";
    MENTIONS(verdict_on(sketch_analyse(sketch), CAUSE_PRIORITIES)->advice, "STARKV_SCHEDULE");
    sketch_free(sketch);
}

static void keys_that_are_needed_at_once_have_no_order(void)
{
    for (int waits_for_all = 0; waits_for_all < 2; waits_for_all++) {
        struct sketch *sketch = three_keys((struct schedule){
            {1, 2, 0}, .waits_for_all = waits_for_all, .forward = waits_for_all ? FORWARD : 0});
        EQUAL(sketch_analyse(sketch)->inversion_count, 0);
        sketch_free(sketch);
    }
}

static void a_wait_for_all_prevents_overlap(void)
{
    struct sketch *sketch =
        three_keys((struct schedule){{0, 1, 2}, .waits_for_all = true, .forward = FORWARD});
    const struct findings *findings = sketch_analyse(sketch);
    MENTIONS(verdict_on(findings, CAUSE_NO_OVERLAP)->headline, "0 ms of the 30.0 ms");
    sketch_free(sketch);
}

/* Every rank sends a megabyte to each other one. Rank 0 waits for the last to arrive. */
static struct sketch *three_ranks(const double durations[3][3])
{
    struct sketch *sketch = sketch_create(3);
    int last = 0;
    for (int from = 0; from < 3; from++) {
        for (int to = 0; to < 3; to++) {
            if (from == to)
                continue;
            const int receive = MESSAGE(NULL, from, 1, 1 + durations[from][to], .kind = "push",
                                        .key = "w", .peer = to, .bytes = MEGABYTE);
            if (sketch->events[receive].end > sketch->events[last].end)
                last = receive;
        }
    }
    ADD("wait", 0, 1, sketch->events[last].end, .after = last);
    return sketch;
}

static void a_slow_link_is_singled_out(void)
{
    static const struct {
        double durations[3][3];
        int rank, peer;
        const char *headline;
    } cases[] = {
        {{{0, 80, 80}, {80, 0, 80}, {80, 70, 0}}, NONE, NONE, "The link is the limit: 200 Mbit/s"},
        {{{0, 10, 10}, {10, 0, 80}, {10, 10, 0}},
         1,
         2,
         "from rank 1 to rank 2 is the limit: 100 M"},
        {{{0, 10, 10}, {10, 0, 80}, {10, 70, 0}}, 1, 2, "between rank 1 and rank 2"},
        {{{0, 10, 10}, {10, 0, 10}, {80, 80, 0}},
         2,
         NONE,
         "Rank 2's link is the limit: it sends 200"},
        /* Another link is slow by chance, and holds nobody up. */
        {{{0, 10, 20}, {10, 0, 10}, {10, 80, 0}}, 2, 1, "from rank 2 to rank 1 is the limit"},
        {{{0, 10, 25}, {80, 0, 80}, {10, 10, 0}}, 1, NONE, "Rank 1's link is the limit"},
        {{{0, 80, 10}, {10, 0, 10}, {10, 70, 0}},
         1,
         NONE,
         "Rank 1's link is the limit: 100 Mbit/s"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        set_context("case %zu", i);
        struct sketch *sketch = three_ranks(cases[i].durations);
        const struct verdict *verdict = verdict_on(sketch_analyse(sketch), CAUSE_SLOW_LINK);
        MENTIONS(verdict->headline, cases[i].headline);
        EQUAL(verdict->rank, cases[i].rank);
        EQUAL(verdict->peer, cases[i].peer);
        sketch_free(sketch);
    }
}

static void a_far_slower_rank_sets_the_rate(void)
{
    struct sketch *sketch =
        three_ranks((const double[3][3]){{0, 10, 10}, {10, 0, 10}, {12, 12, 0}});
    EQUAL(lround(sketch_analyse(sketch)->link_mbit), 1600);
    sketch_free(sketch);
    sketch = three_ranks((const double[3][3]){{0, 10, 10}, {10, 0, 10}, {80, 80, 0}});
    EQUAL(lround(sketch_analyse(sketch)->link_mbit), 200);
    sketch_free(sketch);
}

static void short_bursts_give_no_rate(void)
{
    struct sketch *sketch = three_ranks((const double[3][3]){{0, 2, 2}, {2, 0, 2}, {2, 2, 0}});
    const struct findings *findings = sketch_analyse(sketch);
    CHECK(isnan(findings->link_mbit) && isnan(findings->links[0].mbit));
    EQUAL(lround(findings->links[0].least_mbit), 4000);
    /* Megabytes are not blamed on latency just because the link is fast. */
    MENTIONS(verdict_on(findings, CAUSE_SLOW_LINK)->headline, "too short to tell its rate");
    sketch_free(sketch);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(the_right_order_has_no_inversion, ALONE),
        TEST(reversed_priorities_are_named, ALONE),
        TEST(an_inversion_that_holds_nothing_up_costs_nothing, ALONE),
        TEST(a_wait_for_another_store_hides_no_inversion, ALONE),
        TEST(fifo_is_named, ALONE),
        TEST(keys_that_are_needed_at_once_have_no_order, ALONE),
        TEST(a_wait_for_all_prevents_overlap, ALONE),
        TEST(a_slow_link_is_singled_out, ALONE),
        TEST(a_far_slower_rank_sets_the_rate, ALONE),
        TEST(short_bursts_give_no_rate, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
