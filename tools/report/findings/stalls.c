/* Stalls: times in which a rank's computation stood still for the store.
 *
 * A rank is idle while none of its tasks runs and, unless tasks compute its gradients, its caller
 * is blocked in a wait. Each idle moment goes to one wait or task that was then held up: the first
 * to be let go. So a wait for tasks is no stall in itself, and no time counts twice. blame.c keeps
 * the part that is the store's doing. */
#include "tools/report/findings/analysis.h"

/* A wait or a task, and when the store may have been holding it up. */
struct hold {
    const struct event *waiter;
    struct interval when;
};

struct sweep {
    struct analysis *analysis;
    int32_t rank;
    struct timeset idle;
    struct hold *holds; /* by end */
    int32_t hold_count;
    struct interval *unclaimed; /* a stack of the idle times before the current hold's end */
};

static bool follows_task(const struct trace *trace, const struct event *operation)
{
    for (int32_t i = 0; i < operation->need_count; i++)
        if (trace->events[trace->needs[operation->first_need + i]].category == CATEGORY_TASK)
            return true;
    return operation->thread == NONE;
}

static bool computes_in_tasks(const struct trace *trace, const struct rank_view *view)
{
    const struct event_list *operations = &view->events[CATEGORY_OPERATION];
    int32_t lead = 0; /* of the pushes that tasks feed over the others */
    for (int32_t i = 0; i < operations->count; i++)
        if (is_push(trace, operations->items[i]))
            lead += follows_task(trace, operations->items[i]) ? 1 : -1;
    return view->events[CATEGORY_TASK].count > 0 && lead >= 0;
}

static skv_status find_idle_time(struct sweep *sweep)
{
    const struct trace *trace = sweep->analysis->trace;
    const struct rank_view *view = &sweep->analysis->ranks[sweep->rank];
    const struct event_list *waits = &view->blocked_waits;
    struct timeset off_caller;
    TRY(timeset_create(&off_caller, (size_t)waits->count + 1));
    if (computes_in_tasks(trace, view)) {
        timeset_add(&off_caller, (struct interval){0, trace->end});
    } else {
        for (int32_t i = 0; i < waits->count; i++)
            timeset_add(&off_caller,
                        (struct interval){waits->items[i]->start, waits->items[i]->end});
    }
    const skv_status status = timeset_subtract(&off_caller, &view->in_tasks, &sweep->idle);
    timeset_free(&off_caller);
    return status;
}

static bool is_let_go_by_store(const struct trace *trace, const struct event *waiter)
{
    return waiter->after != NONE && trace->events[waiter->after].category != CATEGORY_TASK;
}

/* Since when the task has had nothing to wait for but the store, or a worker. */
static double held_since(const struct trace *trace, const struct event *task)
{
    if (task->after == NONE)
        return task->ready;
    double since = task->submitted;
    for (int32_t i = 0; i < task->need_count; i++) {
        const struct event *need = &trace->events[trace->needs[task->first_need + i]];
        if (need->category == CATEGORY_TASK)
            since = fmax(since, need->end);
    }
    return fmin(since, task->ready);
}

static int compare_holds(const void *left, const void *right)
{
    const struct hold *a = left;
    const struct hold *b = right;
    return a->when.end != b->when.end ? ORDER(a->when.end, b->when.end)
                                      : ORDER(a->waiter, b->waiter);
}

static skv_status list_holds(struct sweep *sweep)
{
    const struct trace *trace = sweep->analysis->trace;
    const struct rank_view *view = &sweep->analysis->ranks[sweep->rank];
    const struct event_list *tasks = &view->events[CATEGORY_TASK];
    TRY(ALLOCATE(sweep->holds, tasks->count + view->blocked_waits.count));
    for (int32_t i = 0; i < tasks->count; i++) {
        const struct event *task = tasks->items[i];
        sweep->holds[sweep->hold_count++] =
            (struct hold){task, {held_since(trace, task), task->start}};
    }
    for (int32_t i = 0; i < view->blocked_waits.count; i++) {
        const struct event *wait = view->blocked_waits.items[i];
        if (is_let_go_by_store(trace, wait))
            sweep->holds[sweep->hold_count++] = (struct hold){wait, {wait->start, wait->end}};
    }
    qsort(sweep->holds, (size_t)sweep->hold_count, sizeof *sweep->holds, compare_holds);
    return SKV_OK;
}

static skv_status sweep_rank(struct sweep *sweep)
{
    TRY(find_idle_time(sweep));
    TRY(list_holds(sweep));
    TRY(ALLOCATE(sweep->unclaimed, (size_t)sweep->idle.count + (size_t)sweep->hold_count));
    int32_t depth = 0;
    int32_t next = 0;
    double swept = 0;
    for (int32_t i = 0; i < sweep->hold_count; i++) {
        const struct hold *hold = &sweep->holds[i];
        for (; next < sweep->idle.count; next++) {
            const struct interval idle = sweep->idle.parts[next].when;
            const struct interval passed = {fmax(idle.start, swept),
                                            fmin(idle.end, hold->when.end)};
            if (length_of(passed) > 0)
                sweep->unclaimed[depth++] = passed;
            if (idle.end > hold->when.end)
                break;
        }
        swept = fmax(swept, hold->when.end);
        while (depth > 0 && sweep->unclaimed[depth - 1].end > hold->when.start) {
            struct interval *top = &sweep->unclaimed[depth - 1];
            const struct interval claimed = {fmax(top->start, hold->when.start), top->end};
            add_stall(sweep->analysis, hold->waiter, claimed);
            top->end = claimed.start;
            depth -= top->end <= top->start;
        }
    }
    return SKV_OK;
}

static int compare_stalls(const void *left, const void *right)
{
    const struct stall *a = left;
    const struct stall *b = right;
    return a->when.start != b->when.start ? ORDER(a->when.start, b->when.start)
                                          : ORDER(a->rank, b->rank);
}

skv_status find_stalls(struct analysis *analysis)
{
    struct findings *findings = analysis->findings;
    /* A task or a wait adds at most one idle time, and its hold cuts at most two in two. */
    size_t most = 0;
    for (int32_t rank = 0; rank < analysis->trace->rank_count; rank++)
        most += 1 + 3 * ((size_t)analysis->ranks[rank].events[CATEGORY_TASK].count +
                         (size_t)analysis->ranks[rank].blocked_waits.count);
    TRY(ALLOCATE(findings->stalls, most));

    for (int32_t rank = 0; rank < analysis->trace->rank_count; rank++) {
        const int32_t earlier = findings->stall_count;
        struct sweep sweep = {.analysis = analysis, .rank = rank};
        const skv_status status = sweep_rank(&sweep);
        timeset_free(&sweep.idle);
        free(sweep.holds);
        free(sweep.unclaimed);
        TRY(status);
        TRY(timeset_create(&analysis->ranks[rank].stalled,
                           (size_t)(findings->stall_count - earlier)));
    }
    qsort(findings->stalls, (size_t)findings->stall_count, sizeof(struct stall), compare_stalls);
    for (int32_t i = 0; i < findings->stall_count; i++)
        timeset_add(&analysis->ranks[findings->stalls[i].rank].stalled, findings->stalls[i].when);
    return SKV_OK;
}
