/* Which steps are analysed. */
#include "tests/report/sketch.h"

/* Adds steps of the given lengths one after another, with a push of "w" in each if it `pushes`. */
static void add_steps(struct sketch *sketch, struct sketched_event step, bool pushes,
                      const double *lengths, size_t count)
{
    step.category = "step";
    for (size_t i = 0; i < count; i++) {
        step.end = step.start + lengths[i];
        if (step.kind)
            sketch_add(sketch, step);
        if (pushes)
            ADD("operation", step.rank, step.start + 1, step.start + 2, .kind = "push", .key = "w",
                .bytes = 1000);
        step.start = step.end;
    }
}

#define STEPS(step, pushes, ...)                                                                   \
    add_steps(sketch, step, pushes, (double[]){__VA_ARGS__}, COUNT(((double[]){__VA_ARGS__})))

static const struct sketched_event training = {.name = "train", .kind = "mark"};

static void the_warm_up_is_left_out(void)
{
    struct sketch *sketch = sketch_create(1);
    STEPS(training, true, 90, 25, 10, 12, 8, 10, 11, 9);
    const struct steps *steps = &sketch_analyse(sketch)->steps;
    EQUAL(steps->source, STEPS_MARKED);
    EQUAL(steps->count, 6);
    IS_MS(steps->of_rank[0].items[0].start, 115);
    IS_MS(steps->median, 10);
    IS_MS(steps->shortest, 8);
    IS_MS(steps->longest, 12);
    IS_MS(steps->typical.end - steps->typical.start, 10);
    sketch_free(sketch);
}

static void ranks_number_their_steps_alike(void)
{
    struct sketch *sketch = sketch_create(2);
    struct sketched_event on_rank_1 = training;
    on_rank_1.rank = 1;
    STEPS(training, true, 90, 25, 10, 10, 10, 10, 10, 10);
    STEPS(on_rank_1, true, 105, 10, 4, 19, 9, 9, 9, 9);
    const struct steps *steps = &sketch_analyse(sketch)->steps;
    EQUAL(steps->of_rank[0].numbers[0], 3);
    EQUAL(steps->of_rank[1].numbers[0], 2);
    IS_MS(steps->median, 10);
    IS_MS(steps->shortest, 4);
    IS_MS(steps->longest, 19);
    sketch_free(sketch);
}

static void evaluation_is_not_training(void)
{
    struct sketch *sketch = sketch_create(1);
    STEPS(training, true, 10, 10, 10, 25, 10, 10, 10, 10);
    const struct sketched_event evaluation = {.start = 40, .name = "evaluate", .kind = "mark"};
    STEPS(evaluation, false, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1);
    const struct findings *findings = sketch_analyse(sketch);
    EQUAL(findings->steps.count, 6);
    IS_MS(findings->compute, 10);
    MENTIONS(findings->warnings[0], "One step of 25.0 ms is left out");
    sketch_free(sketch);
}

static void rare_long_steps_are_kept_if_only_they_push(void)
{
    struct sketch *sketch = sketch_create(1);
    STEPS(training, false, 10, 10, 10, 10, 10, 10, 50, 10, 10, 10, 10, 10, 50);
    ADD("operation", 0, 65, 110, .kind = "push", .key = "w");
    ADD("operation", 0, 165, 210, .kind = "push", .key = "w");
    const struct findings *findings = sketch_analyse(sketch);
    EQUAL(findings->steps.count, 12);
    EQUAL(findings->warning_count, 0);
    sketch_free(sketch);
}

static void marks_go_before_commits(void)
{
    for (int is_marked = 0; is_marked < 2; is_marked++) {
        struct sketch *sketch = sketch_create(1);
        const struct sketched_event commit = {.kind = "commit"};
        STEPS(commit, true, 10, 10, 10, 10, 10, 10);
        if (is_marked)
            STEPS(training, false, 20, 20, 20);
        const struct steps *steps = &sketch_analyse(sketch)->steps;
        EQUAL(steps->source, is_marked ? STEPS_MARKED : STEPS_COMMITTED);
        IS_MS(steps->median, is_marked ? 20 : 10);
        sketch_free(sketch);
    }
}

static void steps_are_inferred_from_the_largest_key(void)
{
    struct sketch *sketch = sketch_create(1);
    const struct sketched_event unmarked = {0};
    STEPS(unmarked, true, 30, 10, 10, 10, 10);
    for (int i = 0; i < 20; i++)
        ADD("operation", 0, 3 * i, 3 * i + 1, .kind = "push", .key = "loss", .bytes = 4);
    const struct findings *findings = sketch_analyse(sketch);
    EQUAL(findings->steps.source, STEPS_INFERRED);
    EQUAL(findings->steps.count, 3);
    IS_MS(findings->steps.median, 10);
    MENTIONS(findings->warnings[0], "key 'w'");
    sketch_free(sketch);
}

static void ranks_may_differ_and_drop_events(void)
{
    struct sketch *sketch = sketch_create(3);
    sketch->complete_from = 15;
    STEPS(training, true, 10, 10, 10, 10, 10, 10, 10, 10);
    const struct sketched_event slower = {.rank = 1, .name = "train", .kind = "mark"};
    STEPS(slower, true, 20, 20, 20, 20);
    const struct findings *findings = sketch_analyse(sketch);
    EQUAL(findings->steps.of_rank[0].count, 5);
    EQUAL(findings->steps.of_rank[1].count, 2);
    EQUAL(findings->steps.of_rank[2].count, 0);
    EQUAL(findings->steps.count, 5);
    IS_MS(findings->steps.median, 20);
    IS_MS(findings->compute, 15);
    MENTIONS(findings->warnings[0], "7 events were dropped");
    sketch_free(sketch);
}

static void a_trace_without_steps_is_one(void)
{
    struct sketch *sketch = sketch_create(2);
    ADD("task", 0, 5, .end = 40);
    const struct findings *findings = sketch_analyse(sketch);
    EQUAL(findings->steps.source, STEPS_NONE);
    IS_MS(findings->steps.median, 40);
    MENTIONS(findings->warnings[0], "counts as one step");
    sketch_free(sketch);
}

static void an_empty_trace_says_so(void)
{
    struct sketch *sketch = sketch_create(2);
    const struct findings *findings = sketch_analyse(sketch);
    EQUAL(findings->steps.count, 0);
    EQUAL(findings->path_length, 0);
    MENTIONS(findings->verdicts[0].headline, "no work");
    sketch_free(sketch);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(the_warm_up_is_left_out, ALONE),
        TEST(ranks_number_their_steps_alike, ALONE),
        TEST(evaluation_is_not_training, ALONE),
        TEST(rare_long_steps_are_kept_if_only_they_push, ALONE),
        TEST(marks_go_before_commits, ALONE),
        TEST(steps_are_inferred_from_the_largest_key, ALONE),
        TEST(ranks_may_differ_and_drop_events, ALONE),
        TEST(a_trace_without_steps_is_one, ALONE),
        TEST(an_empty_trace_says_so, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
