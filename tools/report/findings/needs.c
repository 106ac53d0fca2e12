/* The order of need.
 *
 * An operation is needed by the first task or wait that uses one of its tensors, blocked or not; by
 * a wait for all operations; or when the next operation on its key is. The time is counted without
 * stalls, so keys that are needed with no computation in between are needed at once.
 *
 * Ranks are not in step with each other, so both requests and replies are placed by the sender's
 * own need of that round. */
#include "tools/report/findings/needs.h"

#include <string.h>

enum {
    MOST_STORES = 8 /* that are waited for in turn */
};

static int compare_place(const struct event *operation, int32_t rank, int32_t key, double end)
{
    if (operation->rank != rank)
        return ORDER(operation->rank, rank);
    return operation->key != key ? ORDER(operation->key, key) : ORDER(operation->end, end);
}

static int compare_operations(const void *left, const void *right)
{
    const struct event *a = *(const struct event *const *)left;
    const struct event *b = *(const struct event *const *)right;
    const int order = compare_place(a, b->rank, b->key, b->end);
    return order != 0 ? order : ORDER(a, b);
}

static void note_use(const struct needs *needs, const struct event *operation, double time)
{
    double *used_at = &needs->used_at[index_of(needs->analysis->trace, operation)];
    *used_at = fmin(*used_at, time);
}

static void note_uses_of_tensors(const struct needs *needs)
{
    const struct trace *trace = needs->analysis->trace;
    for (int32_t i = 0; i < trace->event_count; i++) {
        const struct event *user = &trace->events[i];
        if (user->category == CATEGORY_OPERATION)
            continue;
        for (int32_t j = 0; j < user->need_count; j++)
            note_use(needs, &trace->events[trace->needs[user->first_need + j]],
                     user->category == CATEGORY_TASK ? user->start : user->end);
    }
}

static bool covers(const struct trace *trace, const struct event *wait,
                   const struct event *operation)
{
    return has_kind(trace, wait, "all") || wait->store == operation->store;
}

static skv_status note_waits_for_all(const struct needs *needs, const struct rank_view *view)
{
    const struct trace *trace = needs->analysis->trace;
    struct event_list waits = {0};
    TRY(ALLOCATE(waits.items, view->blocked_waits.count));
    for (int32_t i = 0; i < view->blocked_waits.count; i++)
        if (waits_for_all(trace, view->blocked_waits.items[i]))
            waits.items[waits.count++] = view->blocked_waits.items[i];
    const struct event_list *operations = &view->events[CATEGORY_OPERATION];
    for (int32_t i = 0; i < operations->count; i++) {
        const struct event *operation = operations->items[i];
        const int32_t first =
            operation->key == NONE ? waits.count : count_started(&waits, operation->submitted);
        for (int32_t j = first; j < waits.count && j < first + MOST_STORES; j++)
            if (covers(trace, waits.items[j], operation))
                note_use(needs, operation, fmax(waits.items[j]->end, operation->end));
    }
    free(waits.items);
    return SKV_OK;
}

skv_status needs_make(const struct analysis *analysis, struct needs *needs)
{
    const struct trace *trace = analysis->trace;
    *needs = (struct needs){.analysis = analysis};
    TRY(ALLOCATE(needs->operations, trace->event_count));
    TRY(ALLOCATE(needs->used_at, trace->event_count));
    for (int32_t i = 0; i < trace->event_count; i++) {
        needs->used_at[i] = trace->end;
        if (trace->events[i].category == CATEGORY_OPERATION && trace->events[i].key != NONE)
            needs->operations[needs->count++] = &trace->events[i];
    }
    qsort(needs->operations, (size_t)needs->count, sizeof *needs->operations, compare_operations);

    note_uses_of_tensors(needs);
    for (int32_t rank = 0; rank < trace->rank_count; rank++)
        TRY(note_waits_for_all(needs, &analysis->ranks[rank]));
    for (int32_t i = needs->count - 1; i > 0; i--) {
        const struct event *later = needs->operations[i];
        const struct event *earlier = needs->operations[i - 1];
        if (earlier->rank == later->rank && earlier->key == later->key)
            note_use(needs, earlier, needs->used_at[index_of(trace, later)]);
    }
    return SKV_OK;
}

void needs_free(struct needs *needs)
{
    free(needs->operations);
    free(needs->used_at);
}

/* A rank's operations on a key that end last before a time, and first from then on; or null. */
struct neighbours {
    const struct event *before;
    const struct event *after;
};

static const struct event *operation_at(const struct needs *needs, int32_t index, int32_t rank,
                                        int32_t key)
{
    const struct event *operation =
        index >= 0 && index < needs->count ? needs->operations[index] : NULL;
    return operation && operation->rank == rank && operation->key == key ? operation : NULL;
}

static struct neighbours ending_around(const struct needs *needs, int32_t rank, int32_t key,
                                       double time)
{
    int32_t first = 0;
    for (int32_t left = needs->count; left > 0;) {
        const int32_t half = left / 2;
        const bool is_earlier = compare_place(needs->operations[first + half], rank, key, time) < 0;
        first += is_earlier ? half + 1 : 0;
        left = is_earlier ? left - half - 1 : half;
    }
    return (struct neighbours){operation_at(needs, first - 1, rank, key),
                               operation_at(needs, first, rank, key)};
}

static double distance(const struct event *operation, const struct event *other)
{
    return other && other->kind == operation->kind ? fabs(other->end - operation->end) : INFINITY;
}

/* The sender's own operation of the round that a reply answers: the one that ends at about the same
 * time as the peer's. */
static const struct event *counterpart(const struct needs *needs, const struct event *reply)
{
    const struct event *asked = ending_around(needs, reply->peer, reply->key, reply->start).after;
    if (!asked)
        return NULL;
    const struct neighbours own = ending_around(needs, reply->rank, reply->key, asked->end);
    const double to_before = distance(asked, own.before);
    const double to_after = distance(asked, own.after);
    if (fmin(to_before, to_after) > needs->analysis->findings->steps.median / 2)
        return NULL;
    return to_before < to_after ? own.before : own.after;
}

double need_of(const struct needs *needs, const struct event *send)
{
    const struct trace *trace = needs->analysis->trace;
    const struct event *operation =
        has_kind(trace, send, "reply")
            ? counterpart(needs, send)
            : ending_around(needs, send->rank, send->key, send->start).after;
    if (!operation)
        return NAN;
    const double used_at = needs->used_at[index_of(trace, operation)];
    return used_at - timeset_before(&needs->analysis->ranks[send->rank].stalled, used_at);
}
