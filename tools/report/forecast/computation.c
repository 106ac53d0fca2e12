/* How long the tasks and the caller's own code take in a typical step: medians over the steps. */
#include "tools/report/forecast/model.h"

#include "tools/statistics.h"

#include <math.h>
#include <stdlib.h>

#define MOST_SAMPLED_CYCLES 63

/* One rank's jobs, to take their time off the code that they interrupted. */
struct job_clock {
    struct job_mark {
        struct interval when;
        double time_before;
    } * marks;
    int32_t count;
};

static skv_status job_clock_make(const struct trace *trace, int32_t rank, struct job_clock *clock)
{
    clock->marks = calloc((size_t)trace->event_count + 1, sizeof *clock->marks);
    if (!clock->marks)
        return forecast_out_of_memory();
    double time = 0;
    double last_end = -INFINITY;
    for (int32_t i = 0; i < trace->event_count; i++) {
        const struct event *job = &trace->events[i];
        if (job->category != CATEGORY_JOB || job->rank != rank || job->end <= last_end)
            continue;
        const struct interval when = {fmax(job->start, last_end), job->end};
        clock->marks[clock->count++] = (struct job_mark){when, time};
        time += when.end - when.start;
        last_end = when.end;
    }
    return SKV_OK;
}

static double job_time_until(const struct job_clock *clock, double time)
{
    int32_t started = 0;
    for (int32_t end = clock->count; started < end;) {
        const int32_t middle = started + (end - started) / 2;
        if (clock->marks[middle].when.start < time)
            started = middle + 1;
        else
            end = middle;
    }
    if (started == 0)
        return 0;
    const struct job_mark *mark = &clock->marks[started - 1];
    return mark->time_before + fmin(time, mark->when.end) - mark->when.start;
}

static struct call_time time_of(const struct trace *trace, const struct job_clock *clock,
                                const struct call *call)
{
    const struct event *event = &trace->events[call->event];
    const double interrupted =
        job_time_until(clock, call->code_end) - job_time_until(clock, call->code_start);
    return (struct call_time){.task =
                                  event->category == CATEGORY_TASK ? event->end - event->start : 0,
                              .code = fmax(call->code_end - call->code_start - interrupted, 0)};
}

struct samples {
    double tasks[MOST_SAMPLED_CYCLES];
    double code[MOST_SAMPLED_CYCLES];
    size_t count;
};

static void add_sample(struct samples *samples, struct call_time time)
{
    samples->tasks[samples->count] = time.task;
    samples->code[samples->count++] = time.code;
}

static struct call_time median_of(struct samples *samples)
{
    return (struct call_time){summarise(samples->tasks, samples->count).median,
                              summarise(samples->code, samples->count).median};
}

/* Delays strike different calls in each step, so the medians add up to less than a median step. */
static void take_medians(struct samples *samples, int32_t count, struct call_time whole,
                         struct call_time *times)
{
    struct call_time sum = {0};
    for (int32_t i = 0; i < count; i++) {
        if (samples[i].count == 0)
            continue;
        times[i] = median_of(&samples[i]);
        sum.task += times[i].task;
        sum.code += times[i].code;
    }
    for (int32_t i = 0; i < count; i++) {
        if (samples[i].count == 0)
            continue;
        times[i].task *= ratio(whole.task, sum.task);
        times[i].code *= ratio(whole.code, sum.code);
    }
}

skv_status measure_calls(const struct trace *trace, const struct cycles *cycles,
                         const struct call *pattern, int32_t count, bool jobs_interrupt,
                         struct call_time *times)
{
    if (cycles->analysed_count == 0)
        return SKV_OK;
    struct job_clock clock = {0};
    struct samples wholes = {0};
    struct samples *samples = calloc((size_t)count, sizeof *samples);
    int32_t *places = calloc((size_t)cycles->call_count, sizeof *places);
    skv_status status = samples && places ? SKV_OK : forecast_out_of_memory();
    if (status == SKV_OK && jobs_interrupt)
        status = job_clock_make(trace, trace->events[cycles->calls[0].event].rank, &clock);

    const int64_t sampled = (int64_t)fmin(cycles->analysed_count, MOST_SAMPLED_CYCLES);
    for (int64_t n = 0; status == SKV_OK && n < sampled; n++) {
        const int32_t cycle =
            cycles->first_analysed + (int32_t)(n * cycles->analysed_count / sampled);
        status = cycles_match(cycles, cycle, pattern, count, places);
        struct call_time whole = {0};
        for (int32_t i = 0; status == SKV_OK && i < cycle_length(cycles, cycle); i++) {
            if (places[i] == NONE)
                continue;
            const struct call_time time =
                time_of(trace, &clock, &cycles->calls[cycles->cuts[cycle] + i]);
            add_sample(&samples[places[i]], time);
            whole.task += time.task;
            whole.code += time.code;
        }
        add_sample(&wholes, whole);
    }
    if (status == SKV_OK)
        take_medians(samples, count, median_of(&wholes), times);
    free(clock.marks);
    free(samples);
    free(places);
    return status;
}
