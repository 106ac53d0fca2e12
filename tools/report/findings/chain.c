/* The chain of causes, and the critical path, which is the chain of the last event.
 *
 * Each event names the one that it last waited for. A message is queued until its first byte
 * leaves, and on the wire until the next event in the chain is ready. A job is updating from the
 * time it is queued. An operation leads to the event that ended it or, if the chain comes from one
 * of its own messages or jobs, to what gave it its inputs. An event that waited for nothing leads
 * to the caller's code, and that to the caller's last wait that blocked.
 *
 * The walk's time only goes back, so a clock error that puts a receive before its send shortens a
 * stretch and cannot count one twice. */
#include "tools/report/findings/chain.h"

enum {
    MOST_IDLE_HOPS = 16,
    MOST_WAITS_AT_ONCE = 16
};

struct chain chain_from(const struct analysis *analysis, const struct event *event, double time)
{
    return (struct chain){.analysis = analysis,
                          .time = time,
                          .event = event,
                          .rank = event->rank,
                          .last_wait_end = INFINITY};
}

static void go_to(struct chain *chain, const struct event *event)
{
    chain->event = event;
    chain->rank = event->rank;
    chain->is_before_start = false;
}

static void go_to_caller(struct chain *chain, int32_t rank, double time)
{
    chain->event = NULL;
    chain->rank = rank;
    chain->called_at = time;
}

static const struct event *last_started(const struct chain *chain, enum category category,
                                        double time)
{
    const struct event_list *list = &chain->analysis->ranks[chain->rank].events[category];
    const int32_t count = count_started(list, time);
    return count > 0 ? list->items[count - 1] : NULL;
}

static void go_to_cause(struct chain *chain)
{
    const struct event *event = chain->event;
    const struct event *cause = event_at(chain->analysis->trace, event->after);
    if (!cause && event->thread == NONE) {
        /* A task may have made the call. */
        const struct event *task = last_started(chain, CATEGORY_TASK, event->ready);
        if (task && task->end >= event->ready)
            cause = task;
    }
    if (cause)
        go_to(chain, cause);
    else if (event->category == CATEGORY_RECEIVE && event->peer != NONE)
        go_to_caller(chain, event->peer, event->ready);
    else
        go_to_caller(chain, event->rank, event->ready);
}

static struct path_segment computing(const struct chain *chain, const struct event *task,
                                     double since)
{
    return (struct path_segment){.when = {since, chain->time},
                                 .rank = chain->rank,
                                 .event = index_of(chain->analysis->trace, task),
                                 .is_compute = true};
}

static struct path_segment in_phase(const struct chain *chain, const struct event *event,
                                    enum phase phase, double since)
{
    struct path_segment segment = computing(chain, event, since);
    segment.is_compute = false;
    segment.phase = phase;
    return segment;
}

/* Leaves its time to the next event in the chain. */
static struct path_segment nothing(const struct chain *chain)
{
    return computing(chain, NULL, chain->time);
}

static struct path_segment hop_through_caller(struct chain *chain)
{
    const struct event_list *waits = &chain->analysis->ranks[chain->rank].blocked_waits;
    const int32_t count = count_started(waits, fmin(chain->called_at, chain->last_wait_end));
    for (int32_t i = count - 1; i >= 0 && i >= count - MOST_WAITS_AT_ONCE; i--) {
        const struct event *wait = waits->items[i];
        if (wait->end <= chain->called_at && wait->end < chain->last_wait_end) {
            chain->last_wait_end = wait->end;
            go_to(chain, wait);
            return computing(chain, NULL, wait->end);
        }
    }
    return computing(chain, NULL, 0);
}

