/* starkv bench overlap
 *
 * A round runs the workload once in each mode, from the same first weights. A run's time is the
 * median of its steps on the slowest rank, and a result is the median of its rounds. */
#include "examples/common/job.h"
#include "examples/common/options.h"
#include "examples/common/timing.h"
#include "examples/common/try.h"
#include "tools/commands.h"
#include "tools/linear_stack.h"
#include "tools/link_rate.h"
#include "tools/record.h"
#include "tools/statistics.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    WARM_UP_STEPS = 2,
    MAX_STEPS = 100,
    MAX_ROUNDS = 100
};

/* What a round measures. All but the bound are modes of running. */
enum series {
    COMPUTE,
    BOUND,
    PRIORITY,
    FIFO,
    SERIAL,
    SERIES_COUNT
};

static const char *const series_names[SERIES_COUNT] = {"compute", "bound", "priority", "fifo",
                                                       "serial"};

static const skv_schedule schedules[SERIES_COUNT] = {
    [PRIORITY] = SKV_SCHEDULE_PRIORITY, [FIFO] = SKV_SCHEDULE_FIFO, [SERIAL] = SKV_SCHEDULE_SERIAL};

struct settings {
    int64_t layers;
    int64_t width;
    int64_t batch;
    int64_t steps;
    int64_t rounds;
    double link_mbit; /* NAN until it is given or measured; one rank has none */
    bool json;
};

struct benchmark {
    struct settings settings;
    struct job job;
    struct linear_stack stack;
    struct layer_times step_times[MAX_STEPS]; /* of the last run */
    double round_ms[SERIES_COUNT][MAX_ROUNDS];
    bool has_checksum;
    uint32_t checksum; /* of the weights after a run */
};

/* A step is timed from one backward pass to the next. It then holds one whole exchange, because a
 * forward pass ends only after every weight has come back. A null store means no exchange. */
static skv_status time_steps(struct benchmark *bench, skv_store *store, double *median_ms)
{
    const struct settings *settings = &bench->settings;
    double step_ms[MAX_STEPS];
    TRY(stack_forward(&bench->stack, &bench->step_times[0]));
    for (int64_t step = -WARM_UP_STEPS; step < settings->steps; step++) {
        const int64_t slot = step < 0 ? 0 : step;
        const double start = wall_ms();
        TRY(stack_backward(&bench->stack, store, &bench->step_times[slot]));
        TRY(stack_forward(&bench->stack, &bench->step_times[slot]));
        step_ms[slot] = wall_ms() - start;
    }
    *median_ms = summarise(step_ms, (size_t)settings->steps).median;
    /* Keeps a fast rank's next work away from a slow rank's last step. */
    return skv_barrier(bench->job.store);
}

/* How long a layer's bytes occupy a rank's link in one direction, as in a ring all-reduce. */
static double layer_transfer_ms(const struct benchmark *bench)
{
    const double ranks = bench->job.ranks;
    const double width = (double)bench->settings.width;
    const double bits = 2 * (ranks - 1) / ranks * width * width * sizeof(float) * 8;
    return ranks > 1 ? bits / (bench->settings.link_mbit * 1e3) : 0;
}

/* Whatever the schedule, layers 0 to k cannot leave before gradient k exists, and once the last of
 * them is back the forward pass has at least the layers from k on to go. Uses the last run's
 * times. */
static double link_bound_ms(const struct benchmark *bench)
{
    const size_t steps = (size_t)bench->settings.steps;
    double bound_ms = 0;
    double forward_from_k_ms = 0;
    for (int k = bench->stack.depth - 1; k >= 0; k--) {
        double ready_ms[MAX_STEPS];
        double forward_ms[MAX_STEPS];
        for (size_t step = 0; step < steps; step++) {
            ready_ms[step] = bench->step_times[step].gradient_ready_ms[k];
            forward_ms[step] = bench->step_times[step].forward_ms[k];
        }
        forward_from_k_ms += summarise(forward_ms, steps).median;
        bound_ms = fmax(bound_ms, summarise(ready_ms, steps).median +
                                      (k + 1) * layer_transfer_ms(bench) + forward_from_k_ms);
    }
    return bound_ms;
}

static skv_status check_weights(struct benchmark *bench, enum series mode)
{
    uint32_t checksum = 0;
    TRY(job_agree(&bench->job, stack_checksum(&bench->stack, &checksum)));
    TRY(job_require_same(&bench->job, checksum, "weights"));
    if (bench->has_checksum && checksum != bench->checksum)
        return skv_fail(SKV_ERR_MISMATCH, "a %s run gave other weights than the first priority run",
                        series_names[mode]);
    bench->has_checksum = true;
    bench->checksum = checksum;
    return SKV_OK;
}

