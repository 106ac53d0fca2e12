/* The bound and the predictions, against closed forms. Times are milliseconds. */
#include "tests/report/ideal_run.h"

#include "examples/common/random.h"
#include "tests/harness.h"
#include "tools/report/forecast.h"

#include <math.h>
#include <string.h>

#define MEGABYTE 1000000
#define NO_LIMIT 1e12 /* Mbit/s */

/* A step computes for 24 ms. At 80 Mbit/s a layer takes 100 ms on the link of two ranks. */
static struct workload four_layers(void)
{
    return (struct workload){.ranks = 2,
                             .workers = 2,
                             .steps = 5,
                             .layers = 4,
                             .forward = 2,
                             .backward = 4,
                             .bytes = MEGABYTE,
                             .slices = 8,
                             .slowdown = 1,
                             .schedule = "priority",
                             .store = "dist_sync#1"};
}

static struct forecast forecast_of(const struct workload *workload, double link_mbit, int ranks)
{
    struct ideal_run *run = ideal_run_create(workload);
    struct forecast forecast;
    OK(forecast_make(&run->findings, link_mbit, ranks, &forecast));
    ideal_run_free(run);
    return forecast;
}

static struct prediction predict(const struct workload *workload, double link_mbit, int ranks)
{
    struct forecast forecast = forecast_of(workload, link_mbit, ranks);
    CHECK(!forecast.why_not);
    forecast_free(&forecast);
    return forecast.asked;
}

#define TAKES(time, ms) check_time(HERE, #time, time, ms)

static void check_time(struct place place, const char *text, double time, double ms)
{
    if (!(fabs(time / 1000 - ms) < 1e-3))
        fail_at(place, "%s is %.4f ms, not %.4f", text, time / 1000, ms);
}

/* As in docs/performance.md. */
static double bound_of_layers(const struct workload *workload, double link_mbit, int ranks)
{
    const double transfer = 2.0 * (ranks - 1) / ranks * 8e-3 * (double)workload->bytes / link_mbit;
    const double layer = workload->forward + workload->backward;
    double bound = workload->layers * layer;
    for (int k = 0; k < workload->layers; k++)
        bound = fmax(bound, (workload->layers - k) * layer + (k + 1) * transfer);
    return bound;
}

static void the_bound_is_that_of_the_manual(void)
{
    static const char *const schedules[] = {"priority", "fifo", "serial"};
    for (size_t i = 0; i < 2 * COUNT(schedules); i++) {
        struct workload workload = four_layers();
        workload.schedule = schedules[i / 2];
        workload.as_tasks = i % 2;
        set_context("%s, tasks %d", workload.schedule, workload.as_tasks);
        struct forecast forecast = forecast_of(&workload, NAN, 0);
        TAKES(forecast.bound, 38);
        EQUAL(forecast.asked.ranks, 0);
        for (int32_t j = 0; j < forecast.grid_rows * forecast.grid_columns; j++) {
            const struct prediction *point = &forecast.grid[j];
            TAKES(point->bound, bound_of_layers(&workload, point->link_mbit, point->ranks));
        }
        forecast_free(&forecast);
    }
}

static void each_schedule_takes_its_time_on_a_slow_link(void)
{
    for (int as_tasks = 0; as_tasks < 2; as_tasks++) {
        struct workload workload = four_layers();
        workload.as_tasks = as_tasks;
        set_context("tasks %d", as_tasks);
        TAKES(predict(&workload, 80, 0).step, 4 + 400 + 2);
        TAKES(predict(&workload, 80, 4).step, 4 + 600 + 2);
        workload.schedule = "fifo";
        TAKES(predict(&workload, 80, 0).step, 4 + 400 + 8);
        workload.schedule = "priority";
        workload.waits_for_all = true;
        TAKES(predict(&workload, 80, 0).step, 4 + 400 + 8);
    }
    struct workload workload = four_layers();
    workload.schedule = "serial";
    TAKES(predict(&workload, 80, 0).step, 24 + 400);
}

static void a_fast_link_leaves_computation_and_a_round_trip(void)
{
    struct workload workload = four_layers();
    TAKES(predict(&workload, NO_LIMIT, MOST_PREDICTED_RANKS).step, 24);
    workload.latency = 1.5;
    TAKES(predict(&workload, NO_LIMIT, 0).step, 24 + 3);
    TAKES(predict(&workload, 80, 1).step, 24);
}

