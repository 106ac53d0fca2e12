/* Stalls, their blame and the critical path, on traces whose answers were worked out by hand. */
#include "tests/random.h"
#include "tests/report/sketch.h"

#include <math.h>

enum {
    STEPS = 6,
    QUEUED = 2,
    WIRE = 3,
    UPDATE = 4
};

/* Rank 0's request waits in the queue and travels to rank 1, which updates the key and replies. */
static void add_round(struct sketch *sketch, const int pushes[2])
{
    struct sketched_event *guest = &sketch->events[pushes[0]];
    struct sketched_event *owner = &sketch->events[pushes[1]];
    const double arrival = guest->start + QUEUED + WIRE;
    const int request = MESSAGE(NULL, 0, arrival - WIRE, arrival, QUEUED, .kind = "push",
                                .key = "w", .after = pushes[0], .peer = 1, .bytes = 100);
    const double updated = fmax(arrival, owner->start) + UPDATE;
    owner->end = updated;
    owner->ended_by = ADD("job", 1, updated - UPDATE, updated, .kind = "update", .key = "w",
                          .after = arrival > owner->start ? request : pushes[1]);
    guest->end = updated + WIRE;
    guest->ended_by = MESSAGE(NULL, 1, updated, guest->end, .kind = "reply", .key = "w",
                              .after = owner->ended_by, .peer = 0, .bytes = 100);
}

/* In each step a rank computes, pushes one key, and needs the result. */
static struct sketch *two_ranks(double compute_0, double compute_1, bool in_tasks)
{
    struct sketch *sketch = sketch_create(2);
    const double compute[] = {compute_0, compute_1};
    double free_at[2] = {0};
    int pushes[2] = {0};
    for (int step = 0; step < STEPS; step++) {
        for (int rank = 0; rank < 2; rank++) {
            const double computed = free_at[rank] + compute[rank];
            const int task = in_tasks ? ADD("task", rank, free_at[rank], computed,
                                            .after = pushes[rank], .need = pushes[rank])
                                      : 0;
            pushes[rank] = ADD("operation", rank, computed, .kind = "push", .key = "w",
                               .after = task, .need = task);
        }
        add_round(sketch, pushes);
        for (int rank = 0; rank < 2; rank++) {
            const struct sketched_event *push = &sketch->events[pushes[rank]];
            if (!in_tasks)
                ADD("wait", rank, push->start, push->end, .after = pushes[rank],
                    .need = pushes[rank]);
            else if (step == STEPS - 1)
                ADD("wait", rank, 0, push->end, .kind = "all", .after = pushes[rank]);
            ADD("step", rank, free_at[rank], push->end, .kind = "mark");
            free_at[rank] = push->end;
        }
    }
    return sketch;
}

static const struct stall *last_stall(const struct findings *findings, int rank)
{
    for (int32_t i = findings->stall_count - 1; i >= 0; i--)
        if (findings->stalls[i].rank == rank)
            return &findings->stalls[i];
    FAIL("rank %d has no stall", rank);
}

static void check_phases(const double *phases, double queued, double wire, double slower_rank,
                         double updating)
{
    IS_MS(phases[PHASE_QUEUED], queued);
    IS_MS(phases[PHASE_WIRE], wire);
    IS_MS(phases[PHASE_SLOWER_RANK], slower_rank);
    IS_MS(phases[PHASE_UPDATING], updating);
}

static void a_slow_rank_is_named(void)
{
    for (int in_tasks = 0; in_tasks < 2; in_tasks++) {
        set_context("in_tasks = %d", in_tasks);
        struct sketch *sketch = two_ranks(10, 30, in_tasks);
        const struct findings *findings = sketch_analyse(sketch);
        IS_MS(findings->steps.median, 30 + UPDATE);
        EQUAL(findings->stall_count, 2 * STEPS);
        const struct stall *stall = last_stall(findings, 0);
        check_phases(stall->phases, 0, WIRE, 17, UPDATE);
        EQUAL(stall->phase, PHASE_SLOWER_RANK);
        EQUAL(stall->blamed_rank, 1);
        MENTIONS(key_name(findings, stall->key), "w");
        check_phases(last_stall(findings, 1)->phases, 0, 0, 0, UPDATE);

        check_phases(findings->waiting.phases, 0, 1.5, 8.5, UPDATE);
        check_phases(findings->keys[0].blame.phases, 0, 1.5, 8.5, UPDATE);
        IS_MS(findings->ranks[0].compute, 10);
        IS_MS(findings->ranks[0].stalled, 24);
        IS_MS(findings->ranks[0].blamed.total, 0);
        IS_MS(findings->ranks[1].compute, 30);
        const struct verdict *verdict = &findings->verdicts[0];
        EQUAL(verdict->cause, CAUSE_SLOW_RANK);
        EQUAL(verdict->rank, 1);
        IS_MS(verdict->cost, 17);
        MENTIONS(verdict->headline, "Rank 1 computes 3.0 times as long");
        MENTIONS(verdict->advice, "host1");
        sketch_free(sketch);
    }
}

