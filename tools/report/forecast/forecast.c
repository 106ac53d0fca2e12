/* The bound and the predictions, from the model of a typical step.
 *
 * Rates here are nominal, as a link is sold. Payload gets less: if the trace's own rate is a little
 * under a round one, that gives the share, and otherwise it is 95%, as with TCP on Ethernet.
 * Latency stays as measured. A prediction keeps each rank's work, so more ranks mean a larger
 * batch. It is not adjusted to the measured step: `as_run` shows how well the model fits. */
#include "tools/report/forecast.h"

#include "examples/common/try.h"
#include "tools/report/forecast/model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define USUAL_PAYLOAD_SHARE 0.95
#define LEAST_PAYLOAD_SHARE 0.9
#define MOST_PAYLOAD_SHARE 1.03 /* by errors of measurement */

/* The sentences in assumption() name these. */
#define ASSUMED_MBIT 10000
#define ASSUMED_LATENCY 100

/* Simulated events for the whole grid. A step too large for that gets a coarser grid, or none. */
#define GRID_BUDGET 1e7
#define FEWEST_GRID_POINTS 4

#define NOTABLE_UNEVENNESS 1.4

#define COUNT(array) (int32_t)(sizeof(array) / sizeof *(array))

static const double grid_rates[] = {100, 200, 500, 1000, 2000, 5000, 10000, 25000, 50000, 100000};
static const double grid_ranks[] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, MOST_PREDICTED_RANKS};

struct forecaster {
    struct step_model model;
    struct limits limits;
    double payload_share;
};

static double nominal_rate(double payload_mbit)
{
    static const double round_rates[] = {1, 2, 2.5, 4, 5, 10};
    const double decade = pow(10, floor(log10(payload_mbit)));
    for (int32_t i = 0; i < COUNT(round_rates); i++) {
        const double share = payload_mbit / (round_rates[i] * decade);
        if (share >= LEAST_PAYLOAD_SHARE && share <= MOST_PAYLOAD_SHARE)
            return round_rates[i] * decade;
    }
    return payload_mbit / USUAL_PAYLOAD_SHARE;
}

/* A rate of NaN sets no limit. */
static struct setting setting_of(const struct forecaster *forecaster, double link_mbit,
                                 int32_t ranks)
{
    const struct step_model *model = &forecaster->model;
    return (struct setting){
        .ranks = ranks,
        .byte_time = isnan(link_mbit) ? 0 : 8 / (link_mbit * forecaster->payload_share),
        .latency = isnan(model->latency) ? ASSUMED_LATENCY : model->latency,
    };
}

static skv_status predict(const struct forecaster *forecaster, double link_mbit, int32_t ranks,
                          struct prediction *prediction)
{
    const struct setting setting = setting_of(forecaster, link_mbit, ranks);
    *prediction = (struct prediction){.link_mbit = link_mbit,
                                      .ranks = ranks,
                                      .bound = limits_bound(&forecaster->limits, setting)};
    TRY(simulate(&forecaster->model, forecaster->limits.pivot, setting, &prediction->step));
    /* A few steps of a deep pipeline can run ahead of the steady state. */
    prediction->step = fmax(prediction->step, prediction->bound);
    return SKV_OK;
}

struct axis {
    double values[COUNT(grid_ranks) + 2];
    int32_t count;
};

static void axis_add(struct axis *axis, double value)
{
    int32_t place = 0;
    while (place < axis->count && axis->values[place] < value)
        place++;
    if (!(value > 0) || (place < axis->count && axis->values[place] == value))
        return;
    memmove(&axis->values[place + 1], &axis->values[place],
            (size_t)(axis->count++ - place) * sizeof value);
    axis->values[place] = value;
}

static struct axis axis_of(const double *usual, int32_t count, int32_t stride, double run,
                           double asked)
{
    struct axis axis = {0};
    for (int32_t i = count - 1; i >= 0; i -= stride)
        axis_add(&axis, usual[i]);
    axis_add(&axis, run);
    axis_add(&axis, asked);
    return axis;
}

static skv_status fill_grid(const struct forecaster *forecaster, struct forecast *forecast)
{
    const double affordable = GRID_BUDGET / simulation_cost(&forecaster->model);
    struct axis rates;
    struct axis ranks;
    int32_t stride = 0;
    do {
        stride++;
        rates = axis_of(grid_rates, COUNT(grid_rates), stride, forecast->as_run.link_mbit,
                        forecast->asked.link_mbit);
        ranks = axis_of(grid_ranks, COUNT(grid_ranks), stride, forecast->as_run.ranks,
                        forecast->asked.ranks);
    } while (rates.count * ranks.count > affordable && stride < COUNT(grid_ranks));

    forecast->grid = calloc((size_t)rates.count * (size_t)ranks.count, sizeof *forecast->grid);
    if (!forecast->grid)
        return forecast_out_of_memory();
    forecast->grid_rows = ranks.count;
    forecast->grid_columns = rates.count;
    for (int32_t row = 0; row < ranks.count; row++)
        for (int32_t column = 0; column < rates.count; column++)
            TRY(predict(forecaster, rates.values[column], (int32_t)ranks.values[row],
                        &forecast->grid[row * rates.count + column]));
    return SKV_OK;
}

