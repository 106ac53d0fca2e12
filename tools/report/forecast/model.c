/* Builds the graph of a typical step from one step of the slowest rank.
 *
 * The caller's code between two calls is a node, and so is each task. An operation is an exchange,
 * with a job before and after it where it has such work.
 *
 * Whatever a thread does between calls counts as computation, even sleeping or polling. A call that
 * comes in fewer than half of the steps is left out. */
#include "tools/report/forecast/builder.h"

#include "examples/common/try.h"

#include <math.h>
#include <stdlib.h>

#define MOST_NODES_PER_CALL 4

static int32_t add_node(struct step_model *model, enum node_kind kind, int32_t priority,
                        double slow_time, double fast_time)
{
    model->nodes[model->node_count] =
        (struct node){.kind = kind, .priority = priority, .time = {slow_time, fast_time}};
    return model->node_count++;
}

static void add_nodes(struct builder *builder, int32_t place)
{
    struct step_model *model = builder->model;
    const struct event *event = call_at(builder, place);
    const struct call_time slow = builder->times[SIDE_SLOW][place];
    const struct call_time fast = builder->times[SIDE_FAST][place];
    const struct operation_cost *cost = &builder->costs[place];
    struct call_nodes nodes = {NONE, NONE, NONE, NONE};
    if (event->category == CATEGORY_TASK) {
        nodes.first = nodes.last =
            add_node(model, NODE_TASK, event->priority, slow.task, fast.task);
    } else if (event->category == CATEGORY_OPERATION) {
        nodes.first = model->node_count;
        if (cost->before > 0)
            add_node(model, NODE_JOB, event->priority, cost->before, cost->before);
        nodes.last = nodes.exchange = add_node(model, NODE_EXCHANGE, event->priority, 0, 0);
        model->nodes[nodes.exchange].exchange = cost->exchange;
        if (cost->after > 0 || needs_outputs_later(builder->trace, event))
            nodes.last = add_node(model, NODE_JOB, event->priority, cost->after, cost->after);
    }
    if (builder->pattern[place].thread != NONE)
        nodes.code = add_node(model, NODE_CODE, 0, slow.code, fast.code);
    if (event->category == CATEGORY_WAIT)
        nodes.first = nodes.code;
    builder->nodes[place] = nodes;
}

static skv_status time_sides(struct builder *builder, const struct findings *findings,
                             int32_t fast_rank)
{
    const bool jobs_interrupt = shares_core(builder->model);
    TRY(measure_calls(builder->trace, &builder->cycles, builder->pattern, builder->length,
                      jobs_interrupt, builder->times[SIDE_SLOW]));
    memcpy(builder->times[SIDE_FAST], builder->times[SIDE_SLOW],
           (size_t)builder->length * sizeof *builder->times[SIDE_FAST]);
    struct cycles cycles;
    TRY(cycles_make(findings, fast_rank, builder->cycles.anchor, &cycles));
    const skv_status status =
        measure_calls(builder->trace, &cycles, builder->pattern, builder->length, jobs_interrupt,
                      builder->times[SIDE_FAST]);
    cycles_free(&cycles);
    return status;
}

static skv_status build(struct builder *builder, const struct findings *findings,
                        const int32_t ranks[SIDE_COUNT])
{
    struct step_model *model = builder->model;
    TRY(cycles_make(findings, ranks[SIDE_SLOW], NONE, &builder->cycles));
    int32_t chosen = 0;
    if (builder->cycles.analysed_count > 0)
        TRY(cycles_choose(&builder->cycles, &chosen));
    /* The first cycle does not show what it needs of the one before. */
    if (chosen == 0)
        return SKV_OK;
    builder->pattern = builder->cycles.calls + builder->cycles.cuts[chosen];
    builder->length = cycle_length(&builder->cycles, chosen);

    const size_t length = (size_t)builder->length;
    builder->times[SIDE_SLOW] = calloc(length, sizeof(struct call_time));
    builder->times[SIDE_FAST] = calloc(length, sizeof(struct call_time));
    builder->costs = calloc(length, sizeof *builder->costs);
    builder->nodes = calloc(length, sizeof *builder->nodes);
    builder->origins = calloc((size_t)builder->trace->event_count, sizeof *builder->origins);
    model->nodes = calloc(length, MOST_NODES_PER_CALL * sizeof *model->nodes);
    if (!builder->times[SIDE_SLOW] || !builder->times[SIDE_FAST] || !builder->costs ||
        !builder->nodes || !builder->origins || !model->nodes)
        return forecast_out_of_memory();

    TRY(time_sides(builder, findings, ranks[SIDE_FAST]));
    TRY(measure_operations(findings, builder->pattern, builder->length, builder->costs));
    TRY(measure_latency(builder->trace, &model->latency));
    for (int32_t i = 0; i < builder->length; i++)
        add_nodes(builder, i);
    return add_edges(builder, chosen);
}

/* False if no rank has a step. */
static bool choose_ranks(const struct findings *findings, int32_t ranks[SIDE_COUNT])
{
    ranks[SIDE_SLOW] = ranks[SIDE_FAST] = NONE;
    for (int32_t rank = 0; rank < findings->trace->rank_count; rank++) {
        if (findings->steps.of_rank[rank].count == 0)
            continue;
        const double compute = findings->ranks[rank].compute;
        if (ranks[SIDE_SLOW] == NONE || compute > findings->ranks[ranks[SIDE_SLOW]].compute)
            ranks[SIDE_SLOW] = rank;
        if (ranks[SIDE_FAST] == NONE || compute < findings->ranks[ranks[SIDE_FAST]].compute)
            ranks[SIDE_FAST] = rank;
    }
    return ranks[SIDE_SLOW] != NONE;
}

skv_status step_model_make(const struct findings *findings, struct step_model *model)
{
    const struct trace *trace = findings->trace;
    int32_t ranks[SIDE_COUNT];
    *model = (struct step_model){.ranks = trace->rank_count};
    if (findings->steps.source == STEPS_NONE || !choose_ranks(findings, ranks))
        return SKV_OK;
    const struct rank *rank = &trace->ranks[ranks[SIDE_SLOW]];
    model->workers = rank->workers > 0 ? rank->workers : 1;
    /* A mean, which a few long steps can raise above the median step. */
    model->computing = fmin(findings->compute, findings->steps.median);
    model->is_serial = strcmp(rank->schedule, "serial") == 0;

    struct builder builder = {.trace = trace, .model = model};
    const skv_status status = build(&builder, findings, ranks);
    cycles_free(&builder.cycles);
    free(builder.times[SIDE_SLOW]);
    free(builder.times[SIDE_FAST]);
    free(builder.costs);
    free(builder.nodes);
    free(builder.origins);
    if (status != SKV_OK)
        step_model_free(model);
    return status;
}

void step_model_free(struct step_model *model)
{
    free(model->nodes);
    free(model->edges);
    *model = (struct step_model){0};
}