/* Rank 1 pushes while rank 0 still waits for the last reply: those 2 ms are the wire's. */
static void blame_passes_through_a_stalled_rank(void)
{
    for (int in_tasks = 0; in_tasks < 2; in_tasks++) {
        set_context("in_tasks = %d", in_tasks);
        struct sketch *sketch = two_ranks(10, 1, in_tasks);
        const struct findings *findings = sketch_analyse(sketch);
        check_phases(last_stall(findings, 0)->phases, QUEUED, 2 * WIRE, 0, UPDATE);
        check_phases(last_stall(findings, 1)->phases, QUEUED, WIRE + 2, 10, UPDATE);
        EQUAL(last_stall(findings, 1)->blamed_rank, 0);
        sketch_free(sketch);
    }
}

static void the_critical_path_crosses_ranks(void)
{
    const struct {
        int rank;
        double length;
        const char *what;
    } expected[] = {{0, 10, "compute"},
                    {0, QUEUED, "queued"},
                    {0, WIRE, "wire"},
                    {1, UPDATE, "updating"},
                    {1, WIRE, "wire"}};
    for (int in_tasks = 0; in_tasks < 2; in_tasks++) {
        struct sketch *sketch = two_ranks(10, 1, in_tasks);
        const struct findings *findings = sketch_analyse(sketch);
        EQUAL(findings->path_length, STEPS * COUNT(expected));
        for (int32_t i = 0; i < findings->path_length; i++) {
            set_context("in_tasks = %d, segment %d", in_tasks, i);
            const struct path_segment *segment = &findings->path[i];
            const size_t place = i % COUNT(expected);
            EQUAL(segment->rank, expected[place].rank);
            IS_MS(segment->when.end - segment->when.start, expected[place].length);
            MENTIONS(segment->is_compute ? "compute" : phase_id(segment->phase),
                     expected[place].what);
        }
        sketch_free(sketch);
    }
}

static void a_healthy_run_is_not_accused(void)
{
    struct sketch *sketch = two_ranks(200, 200, false);
    const struct findings *findings = sketch_analyse(sketch);
    EQUAL(findings->verdict_count, 1);
    EQUAL(findings->verdicts[0].cause, CAUSE_COMPUTE);
    MENTIONS(findings->verdicts[0].headline, "12.0 ms in a step of 212 ms");
    EQUAL(findings->inversion_count, 0);
    EQUAL(findings->warning_count, 0);
    CHECK(isnan(findings->link_mbit));
    sketch_free(sketch);
}

static void a_missing_rank_is_not_called_slow(void)
{
    struct sketch *sketch = two_ranks(10, 30, false);
    sketch->missing_ranks = 1;
    const struct findings *findings = sketch_analyse(sketch);
    check_phases(findings->waiting.phases, 0, WIRE, 21, 0);
    EQUAL(findings->verdicts[0].rank, 1);
    MENTIONS(findings->verdicts[0].advice, "cannot say");
    MENTIONS(findings->warnings[0], "lacks rank 1");
    sketch_free(sketch);
}

/* Rank 1's clock is behind by more than the wire takes. */
static void a_receive_may_seem_to_precede_its_send(void)
{
    struct sketch *sketch = two_ranks(10, 1, false);
    for (int id = 1; id <= sketch->count; id++) {
        const double error = sketch->events[id].rank == 0 ? WIRE + 1 : 0;
        sketch->events[id].start += error;
        sketch->events[id].end += error;
    }
    const struct findings *findings = sketch_analyse(sketch);
    IS_MS(findings->ranks[0].stalled, 12);
    IS_MS(findings->ranks[1].stalled, 21);
    IS_MS(last_stall(findings, 0)->phases[PHASE_UPDATING], UPDATE);
    sketch_free(sketch);
}

static int add_local_push(struct sketch *sketch, const char *key, double start, double end,
                          int task)
{
    const int push =
        ADD("operation", 0, start, end, .kind = "push", .key = key, .after = task, .need = task);
    const int job = ADD("job", 0, start, end, .kind = "update", .key = key, .after = push);
    sketch->events[push].ended_by = job;
    return push;
}

static void overlapping_waits_count_once(void)
{
    struct sketch *sketch = sketch_create(1);
    ADD("wait", 0, 10, 30, .after = add_local_push(sketch, "a", 5, 30, 0));
    ADD("wait", 0, 20, 50, .after = add_local_push(sketch, "b", 5, 50, 0));
    ADD("task", 0, 40, .end = 45);
    const struct findings *findings = sketch_analyse(sketch);
    IS_MS(findings->waiting.total, 35);
    MENTIONS(key_name(findings, findings->keys[0].key), "a");
    IS_MS(findings->keys[0].blame.total, 20);
    IS_MS(findings->keys[1].blame.total, 15);
    EQUAL(findings->verdicts[0].cause, CAUSE_UPDATES);
    sketch_free(sketch);
}

