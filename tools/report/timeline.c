#include "tools/report/timeline.h"

#include "tools/report/reader/containers.h"

#include <math.h>
#include <stdlib.h>

#define DEEPEST_NESTING 64

/* A message is small if its link's mean is this many times its size. */
#define SMALL_MESSAGE_RATIO 16

/* A bar before it is cut to fit its lane. Pieces of one place become that place's lanes. */
struct piece {
    struct bar bar;
    int32_t rank;
    enum track_kind track;
    int32_t index;
};

struct builder {
    const struct trace *trace;
    struct timeline *timeline;
    struct lane lane; /* the one being filled */
    bool has_failed;
};

static void begin_lane(struct builder *builder, const struct piece *place, enum lane_kind kind)
{
    builder->lane = (struct lane){.rank = place->rank,
                                  .kind = kind,
                                  .track = place->track,
                                  .index = place->index,
                                  .first = builder->timeline->bar_count};
}

/* What the lane's last bar covers is cut off. */
static void add_bar(struct builder *builder, struct bar bar)
{
    struct timeline *timeline = builder->timeline;
    if (builder->has_failed)
        return;
    if (builder->lane.count++ > 0)
        bar.start = fmax(bar.start, timeline->bars[timeline->bar_count - 1].end);
    bar.end = fmax(bar.start, bar.end);
    if (array_append(&timeline->bars, &timeline->bar_count, &bar, sizeof bar) != SKV_OK)
        builder->has_failed = true;
}

static void end_lane(struct builder *builder)
{
    struct timeline *timeline = builder->timeline;
    const struct lane *lane = &builder->lane;
    if (lane->count > 0 &&
        array_append(&timeline->lanes, &timeline->lane_count, lane, sizeof *lane) != SKV_OK)
        builder->has_failed = true;
}

static enum lane_kind lane_of_event(const struct trace *trace, int32_t event)
{
    if (event != NONE && trace->events[event].category == CATEGORY_WAIT)
        return LANE_WAITS;
    if (event != NONE && trace->events[event].category == CATEGORY_JOB)
        return LANE_JOBS;
    return LANE_COMPUTE;
}

/* At each moment a thread shows its innermost event. This adds the moments of one kind. */
static void add_thread_lane(struct builder *builder, const struct piece *pieces, size_t count,
                            enum lane_kind kind)
{
    const struct bar *open[DEEPEST_NESTING];
    int depth = 0;
    double now = pieces->bar.start;
    begin_lane(builder, pieces, kind);
    for (size_t i = 0; i <= count; i++) {
        const double next = i < count ? pieces[i].bar.start : INFINITY;
        for (; depth > 0; depth--) {
            const struct bar *inner = open[depth - 1];
            const double until = fmin(inner->end, next);
            if (until > now && lane_of_event(builder->trace, inner->item) == kind)
                add_bar(builder, (struct bar){now, until, inner->item});
            now = fmax(now, until);
            if (inner->end > next)
                break;
        }
        if (i == count)
            break;
        if (next > now && kind == LANE_COMPUTE && pieces->track == TRACK_CALLER)
            add_bar(builder, (struct bar){now, next, NONE});
        now = next;
        if (depth < DEEPEST_NESTING)
            open[depth++] = &pieces[i].bar;
    }
    end_lane(builder);
}

static void add_outer_spans(struct builder *builder, const struct piece *pieces, size_t count)
{
    const struct bar *outer = NULL;
    const struct bar *added = NULL;
    begin_lane(builder, pieces, LANE_OUTER_SPANS);
    for (size_t i = 0; i < count; i++) {
        const struct bar *bar = &pieces[i].bar;
        if (builder->trace->events[bar->item].category != CATEGORY_SPAN)
            continue;
        if (!outer || bar->start >= outer->end) {
            outer = bar;
        } else if (added != outer) {
            add_bar(builder, *outer);
            added = outer;
        }
    }
    end_lane(builder);
}

static void add_link_lane(struct builder *builder, const struct piece *pieces, size_t count,
                          enum lane_kind kind)
{
    const struct event *events = builder->trace->events;
    double mean = 0;
    for (size_t i = 0; i < count; i++)
        mean += (double)events[pieces[i].bar.item].bytes / (double)count;
    begin_lane(builder, pieces, kind);
    for (size_t i = 0; i < count; i++) {
        const bool is_small = (double)events[pieces[i].bar.item].bytes * SMALL_MESSAGE_RATIO < mean;
        if (is_small == (kind == LANE_SMALL_MESSAGES))
            add_bar(builder, pieces[i].bar);
    }
    end_lane(builder);
}

