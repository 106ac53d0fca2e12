#include "runtime/trace/layout.h"

#include "runtime/util.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define NO_EVENT SIZE_MAX

/* Nanoseconds. Viewers add `ts` and `dur` in floating point, where steps that touch may overlap. */
#define STEP_GAP 2

static int compare_series(const struct skv__event *a, const struct skv__event *b)
{
    int order = strcmp(a->label.kind, b->label.kind);
    return order ? order : strcmp(a->label.name, b->label.name);
}

static int compare_marks(const void *left, const void *right)
{
    const struct skv__placed_event *a = left;
    const struct skv__placed_event *b = right;
    int order = compare_series(a->event, b->event);
    return order ? order : COMPARE(a->start, b->start);
}

/* Each mark lasts until the next of its series; the last is left out. Gives how many remain. */
static size_t join_marks(struct skv__placed_event *marks, size_t count)
{
    qsort(marks, count, sizeof *marks, compare_marks);
    size_t steps = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        if (compare_series(marks[i].event, marks[i + 1].event) == 0) {
            marks[i].event->track = (struct skv__track){SKV__STEPS_TRACK, 0};
            marks[i].end = SKV__MAX(marks[i + 1].start - STEP_GAP, marks[i].start + 1);
            marks[steps++] = marks[i];
        }
    }
    return steps;
}

static void add_events(struct skv__layout *layout, struct skv__recording *recording,
                       const struct skv__clock *clock, bool marks)
{
    struct skv__event *event;
    STAILQ_FOREACH (event, &recording->events, link) {
        if ((event->label.category == SKV__STEP_EVENT) == marks) {
            int64_t start = skv__trace_time(clock, event->start);
            int64_t end = skv__trace_time(clock, event->end);
            layout->events[layout->count++] =
                (struct skv__placed_event){event, start, SKV__MAX(end, start + 1), 0};
        }
    }
}

static int compare_places(const void *left, const void *right)
{
    const struct skv__placed_event *a = left;
    const struct skv__placed_event *b = right;
    if (a->event->track.kind != b->event->track.kind)
        return COMPARE(a->event->track.kind, b->event->track.kind);
    if (a->event->track.index != b->event->track.index)
        return COMPARE(a->event->track.index, b->event->track.index);
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(b->end, a->end);
}

/* Gives each event the first lane of its track in which it nests. A lane is a stack of the events
 * that are still open: `tops` has the innermost, and `parents` leads outwards. */
static void choose_lanes(const struct skv__layout *layout, size_t *tops, size_t *parents)
{
    struct skv__placed_event *events = layout->events;
    int lanes = 0;
    for (size_t i = 0; i < layout->count && events[i].event->track.kind != SKV__NO_TRACK; i++) {
        if (i > 0 && !skv__same_track(events[i].event->track, events[i - 1].event->track))
            lanes = 0;
        int lane = 0;
        for (; lane < lanes; lane++) {
            while (tops[lane] != NO_EVENT && events[tops[lane]].end <= events[i].start)
                tops[lane] = parents[tops[lane]];
            if (tops[lane] == NO_EVENT || events[tops[lane]].end >= events[i].end)
                break;
        }
        if (lane == lanes)
            tops[lanes++] = NO_EVENT;
        events[i].lane = lane;
        parents[i] = tops[lane];
        tops[lane] = i;
    }
}

static int compare_samples(const void *left, const void *right)
{
    const struct skv__sample *a = left;
    const struct skv__sample *b = right;
    return COMPARE(a->time, b->time);
}

/* A sample is the queue's greatest length in its period, so that short bursts show. */
static void sample_ready_queue(struct skv__layout *layout, const struct skv__clock *clock,
                               struct skv__sample *changes)
{
    size_t count = 0;
    for (size_t i = 0; i < layout->count; i++) {
        const struct skv__placed_event *placed = &layout->events[i];
        enum skv__category category = placed->event->label.category;
        int64_t ready = skv__trace_time(clock, placed->event->ready);
        if ((category == SKV__TASK_EVENT || category == SKV__JOB_EVENT) && ready < placed->start) {
            changes[count++] = (struct skv__sample){ready, 1};
            changes[count++] = (struct skv__sample){placed->start, -1};
        }
    }
    qsort(changes, count, sizeof *changes, compare_samples);

    const int64_t period = (int64_t)(SKV__SAMPLE_SECONDS * 1e9);
    int64_t length = 0;
    int64_t shown = 0;
    int64_t time = 0;
    for (size_t i = 0; i < count || shown != length; time += period) {
        if (shown == length)
            time = changes[i].time;
        int64_t greatest = length;
        for (; i < count && changes[i].time < time + period; i++) {
            length += changes[i].value;
            greatest = SKV__MAX(greatest, length);
        }
        if (greatest != shown)
            layout->ready_samples[layout->ready_sample_count++] =
                (struct skv__sample){time, greatest};
        shown = greatest;
    }
}

bool skv__layout_make(struct skv__recording *recording, const struct skv__clock *clock,
                      struct skv__layout *layout)
{
    size_t room = recording->count + 1;
    *layout = (struct skv__layout){.events = calloc(room, sizeof *layout->events),
                                   .ready_samples = calloc(4 * room, sizeof(struct skv__sample))};
    size_t *stacks = calloc(2 * room, sizeof *stacks);
    struct skv__sample *changes = calloc(2 * room, sizeof *changes);
    bool has_memory = layout->events && layout->ready_samples && stacks && changes;
    if (has_memory) {
        add_events(layout, recording, clock, true);
        layout->count = join_marks(layout->events, layout->count);
        add_events(layout, recording, clock, false);
        qsort(layout->events, layout->count, sizeof *layout->events, compare_places);
        choose_lanes(layout, stacks, stacks + room);
        sample_ready_queue(layout, clock, changes);
    } else {
        skv__layout_free(layout);
    }
    free(stacks);
    free(changes);
    return has_memory;
}

void skv__layout_free(struct skv__layout *layout)
{
    free(layout->events);
    free(layout->ready_samples);
}