/* The caller computes the gradients itself, and has a task convert each new weight. */
static void a_held_task_is_no_stall_while_the_caller_computes(void)
{
    struct sketch *sketch = sketch_create(1);
    const int push = add_local_push(sketch, "w", 5, 30, 0);
    const int task = ADD("task", 0, 30, 32, .after = push, .need = push);
    ADD("wait", 0, 24, 33, .after = task, .need = task);
    const struct findings *findings = sketch_analyse(sketch);
    EQUAL(findings->stall_count, 1);
    IS_MS(findings->stalls[0].when.start, 24);
    IS_MS(findings->stalls[0].when.end, 30);
    sketch_free(sketch);
}

static void what_computes_the_gradients_is_asked_first(void)
{
    for (int in_tasks = 0; in_tasks < 2; in_tasks++) {
        set_context("in_tasks = %d", in_tasks);
        struct sketch *sketch = sketch_create(1);
        const int backward = in_tasks ? ADD("task", 0, 0, .end = 5) : 0;
        const int for_task = add_local_push(sketch, "t", 5, in_tasks ? 30 : 20, backward);
        const int for_caller = add_local_push(sketch, "c", 5, in_tasks ? 20 : 30, backward);
        const double let_go = sketch->events[for_task].end;
        ADD("task", 0, let_go, let_go, .after = for_task, .need = backward);
        ADD("wait", 0, 5, sketch->events[for_caller].end, .after = for_caller);
        const struct findings *findings = sketch_analyse(sketch);
        MENTIONS(key_name(findings, findings->keys[0].key), in_tasks ? "t" : "c");
        IS_MS(findings->keys[0].blame.total, 25);
        IS_MS(findings->keys[1].blame.total, 0);
        sketch_free(sketch);
    }
}

static void only_the_store_makes_a_gap_between_tasks_a_stall(void)
{
    struct sketch *sketch = sketch_create(1);
    const int first = ADD("task", 0, 0, .end = 10);
    const int push = add_local_push(sketch, "w", 10, 14, first);
    /* The update has the only worker; then the worker is slow to wake. */
    const int second = ADD("task", 0, 14, 20, .queued = 4, .after = first, .need = first);
    const int third = ADD("task", 0, 23, 30, .queued = 2, .after = second, .need = second);
    ADD("wait", 0, 0, 31, .kind = "all", .after = add_local_push(sketch, "v", 30, 31, third),
        .need = push);
    const struct findings *findings = sketch_analyse(sketch);
    EQUAL(findings->stall_count, 2);
    check_phases(findings->stalls[0].phases, 0, 0, 0, 4);
    MENTIONS(key_name(findings, findings->stalls[0].key), "w");
    IS_MS(findings->stalls[1].when.start, 30);
    sketch_free(sketch);
}

static void damage(struct sketch *sketch, struct sketched_event *event, struct random *random)
{
    static const char *const categories[] = {"task",    "job",  "operation", "send",
                                             "receive", "wait", "span",      "step"};
    const int other = random_below(random, sketch->count + 1);
    switch (random_below(random, 8)) {
    case 0:
        event->after = other;
        break;
    case 1:
        event->ended_by = other;
        break;
    case 2:
        event->need = other;
        break;
    case 3:
        event->end = event->start;
        break;
    case 4:
        event->queued = sketch->events[other].end;
        break;
    case 5:
        event->end += sketch->events[other].end;
        event->bytes = (int64_t)other << 16;
        break;
    case 6:
        event->category = RANDOM_ITEM(random, categories);
        break;
    default:
        event->rank = 1 - event->rank;
        event->key = other % 2 ? "other" : NULL;
    }
}

/* sketch_analyse() has the checks. */
static void damaged_traces_give_consistent_findings(void)
{
    for (uint64_t seed = 1; seed <= 300; seed++) {
        set_context("seed %d", (int)seed);
        struct random random = {seed};
        struct sketch *sketch = two_ranks(10, random_below(&random, 30), seed % 2);
        for (uint64_t i = 0; i < seed; i++)
            damage(sketch, &sketch->events[1 + random_below(&random, sketch->count)], &random);
        sketch_analyse(sketch);
        sketch_free(sketch);
    }
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(a_slow_rank_is_named, ALONE),
        TEST(blame_passes_through_a_stalled_rank, ALONE),
        TEST(the_critical_path_crosses_ranks, ALONE),
        TEST(a_healthy_run_is_not_accused, ALONE),
        TEST(a_missing_rank_is_not_called_slow, ALONE),
        TEST(a_receive_may_seem_to_precede_its_send, ALONE),
        TEST(overlapping_waits_count_once, ALONE),
        TEST(a_held_task_is_no_stall_while_the_caller_computes, ALONE),
        TEST(what_computes_the_gradients_is_asked_first, ALONE),
        TEST(only_the_store_makes_a_gap_between_tasks_a_stall, ALONE),
        TEST(damaged_traces_give_consistent_findings, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