/* At 2 Gbit/s a layer's requests take 2 ms, and so do its replies. */
static void replies_wait_for_the_commit(void)
{
    struct workload workload = four_layers();
    workload.layers = 2;
    workload.forward = 0.5;
    workload.backward = 10;
    TAKES(predict(&workload, 2000, 0).step, 20 + 4 + 1);
    workload.style = STYLE_COMMIT;
    TAKES(predict(&workload, 2000, 0).step, 20 + 2 + 4 + 1);
}

static void a_key_of_one_slice_loads_one_link(void)
{
    struct workload workload = four_layers();
    workload.layers = 1;
    workload.slices = 1;
    TAKES(predict(&workload, 80, 2).step, 6 + 2 * 100);
    TAKES(predict(&workload, 80, 8).step, 6 + 2 * 7 * 100);
    workload.slices = 8;
    TAKES(predict(&workload, 80, 8).step, 6 + 2 * 7 * 12.5);
    TAKES(predict(&workload, 80, 64).step, 6 + 2 * 63 * 12.5);
}

/* Of 8 keys with 16 slices each, 64 ranks own two slices on average, and some own three or four. */
static void too_few_slices_are_explained(void)
{
    struct workload workload = four_layers();
    workload.layers = 8;
    workload.slices = 16;
    struct forecast forecast = forecast_of(&workload, 80, MOST_PREDICTED_RANKS);
    CHECK(forecast.uneven_owners && strstr(forecast.uneven_owners, "From 64 ranks on"));
    CHECK(forecast.asked.step > 1000 * (MOST_PREDICTED_RANKS - 1) * 100.0 / 16);
    forecast_free(&forecast);

    workload.slices = MOST_PREDICTED_RANKS;
    forecast = forecast_of(&workload, 80, MOST_PREDICTED_RANKS);
    CHECK(!forecast.uneven_owners && forecast.asked.step < 1.01 * forecast.asked.bound);
    forecast_free(&forecast);
}

/* Delays that strike now and then are in the mean computation, and not in a typical step's. */
static void the_bound_lies_between_the_computation_and_the_step(void)
{
    static const double step_and_bound[][2] = {{60, 50}, {45, 45}, {30, 30}};
    const struct workload workload = four_layers();
    struct ideal_run *run = ideal_run_create(&workload);
    run->findings.compute = 50000;
    for (size_t i = 0; i < COUNT(step_and_bound); i++) {
        run->findings.steps.median = 1000 * step_and_bound[i][0];
        struct forecast forecast;
        OK(forecast_make(&run->findings, NO_LIMIT, 0, &forecast));
        TAKES(forecast.bound, step_and_bound[i][1]);
        TAKES(forecast.asked.step, step_and_bound[i][1]);
        forecast_free(&forecast);
    }
    ideal_run_free(run);
}

/* A pull follows the last push, and the rows spread over any number of ranks. */
static void rows_travel_one_way_at_a_time(void)
{
    struct workload workload = four_layers();
    workload.layers = 1;
    workload.style = STYLE_ROWS;
    TAKES(predict(&workload, 80, 2).step, 6 + 100);
    TAKES(predict(&workload, 80, 100).step, 6 + 2 * 99);
    TAKES(predict(&workload, 80, 100).bound, 6 + 2 * 99);
}

/* The slow rank finds the other's requests waiting, so it needs only its own to get through. */
static void a_slow_rank_sets_the_pace(void)
{
    struct workload workload = four_layers();
    workload.layers = 1;
    workload.slowdown = 10;
    TAKES(predict(&workload, NO_LIMIT, 0).step, 60);
    const struct prediction prediction = predict(&workload, 1000, 0);
    TAKES(prediction.bound, 60 + 4);
    TAKES(prediction.step, 60 + 4 + 1); /* and the reply to the last of four slices */
}

static void updates_take_their_time_from_a_shared_core(void)
{
    struct workload workload = four_layers();
    workload.update = 1;
    TAKES(predict(&workload, NO_LIMIT, 0).step, 24 + 0.5); /* the last, on two workers */
    workload.workers = 1;
    TAKES(predict(&workload, NO_LIMIT, 0).step, 24 + 4);
    TAKES(predict(&workload, NO_LIMIT, 0).bound, 24);
}