/* Steps have the index 0 and stalls NONE, which tells their places apart. */
static void add_lanes_of_place(struct builder *builder, const struct piece *pieces, size_t count)
{
    if (pieces->track == TRACK_STEPS) {
        begin_lane(builder, pieces, pieces->index == NONE ? LANE_STALLS : LANE_STEPS);
        for (size_t i = 0; i < count; i++)
            add_bar(builder, pieces[i].bar);
        end_lane(builder);
    } else if (pieces->track == TRACK_SEND) {
        add_link_lane(builder, pieces, count, LANE_MESSAGES);
        add_link_lane(builder, pieces, count, LANE_SMALL_MESSAGES);
    } else {
        add_outer_spans(builder, pieces, count);
        add_thread_lane(builder, pieces, count, LANE_COMPUTE);
        add_thread_lane(builder, pieces, count, LANE_WAITS);
        add_thread_lane(builder, pieces, count, LANE_JOBS);
    }
}

static int order(double a, double b)
{
    return (a > b) - (a < b);
}

static int compare_places(const struct piece *a, const struct piece *b)
{
    if (a->rank != b->rank)
        return order(a->rank, b->rank);
    return a->track != b->track ? order(a->track, b->track) : order(a->index, b->index);
}

/* Messages go by arrival. All other items are numbered in order of their start. */
static int compare_pieces(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    int result = compare_places(a, b);
    if (result == 0 && a->track == TRACK_SEND)
        result = order(a->bar.end, b->bar.end);
    return result ? result : order(a->bar.item, b->bar.item);
}

/* Returns false for an event that has no bar. */
static bool piece_of_event(const struct trace *trace, int32_t index, struct piece *piece)
{
    const struct event *event = &trace->events[index];
    *piece = (struct piece){{event->start, event->end, index}, event->rank, TRACK_SEND, NONE};
    if (event->category == CATEGORY_SEND) {
        if (event->receive != NONE)
            piece->bar.end = fmax(event->end, trace->events[event->receive].end);
        if (trace->rank_count <= MOST_RANKS_WITH_OWN_LINKS)
            piece->index = event->peer;
        return true;
    }
    if (event->track == NONE || event->category == CATEGORY_RECEIVE ||
        event->category == CATEGORY_STEP)
        return false;
    piece->track = trace->tracks[event->track].kind;
    piece->index = trace->tracks[event->track].index;
    return piece->track == TRACK_CALLER || piece->track == TRACK_WORKER ||
           piece->track == TRACK_SERVICE;
}

static size_t collect_pieces(const struct findings *findings, struct piece *pieces)
{
    size_t count = 0;
    for (int32_t i = 0; i < findings->trace->event_count; i++)
        count += piece_of_event(findings->trace, i, &pieces[count]);
    for (int32_t i = 0; i < findings->stall_count; i++) {
        const struct stall *stall = &findings->stalls[i];
        pieces[count++] =
            (struct piece){{stall->when.start, stall->when.end, i}, stall->rank, TRACK_STEPS, NONE};
    }
    for (int32_t rank = 0; rank < findings->trace->rank_count; rank++) {
        const struct step_list *steps = &findings->steps.of_rank[rank];
        for (int32_t i = 0; i < steps->count; i++)
            pieces[count++] =
                (struct piece){{steps->items[i].start, steps->items[i].end, steps->numbers[i]},
                               rank,
                               TRACK_STEPS,
                               0};
    }
    return count;
}

static bool make_lanes(const struct findings *findings, struct timeline *timeline)
{
    size_t most = (size_t)findings->trace->event_count + (size_t)findings->stall_count + 1;
    for (int32_t rank = 0; rank < findings->trace->rank_count; rank++)
        most += (size_t)findings->steps.of_rank[rank].count;
    struct piece *pieces = calloc(most, sizeof *pieces);
    if (!pieces)
        return false;
    const size_t count = collect_pieces(findings, pieces);
    qsort(pieces, count, sizeof *pieces, compare_pieces);

    struct builder builder = {.trace = findings->trace, .timeline = timeline};
    for (size_t first = 0, end = 0; first < count && !builder.has_failed; first = end) {
        while (end < count && compare_places(&pieces[first], &pieces[end]) == 0)
            end++;
        add_lanes_of_place(&builder, &pieces[first], end - first);
    }
    free(pieces);
    return !builder.has_failed;
}

skv_status timeline_make(const struct findings *findings, struct timeline *timeline)
{
    *timeline = (struct timeline){0};
    if (make_lanes(findings, timeline))
        return SKV_OK;
    timeline_free(timeline);
    return skv_fail(SKV_ERR_NO_MEMORY, "no memory for the timeline of %s", findings->trace->path);
}

void timeline_free(struct timeline *timeline)
{
    free(timeline->lanes);
    free(timeline->bars);
    *timeline = (struct timeline){0};
}

int key_colour(const struct trace *trace, int32_t key)
{
    const int32_t count = trace->key_count;
    return count < KEY_COLOURS ? key * KEY_COLOURS / count : key % KEY_COLOURS;
}