static skv_status run_schedule(struct benchmark *bench, enum series mode, double *step_ms)
{
    TRY(skv_runtime_set_schedule(bench->job.runtime, schedules[mode]));
    TRY(time_steps(bench, bench->job.store, step_ms));
    TRY(skv_runtime_set_schedule(bench->job.runtime, SKV_SCHEDULE_PRIORITY));
    TRY(check_weights(bench, mode));
    return stack_reset(&bench->stack);
}

static skv_status run_round(struct benchmark *bench, int64_t round)
{
    double ms[SERIES_COUNT] = {0};
    TRY(time_steps(bench, NULL, &ms[COMPUTE]));
    ms[BOUND] = fmax(ms[COMPUTE], link_bound_ms(bench));
    for (enum series mode = PRIORITY; mode <= SERIAL; mode++)
        TRY(run_schedule(bench, mode, &ms[mode]));
    TRY(job_max(&bench->job, ms, SERIES_COUNT));
    for (int series = 0; series < SERIES_COUNT; series++)
        bench->round_ms[series][round] = ms[series];

    if (bench->job.rank == 0 && !bench->settings.json) {
        fprintf(stderr, "round %" PRId64 "/%" PRId64 ":", round + 1, bench->settings.rounds);
        for (int series = 0; series < SERIES_COUNT; series++)
            fprintf(stderr, "  %s %.1f", series_names[series], ms[series]);
        fputs(" ms\n", stderr);
    }
    return SKV_OK;
}

static void print_results(struct benchmark *bench)
{
    const struct settings *settings = &bench->settings;
    struct record record = record_begin(settings->json);
    record_integer(&record, "ranks", bench->job.ranks);
    record_integer(&record, "layers", settings->layers);
    record_integer(&record, "width", settings->width);
    record_integer(&record, "batch", settings->batch);
    record_integer(&record, "steps", settings->steps);
    record_integer(&record, "rounds", settings->rounds);
    record_number(&record, "link_mbit", settings->link_mbit);

    char text[32];
    struct summary results[SERIES_COUNT];
    for (int series = 0; series < SERIES_COUNT; series++) {
        results[series] = summarise(bench->round_ms[series], (size_t)settings->rounds);
        record_times(&record, series_names[series], results[series]);
    }
    record_number(&record, "priority_over_bound", results[PRIORITY].median / results[BOUND].median);
    record_number(&record, "serial_over_priority",
                  results[SERIAL].median / results[PRIORITY].median);
    snprintf(text, sizeof text, "%08" PRIx32, bench->checksum);
    record_text(&record, "checksum", text);
    record_end(&record);
}

static skv_status run(struct benchmark *bench)
{
    struct settings *settings = &bench->settings;
    const struct job *job = &bench->job;
    TRY(skv_runtime_set_schedule(job->runtime, SKV_SCHEDULE_PRIORITY));
    if (job->ranks > 1 && isnan(settings->link_mbit))
        TRY(link_rate_measure(job, &settings->link_mbit));
    TRY(stack_create(job, (int)settings->layers, (int)settings->width, (int)settings->batch,
                     &bench->stack));
    TRY(stack_reset(&bench->stack));
    for (int64_t round = 0; round < settings->rounds; round++)
        TRY(run_round(bench, round));
    if (job->rank == 0)
        print_results(bench);
    return SKV_OK;
}

static struct settings parse_settings(const char *program, int argc, char **argv)
{
    struct settings settings = {
        .layers = 8, .width = 1024, .batch = 384, .steps = 5, .rounds = 5, .link_mbit = NAN};
    const struct option_spec options[] = {
        {"layers", "N", "layers", .integer = &settings.layers, .min = 1, .max = STACK_MAX_LAYERS},
        {"width", "N", "a layer has N x N float32 weights", .integer = &settings.width, .min = 1,
         .max = 32768},
        {"batch", "N", "rows on each rank", .integer = &settings.batch, .min = 1, .max = 32768},
        {"steps", "N", "timed steps in a run, after the warm-up", .integer = &settings.steps,
         .min = 1, .max = MAX_STEPS},
        {"rounds", "N", "runs of each mode", .integer = &settings.rounds, .min = 1,
         .max = MAX_ROUNDS},
        {"link-mbit", "RATE", "the link's Mbit/s, for the bound (default: measure it)",
         .number = &settings.link_mbit, .min = 0.001, .max = 1e9},
        JSON_OPTION(&settings.json),
        {0},
    };
    options_parse(program,
                  "Times a training step with no communication and under each schedule, and gives "
                  "the\nbound that no schedule can beat. Times are medians on the slowest rank; a "
                  "spread is\nthe range over the rounds.",
                  options, argc, argv);
    return settings;
}

int bench_overlap_main(int argc, char **argv)
{
    const char *program = "starkv bench overlap";
    struct benchmark bench = {.settings = parse_settings(program, argc, argv)};
    skv_status status = job_start(&bench.job, program, "dist_sync");
    if (status == SKV_OK)
        status = run(&bench);
    return job_finish(&bench.job, status);
}