static const char *assumption(bool lacks_latency, bool lacks_rate)
{
    if (lacks_latency && lacks_rate)
        return "The run sent no messages, so links are taken to have 10 Gbit/s and 0.1 ms of "
               "latency, and sending to cost no CPU time.";
    if (lacks_latency)
        return "The run sent no messages, so links are taken to have 0.1 ms of latency, and "
               "sending to cost no CPU time.";
    return lacks_rate ? "The trace does not show the links' rate, so it is taken to be 10 Gbit/s."
                      : NULL;
}

/* Says from which of the grid's rank counts the owners are too few, if from any. */
static skv_status explain_owners(const struct step_model *model, struct forecast *forecast)
{
    for (int32_t row = 0; row < forecast->grid_rows; row++) {
        const int32_t ranks = forecast->grid[row * forecast->grid_columns].ranks;
        double unevenness;
        TRY(measure_unevenness(model, ranks, &unevenness));
        if (unevenness < NOTABLE_UNEVENNESS)
            continue;
        char *sentence;
        if (asprintf(
                &sentence,
                "From %d ranks on, the keys have too few slices to spread evenly: the busiest "
                "owner's link carries %.1f times the mean, and more with more ranks. A smaller "
                "slice_bytes in the store's options spreads them.",
                (int)ranks, unevenness) < 0)
            return forecast_out_of_memory();
        forecast->uneven_owners = sentence;
        break;
    }
    return SKV_OK;
}

static skv_status answer(struct forecaster *forecaster, double payload_mbit, double link_mbit,
                         int32_t ranks, struct forecast *forecast)
{
    const struct step_model *model = &forecaster->model;
    const bool has_rate = isnormal(payload_mbit) && payload_mbit > 0;
    const double run_mbit = has_rate ? nominal_rate(payload_mbit) : NAN;
    if (has_rate)
        forecast->payload_share = payload_mbit / run_mbit;
    forecaster->payload_share = forecast->payload_share;

    TRY(limits_make(model, &forecaster->limits));
    forecast->bound =
        limits_bound(&forecaster->limits, setting_of(forecaster, run_mbit, model->ranks));
    if (simulation_cost(model) * FEWEST_GRID_POINTS > GRID_BUDGET) {
        forecast->why_not = "A step has too many tasks and operations to simulate.";
        return SKV_OK;
    }

    TRY(predict(forecaster, run_mbit, model->ranks, &forecast->as_run));
    const bool lacks_rate = ranks > 0 && isnan(link_mbit) && !has_rate;
    forecast->assumed = assumption(isnan(model->latency), lacks_rate);
    if (ranks > 0 || !isnan(link_mbit)) {
        const double unasked_mbit = has_rate ? run_mbit : ASSUMED_MBIT;
        TRY(predict(forecaster, isnan(link_mbit) ? unasked_mbit : link_mbit,
                    ranks > 0 ? ranks : model->ranks, &forecast->asked));
    }
    TRY(fill_grid(forecaster, forecast));
    return explain_owners(model, forecast);
}

skv_status forecast_make(const struct findings *findings, double link_mbit, int32_t ranks,
                         struct forecast *forecast)
{
    *forecast = (struct forecast){
        .bound = NAN,
        .as_run = {.link_mbit = NAN,
                   .ranks = findings->trace->rank_count,
                   .step = NAN,
                   .bound = NAN},
        .asked = {.link_mbit = NAN, .step = NAN, .bound = NAN},
        .payload_share = USUAL_PAYLOAD_SHARE,
    };
    if (link_mbit <= 0)
        return skv_fail(SKV_ERR_INVALID, "a link's rate must be above 0, not %g", link_mbit);
    if (ranks < 0 || ranks > MOST_PREDICTED_RANKS)
        return skv_fail(SKV_ERR_INVALID, "a prediction is for 1 to %d ranks, not %d",
                        MOST_PREDICTED_RANKS, (int)ranks);

    struct forecaster forecaster = {0};
    TRY(step_model_make(findings, &forecaster.model));
    skv_status status = SKV_OK;
    if (forecaster.model.node_count == 0)
        forecast->why_not = "The trace does not have three steps that use a store in the same way.";
    else
        status = answer(&forecaster, findings->link_mbit, link_mbit, ranks, forecast);
    /* The run can beat the model, in a few steps or if a slow link has less than its share. */
    if (findings->steps.median > 0 && forecast->bound > findings->steps.median)
        forecast->bound = findings->steps.median;
    limits_free(&forecaster.limits);
    step_model_free(&forecaster.model);
    if (status != SKV_OK)
        forecast_free(forecast);
    return status;
}

void forecast_free(struct forecast *forecast)
{
    free(forecast->grid);
    free(forecast->uneven_owners);
    forecast->grid = NULL;
    forecast->uneven_owners = NULL;
    forecast->grid_rows = forecast->grid_columns = 0;
}
