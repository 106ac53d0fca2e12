/* What the nodes of a typical step wait for: the order of each thread's calls, the order of each
 * key's operations, and what the trace lists under `needs`.
 *
 * The trace does not say which tensor a need is for, but the times may. An operation that began
 * before its need had ended wants it only for its outputs. Anything else that did, or that needs an
 * operation without outputs, waits only for an input to be given back. */
#include "tools/report/forecast/builder.h"

#include "examples/common/try.h"

#include <stdlib.h>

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

/* An operation's own end may be recorded after its dependents have begun. */
static bool is_unfinished(const struct trace *trace, const struct event *need, double time)
{
    return time < (need->ended_by == NONE ? need->end : trace->events[need->ended_by].start);
}

bool needs_outputs_later(const struct trace *trace, const struct event *operation)
{
    for (int32_t i = 0; i < operation->need_count; i++)
        if (is_unfinished(trace, &trace->events[trace->needs[operation->first_need + i]],
                          operation->start))
            return true;
    return false;
}

static void add_need(struct builder *builder, int32_t place, int32_t needed)
{
    const struct origin origin = builder->origins[needed];
    if (origin.place == NONE)
        return;
    const struct event *event = call_at(builder, place);
    const struct event *need = &builder->trace->events[origin.event];
    const struct call_nodes *from = &builder->nodes[origin.place];
    const struct call_nodes *to = &builder->nodes[place];
    const bool went_ahead = is_unfinished(
        builder->trace, need, event->category == CATEGORY_WAIT ? event->end : event->start);
    const bool is_for_input =
        event->need_count > 0 && (need->out_bytes <= 0 || (went_ahead && to->exchange == NONE));
    struct edge edge = {from->last, to->first, origin.lag, false};
    /* A job before the exchange copies the input. */
    if (from->exchange != NONE && is_for_input)
        edge = (struct edge){from->first, to->first, origin.lag, from->first == from->exchange};
    if (went_ahead && to->exchange != NONE)
        edge.to = to->last;
    add_edge(builder, edge);
}

static bool waits_for_everything(const struct builder *builder, int32_t place)
{
    return waits_for_all(builder->trace, call_at(builder, place));
}

/* Back to the last such wait. A store's wait leaves out the tasks. */
static void add_everything(struct builder *builder, int32_t place)
{
    const bool has_tasks = !is_kind(builder->trace, call_at(builder, place), "store");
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
    const struct event *event = call_at(builder, place);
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
        for (int32_t i = 0; status == SKV_OK && i < cycle_length(cycles, cycle); i++) {
            const struct origin origin = {places[i], lag,
                                          cycles->calls[cycles->cuts[cycle] + i].event};
            const int32_t ender = builder->trace->events[origin.event].ended_by;
            builder->origins[origin.event] = origin;
            if (ender != NONE && builder->origins[ender].place == NONE)
                builder->origins[ender] = origin;
        }
    }
    free(places);
    return status;
}

skv_status add_edges(struct builder *builder, int32_t cycle)
{
    struct step_model *model = builder->model;
    TRY(find_origins(builder, cycle));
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
