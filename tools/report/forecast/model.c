/* Builds the graph of a typical step from one step of the slowest rank.
 *
 * The caller's code between two calls is a node, and so is each task. An operation is an exchange,
 * with a job before and after it where it has such work. Edges are the order of each thread's
 * calls, the order of each key's operations, and what the trace lists under `needs`.
 *
 * Whatever a thread does between calls counts as computation, even sleeping or polling. A call that
 * comes in fewer than half of the steps is left out. */
#include "tools/report/forecast/model.h"

#include "examples/common/try.h"

#include <stdlib.h>

#define MOST_NODES_PER_CALL 4

/* The nodes of one call; NONE where it has none. */
struct call_nodes {
    int32_t first; /* waits for the call's inputs */
    int32_t exchange;
    int32_t last; /* writes its outputs */
    int32_t code;
};

/* A call of the pattern, some steps ago. */
struct origin {
    int32_t place;
    int32_t lag;
};

struct builder {
    const struct trace *trace;
    struct step_model *model;
    struct cycles cycles;
    const struct call *pattern;
    int32_t length;
    struct call_time *times[SIDE_COUNT];
    struct operation_cost *costs;
    struct call_nodes *nodes;
    struct origin *origins; /* of each event */
    int32_t edge_capacity;
    bool lacks_memory;
};

static const struct event *event_at(const struct builder *builder, int32_t place)
{
    return &builder->trace->events[builder->pattern[place].event];
}

/* ---- Nodes ---- */

static int32_t add_node(struct step_model *model, enum node_kind kind, int32_t priority,
                        double slow_time, double fast_time)
{
    model->nodes[model->node_count] =
        (struct node){.kind = kind, .priority = priority, .time = {slow_time, fast_time}};
    return model->node_count++;
}

static bool starts_before_its_needs(const struct trace *trace, const struct event *event)
{
    for (int32_t i = 0; i < event->need_count; i++)
        if (trace->events[trace->needs[event->first_need + i]].end > event->start)
            return true;
    return false;
}

static void add_nodes(struct builder *builder, int32_t place)
{
    struct step_model *model = builder->model;
    const struct event *event = event_at(builder, place);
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
        if (cost->after > 0 || starts_before_its_needs(builder->trace, event))
            nodes.last = add_node(model, NODE_JOB, event->priority, cost->after, cost->after);
    }
    if (builder->pattern[place].thread != NONE)
        nodes.code = add_node(model, NODE_CODE, 0, slow.code, fast.code);
    if (event->category == CATEGORY_WAIT)
        nodes.first = nodes.code;
    builder->nodes[place] = nodes;
}

/* ---- Edges ---- */

/* Drops one that would close a cycle, as only a damaged trace has. */
static void add_edge(struct builder *builder, struct edge edge)
{
    struct step_model *model = builder->model;
    if (edge.from == NONE || edge.to == NONE || (edge.lag == 0 && edge.from >= edge.to))
        return;
    if (model->edge_count == builder->edge_capacity) {
        const size_t capacity = 2 * (size_t)builder->edge_capacity + 64;
        struct edge *edges =
            capacity > INT32_MAX ? NULL : realloc(model->edges, capacity * sizeof *edges);
        builder->lacks_memory |= !edges;
        if (!edges)
            return;
        model->edges = edges;
        builder->edge_capacity = (int32_t)capacity;
    }
    model->edges[model->edge_count++] = edge;
}

/* The trace does not say which tensor a need is for, but the times do: what began before its need
 * had ended was waiting for an input to be given back, or needed it only for its own outputs. */
static void add_need(struct builder *builder, int32_t place, int32_t needed)
{
    const struct origin origin = builder->origins[needed];
    if (origin.place == NONE)
        return;
    const struct event *event = event_at(builder, place);
    const struct event *need = &builder->trace->events[needed];
    const struct call_nodes *from = &builder->nodes[origin.place];
    const struct call_nodes *to = &builder->nodes[place];
    const bool is_early =
        need->end > (event->category == CATEGORY_WAIT ? event->end : event->start);
    struct edge edge = {from->last, to->first, origin.lag, false};
    if (from->exchange != NONE && (need->out_bytes <= 0 || (is_early && to->exchange == NONE)))
        edge = (struct edge){from->exchange, to->first, origin.lag, true};
    if (is_early && to->exchange != NONE)
        edge.to = to->last;
    add_edge(builder, edge);
}

static bool waits_for_everything(const struct builder *builder, int32_t place)
{
    static const char *const names[] = {"skv_wait_all", "skv_graph_wait", "skv_store_wait",
                                        "skv_barrier"};
    const struct event *event = event_at(builder, place);
    for (size_t i = 0; event->category == CATEGORY_WAIT && i < sizeof names / sizeof *names; i++)
        if (strcmp(builder->trace->texts[event->name], names[i]) == 0)
            return true;
    return false;
}