static void one_process_predicts_a_job(void)
{
    struct workload workload = four_layers();
    workload.ranks = 1;
    workload.store = "local#1";
    workload.layers = 1;
    struct ideal_run *run = ideal_run_create(&workload);
    run->findings.link_mbit = NAN;
    struct forecast forecast;
    OK(forecast_make(&run->findings, NAN, 8, &forecast));
    TAKES(forecast.as_run.step, 6);
    CHECK(forecast.assumed && isnan(forecast.as_run.link_mbit));
    CHECK(forecast.asked.link_mbit == 10000);
    TAKES(forecast.asked.step, 6 + 2 * 7 * 0.1 / 0.95 + 2 * 0.1);
    forecast_free(&forecast);
    ideal_run_free(run);

    workload.ranks = 2;
    TAKES(predict(&workload, 80, 8).step, 6); /* each rank has a store of its own */
}

static void rates_are_nominal(void)
{
    static const double payload_and_nominal[][2] = {{941, 1000}, {2480, 2500}, {665, 700}};
    const struct workload workload = four_layers();
    struct ideal_run *run = ideal_run_create(&workload);
    for (size_t i = 0; i < COUNT(payload_and_nominal); i++) {
        const double payload = run->findings.link_mbit = payload_and_nominal[i][0];
        struct forecast forecast;
        OK(forecast_make(&run->findings, payload_and_nominal[i][1] / 10, 0, &forecast));
        EQUAL(lround(forecast.as_run.link_mbit), payload_and_nominal[i][1]);
        TAKES(forecast.bound, bound_of_layers(&workload, payload, 2));
        TAKES(forecast.asked.bound, bound_of_layers(&workload, payload / 10, 2));
        forecast_free(&forecast);
    }
    ideal_run_free(run);
}

static void check_grid(const struct forecast *forecast)
{
    int found = 0;
    for (int32_t i = 0; i < forecast->grid_rows * forecast->grid_columns; i++) {
        const struct prediction *point = &forecast->grid[i];
        const struct prediction *const named[] = {&forecast->as_run, &forecast->asked};
        for (size_t j = 0; j < COUNT(named); j++)
            found += point->ranks == named[j]->ranks && point->link_mbit == named[j]->link_mbit &&
                     point->step == named[j]->step;
        if (i % forecast->grid_columns > 0)
            CHECK(point->link_mbit > point[-1].link_mbit && point->step < point[-1].step * 1.001);
        if (i >= forecast->grid_columns)
            CHECK(point->bound >= point[-forecast->grid_columns].bound);
    }
    EQUAL(found, 2);
}

static void a_faster_link_is_never_slower(void)
{
    for (int i = 0; i < 6; i++) {
        struct workload workload = four_layers();
        workload.style = (enum style)(i / 2);
        workload.as_tasks = i % 2;
        workload.latency = 0.3;
        workload.update = 0.2;
        set_context("style %d, tasks %d", workload.style, workload.as_tasks);
        struct forecast forecast = forecast_of(&workload, 333, 7);
        CHECK(forecast.grid_rows > 10 && forecast.grid_columns > 10);
        check_grid(&forecast);
        forecast_free(&forecast);
    }
}

static void thousands_of_keys_get_a_coarser_grid(void)
{
    struct workload workload = four_layers();
    workload.layers = 3000;
    workload.steps = 3;
    struct forecast forecast = forecast_of(&workload, 80, 4);
    check_grid(&forecast);
    CHECK(forecast.grid_rows * forecast.grid_columns < 100);
    const double expected = 1000 * bound_of_layers(&workload, 80, 4);
    CHECK(forecast.asked.bound <= expected && forecast.asked.bound > 0.99 * expected);
    CHECK(forecast.asked.step < 1.01 * expected);
    forecast_free(&forecast);
}

static void a_huge_step_gets_only_a_bound(void)
{
    struct workload workload = four_layers();
    workload.ranks = 1;
    workload.layers = 50000;
    workload.steps = 3;
    struct forecast forecast = forecast_of(&workload, NAN, 0);
    CHECK(forecast.why_not && forecast.grid_rows == 0);
    TAKES(forecast.bound, 6 * 50000);
}