/* A task that is ready waits for other tasks, for the store's jobs, or for a worker to wake. */
static struct path_segment wait_for_worker(const struct chain *chain, const struct event *task)
{
    const struct rank_view *view = &chain->analysis->ranks[task->rank];
    const struct interval ready = {task->ready, task->start};
    const double in_tasks = timeset_within(&view->in_tasks, ready);
    const double in_jobs = timeset_within(&view->in_jobs, ready);
    if (in_tasks + in_jobs <= length_of(ready) / 2)
        return nothing(chain);
    if (in_tasks >= in_jobs)
        return computing(chain, NULL, task->ready);
    return in_phase(chain, last_started(chain, CATEGORY_JOB, task->start), PHASE_UPDATING,
                    task->ready);
}

static struct path_segment hop_through_operation(struct chain *chain)
{
    const struct event *operation = chain->event;
    const struct event *ender = event_at(chain->analysis->trace, operation->ended_by);
    if (ender && ender->start < chain->time) {
        go_to(chain, ender);
        return nothing(chain);
    }
    const bool is_alone = chain->analysis->trace->rank_count == 1;
    const struct path_segment segment =
        in_phase(chain, operation, is_alone ? PHASE_UPDATING : PHASE_QUEUED, operation->start);
    go_to_cause(chain);
    return segment;
}

/* Moves on, and gives the stretch that it passed, which may be empty or reversed. */
static struct path_segment hop(struct chain *chain)
{
    const struct event *event = chain->event;
    if (!event)
        return hop_through_caller(chain);
    const bool is_task = event->category == CATEGORY_TASK;
    if ((is_task || event->category == CATEGORY_SEND) && !chain->is_before_start) {
        chain->is_before_start = true;
        return is_task ? computing(chain, event, event->start)
                       : in_phase(chain, event, PHASE_WIRE, event->start);
    }

    struct path_segment segment = nothing(chain);
    if (event->category == CATEGORY_OPERATION)
        return hop_through_operation(chain);
    if (is_task)
        segment = wait_for_worker(chain, event);
    else if (event->category == CATEGORY_SEND)
        segment = in_phase(chain, event, PHASE_QUEUED, event->ready);
    else if (event->category == CATEGORY_JOB)
        segment = in_phase(chain, event, PHASE_UPDATING, event->ready);
    else if (event->category == CATEGORY_RECEIVE && event->after == NONE)
        segment = in_phase(chain, event, PHASE_WIRE, event->start);
    go_to_cause(chain);
    return segment;
}

bool chain_next(struct chain *chain, struct path_segment *segment)
{
    while (chain->time > 0) {
        if (++chain->idle_hops > MOST_IDLE_HOPS) {
            /* A cycle. The caller's code from just before now always takes some time. */
            go_to_caller(chain, chain->rank, nextafter(chain->time, 0));
        }
        *segment = hop(chain);
        segment->when.start = fmax(segment->when.start, 0);
        if (segment->when.start < chain->time) {
            chain->time = segment->when.start;
            chain->idle_hops = 0;
            return true;
        }
    }
    return false;
}

static const struct event *last_to_end(const struct trace *trace)
{
    const struct event *last = NULL;
    for (int32_t i = 0; i < trace->event_count; i++) {
        const struct event *event = &trace->events[i];
        if (event->category != CATEGORY_STEP && (!last || event->end > last->end))
            last = event;
    }
    return last;
}

skv_status find_critical_path(struct analysis *analysis)
{
    struct findings *findings = analysis->findings;
    const struct event *last = last_to_end(analysis->trace);
    if (!last)
        return SKV_OK;
    struct chain first = chain_from(analysis, last, last->end);
    if (last->category == CATEGORY_SPAN)
        go_to_caller(&first, last->rank, last->end);

    struct path_segment segment;
    int32_t length = 0;
    for (struct chain chain = first; chain_next(&chain, &segment);)
        length++;
    TRY(ALLOCATE(findings->path, length));
    findings->path_length = length;
    for (struct chain chain = first; length > 0 && chain_next(&chain, &segment);)
        findings->path[--length] = segment;
    return SKV_OK;
}
