#include "tools/overlap_modes.h"

#include "examples/common/try.h"
#include "tools/statistics.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *const mode_names[MODE_COUNT] = {
    [MODE_COMPUTE] = "compute", [MODE_PRIORITY] = "priority", [MODE_FIFO] = "fifo",
    [MODE_SERIAL] = "serial",   [MODE_GRAPH] = "graph",       [MODE_GRAPH_HAND] = "graph_hand",
    [MODE_TRACED] = "traced",   [MODE_NORM] = "norm",         [MODE_BFLOAT16] = "bfloat16"};

static skv_schedule schedule_of(enum mode mode)
{
    if (mode == MODE_FIFO)
        return SKV_SCHEDULE_FIFO;
    return mode == MODE_SERIAL ? SKV_SCHEDULE_SERIAL : SKV_SCHEDULE_PRIORITY;
}

static int64_t all_steps(const struct mode_run *run)
{
    return WARM_UP_STEPS + run->timed_steps + 1;
}

skv_status mode_prepare(struct mode_run *run, enum mode mode)
{
    return stack_expect(run->stack, mode == MODE_NORM ? CLIPPED_TO_HALF : ROUNDED_TO_BFLOAT16,
                        all_steps(run), &run->expected[mode]);
}

static skv_status run_steps(struct mode_run *run, enum mode mode)
{
    const struct job *job = run->stack->job;
    const int64_t steps = all_steps(run);
    const double *max_norms =
        mode == MODE_NORM ? skv_tensor_data(run->expected[mode].limits) : NULL;
    const skv_compression bfloat16 = skv_compression_of(SKV_COMPRESS_BFLOAT16, 0);
    TRY(skv_store_set_compression(job->store, mode == MODE_BFLOAT16 ? &bfloat16 : NULL));
    TRY(skv_runtime_set_schedule(job->runtime, schedule_of(mode)));
    if (mode == MODE_GRAPH || mode == MODE_GRAPH_HAND)
        TRY(stack_run_graph(run->stack,
                            mode == MODE_GRAPH ? PRIORITIES_DERIVED : PRIORITIES_BY_HAND,
                            mode_names[mode], steps, run->times));
    else
        TRY(stack_run_loop(run->stack, mode == MODE_COMPUTE ? NULL : job->store, max_norms,
                           mode_names[mode], steps, run->times));
    /* Keeps a fast rank's next work away from a slow rank's last step. */
    TRY(skv_barrier(job->store));
    TRY(skv_store_set_compression(job->store, NULL));
    return skv_runtime_set_schedule(job->runtime, SKV_SCHEDULE_PRIORITY);
}

static skv_status run_traced(struct mode_run *run, const char *path)
{
    skv_runtime *runtime = run->stack->job->runtime;
    TRY(skv_trace_start(runtime, path, NULL));
    TRY(run_steps(run, MODE_TRACED));
    return skv_trace_stop(runtime);
}

static skv_status create_temporary_file(char path[PATH_MAX])
{
    const char *directory = getenv("TMPDIR");
    if (!directory || !*directory)
        directory = "/tmp";
    snprintf(path, PATH_MAX, "%s/starkv-trace-XXXXXX", directory);
    const int file = mkstemp(path);
    if (file < 0)
        return skv_fail(SKV_ERR_SYSTEM, "cannot create a trace in %s: %s", directory,
                        strerror(errno));
    close(file);
    return SKV_OK;
}

static skv_status run_traced_and_discard(struct mode_run *run)
{
    const struct job *job = run->stack->job;
    char path[PATH_MAX] = "unused";
    const skv_status created = job->rank == 0 ? create_temporary_file(path) : SKV_OK;
    skv_status status = job_agree(job, created);
    if (status == SKV_OK)
        status = run_traced(run, path);
    if (job->rank == 0 && created == SKV_OK)
        unlink(path);
    return status;
}

/* A step is timed from one backward pass to the next. It then holds one whole exchange, because a
 * forward pass ends only after every weight has come back. */
static double median_step_ms(const struct mode_run *run)
{
    const struct step_times *timed = run->times + WARM_UP_STEPS;
    double step_ms[MAX_TIMED_STEPS];
    for (int64_t step = 0; step < run->timed_steps; step++)
        step_ms[step] = timed[step + 1].backward_start_ms - timed[step].backward_start_ms;
    return summarise(step_ms, (size_t)run->timed_steps).median;
}

skv_status mode_time(struct mode_run *run, enum mode mode, double *step_ms)
{
    if (mode != MODE_TRACED)
        TRY(run_steps(run, mode));
    else if (run->trace_path)
        TRY(run_traced(run, run->trace_path));
    else
        TRY(run_traced_and_discard(run));
    *step_ms = median_step_ms(run);
    return SKV_OK;
}