/* Back to the last such wait. A store's wait leaves out the tasks. */
static void add_everything(struct builder *builder, int32_t place)
{
    const char *name = builder->trace->texts[event_at(builder, place)->name];
    const bool has_tasks = strcmp(name, "skv_store_wait") != 0 && strcmp(name, "skv_barrier") != 0;
    for (int32_t back = 1; back < builder->length; back++) {
        const int32_t earlier = (place - back + builder->length) % builder->length;
        const struct call_nodes *from = &builder->nodes[earlier];
        if (waits_for_everything(builder, earlier))
            return;
        if (has_tasks || from->exchange != NONE)
            add_edge(builder,
                     (struct edge){from->last, builder->nodes[place].code, earlier > place, false});
    }
}

static void add_needs(struct builder *builder, int32_t place)
{
    const struct event *event = event_at(builder, place);
    const struct call_nodes *nodes = &builder->nodes[place];
    if (nodes->exchange != NONE) {
        add_edge(builder, (struct edge){nodes->first, nodes->exchange, 0, false});
        add_edge(builder, (struct edge){nodes->exchange, nodes->last, 0, false});
    }
    for (int32_t i = 0; i < event->need_count; i++)
        add_need(builder, place, builder->trace->needs[event->first_need + i]);
    if (waits_for_everything(builder, place))
        add_everything(builder, place);
    else if (event->category == CATEGORY_WAIT && event->need_count == 0 && event->after != NONE)
        add_need(builder, place, event->after);
}

/* A call that belongs to a chain: a thread's calls, or a key's operations. */
struct member {
    int32_t chain;
    int32_t place;
};

static int by_chain(const void *left, const void *right)
{
    const struct member *a = left;
    const struct member *b = right;
    return a->chain != b->chain ? (a->chain < b->chain ? -1 : 1) : a->place - b->place;
}

static void add_link(struct builder *builder, bool of_thread, int32_t earlier, int32_t later)
{
    const struct call_nodes *from = &builder->nodes[earlier];
    const struct call_nodes *to = &builder->nodes[later];
    const int32_t lag = earlier >= later;
    if (!of_thread) {
        add_edge(builder, (struct edge){from->exchange, to->exchange, lag, false});
        return;
    }
    add_edge(builder, (struct edge){from->code, to->code, lag, false});
    if (to->first != to->code)
        add_edge(builder, (struct edge){from->code, to->first, lag, false});
}

/* Each call follows the one before it in its chain, and the first follows the last step's last. */
static skv_status add_chains(struct builder *builder, bool of_thread)
{
    struct member *members = calloc((size_t)builder->length, sizeof *members);
    if (!members)
        return forecast_out_of_memory();
    int32_t count = 0;
    for (int32_t i = 0; i < builder->length; i++) {
        const int32_t chain =
            of_thread ? builder->pattern[i].thread : builder->costs[i].exchange.key;
        if (chain != NONE)
            members[count++] = (struct member){chain, i};
    }
    qsort(members, (size_t)count, sizeof *members, by_chain);
    for (int32_t i = 0, first = 0; i < count; i++) {
        const bool is_last = i + 1 == count || members[i + 1].chain != members[i].chain;
        add_link(builder, of_thread, members[i].place, members[is_last ? first : i + 1].place);
        if (is_last)
            first = i + 1;
    }
    free(members);
    return SKV_OK;
}

static int by_source(const void *left, const void *right)
{
    const struct edge *a = left;
    const struct edge *b = right;
    return a->from != b->from ? a->from - b->from : a->to - b->to;
}

static skv_status add_edges(struct builder *builder)
{
    struct step_model *model = builder->model;
    for (int32_t i = 0; i < builder->length; i++)
        add_needs(builder, i);
    TRY(add_chains(builder, true));
    TRY(add_chains(builder, false));
    if (builder->lacks_memory)
        return forecast_out_of_memory();
    if (model->edge_count > 0)
        qsort(model->edges, (size_t)model->edge_count, sizeof *model->edges, by_source);
    for (int32_t i = model->edge_count - 1; i >= 0; i--) {
        model->nodes[model->edges[i].from].first_edge = i;
        model->nodes[model->edges[i].from].edge_count++;
    }
    return SKV_OK;
}

/* ---- The whole ---- */

static skv_status find_origins(struct builder *builder, int32_t chosen)
{
    const struct cycles *cycles = &builder->cycles;
    int32_t *places = calloc((size_t)cycles->call_count, sizeof *places);
    if (!places)
        return forecast_out_of_memory();
    for (int32_t i = 0; i < builder->trace->event_count; i++)
        builder->origins[i].place = NONE;
    skv_status status = SKV_OK;
    for (int32_t lag = 0; status == SKV_OK && lag <= MOST_LAG && lag <= chosen; lag++) {
        const int32_t cycle = chosen - lag;
        status = cycles_match(cycles, cycle, builder->pattern, builder->length, places);
        for (int32_t i = 0; status == SKV_OK && i < cycle_length(cycles, cycle); i++)
            builder->origins[cycles->calls[cycles->cuts[cycle] + i].event] =
                (struct origin){places[i], lag};
    }
    free(places);
    return status;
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
    TRY(find_origins(builder, chosen));
    for (int32_t i = 0; i < builder->length; i++)
        add_nodes(builder, i);
    return add_edges(builder);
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