static void too_little_is_explained(void)
{
    struct workload workload = four_layers();
    workload.steps = 2;
    struct forecast forecast = forecast_of(&workload, 80, 4);
    CHECK(forecast.why_not && isnan(forecast.bound) && forecast.grid_rows == 0);

    struct ideal_run *run = ideal_run_create(&workload);
    INVALID(forecast_make(&run->findings, 0, 2, &forecast));
    INVALID(forecast_make(&run->findings, NAN, MOST_PREDICTED_RANKS + 1, &forecast));
    ERROR_MENTIONS("1024");
    ideal_run_free(run);
}

static int32_t below(struct random *random, int32_t limit)
{
    return (int32_t)(random_next(random) % (uint64_t)limit);
}

/* Keeps only what trace.h promises. */
static void damage(struct trace *trace, struct random *random)
{
    static const int64_t sizes[] = {INT64_MIN, -1, 0, 1, INT64_MAX};
    static const double times[] = {-1e15, 0, 1e-9, 1e15};
    struct event *event = &trace->events[below(random, trace->event_count)];
    const struct {
        int32_t *field;
        int32_t least;
        int32_t end;
    } indices[] = {{&event->after, NONE, trace->event_count},
                   {&event->ended_by, NONE, trace->event_count},
                   {&trace->needs[event->first_need], 0, trace->event_count},
                   {&event->need_count, 0, 2},
                   {&event->key, NONE, trace->key_count},
                   {&event->kind, 0, trace->text_count},
                   {&event->name, 0, trace->text_count},
                   {&event->thread, NONE, 3},
                   {&event->priority, INT32_MIN, INT32_MIN + 2}};
    const int32_t i = below(random, COUNT(indices));
    *indices[i].field = indices[i].least + below(random, indices[i].end - indices[i].least);
    int64_t *const amounts[] = {&event->bytes, &event->out_bytes, &event->slices};
    *amounts[below(random, COUNT(amounts))] = sizes[below(random, COUNT(sizes))];
    if (below(random, 4) == 0)
        event->end += fabs(times[below(random, COUNT(times))]);
    if (below(random, 8) == 0)
        event->submitted += times[below(random, COUNT(times))];
    if (below(random, 8) == 0)
        event->category = (enum category)below(random, CATEGORY_COUNT);
}

static void damage_gives_an_answer(void)
{
    for (int seed = 0; seed < 48; seed++) {
        set_context("seed %d", seed);
        struct random random = {(uint64_t)seed};
        struct workload workload = four_layers();
        workload.style = (enum style)(seed % 3);
        workload.as_tasks = below(&random, 2);
        workload.workers = 1 + below(&random, 2);
        workload.schedule = below(&random, 3) ? "priority" : "serial";
        struct ideal_run *run = ideal_run_create(&workload);
        for (int i = below(&random, 200); i >= 0; i--)
            damage(&run->trace, &random);
        struct forecast forecast;
        OK(forecast_make(&run->findings, 0.001, 5, &forecast));
        CHECK(forecast.why_not || (isfinite(forecast.asked.step) && forecast.bound >= 0));
        forecast_free(&forecast);
        ideal_run_free(run);
    }
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(the_bound_is_that_of_the_manual, ALONE),
        TEST(each_schedule_takes_its_time_on_a_slow_link, ALONE),
        TEST(a_fast_link_leaves_computation_and_a_round_trip, ALONE),
        TEST(replies_wait_for_the_commit, ALONE),
        TEST(a_key_of_one_slice_loads_one_link, ALONE),
        TEST(too_few_slices_are_explained, ALONE),
        TEST(the_bound_lies_between_the_computation_and_the_step, ALONE),
        TEST(rows_travel_one_way_at_a_time, ALONE),
        TEST(a_slow_rank_sets_the_pace, ALONE),
        TEST(updates_take_their_time_from_a_shared_core, ALONE),
        TEST(one_process_predicts_a_job, ALONE),
        TEST(rates_are_nominal, ALONE),
        TEST(a_faster_link_is_never_slower, ALONE),
        TEST(thousands_of_keys_get_a_coarser_grid, ALONE),
        TEST(a_huge_step_gets_only_a_bound, ALONE),
        TEST(too_little_is_explained, ALONE),
        TEST(damage_gives_an_answer, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
