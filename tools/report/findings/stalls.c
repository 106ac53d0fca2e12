/* Stalls: times in which a rank's computation stood still for the store.
 *
 * A rank is idle while none of its tasks runs and, unless tasks compute its gradients, its caller
 * is blocked in a wait. Each idle moment goes to one task or wait that was then held up: to one of
 * the kind that computes the gradients if possible, and among those to the first that was let go.
 * So a wait for tasks is no stall in itself, and no time counts twice. blame.c keeps the part that
 * is the store's doing. */
#include "tools/report/findings/analysis.h"

/* A wait or a task, and when the store may have been holding it up. */
struct hold {
    const struct event *waiter;
    struct interval when;
};

struct sweep {
    struct analysis *analysis;
    const struct rank_view *view;
    struct timeset idle; /* and not yet claimed */
    struct hold *holds;
    int32_t hold_count;
    struct interval *passed; /* a stack of the unclaimed idle times before the current hold's end */
    struct timeset held;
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

static skv_status find_idle_time(struct sweep *sweep, bool in_tasks)
{
    const struct rank_view *view = sweep->view;
    const struct event_list *waits = &view->blocked_waits;
    struct timeset off_caller;
    TRY(timeset_create(&off_caller, (size_t)waits->count + 1));
    if (in_tasks) {
        timeset_add(&off_caller, (struct interval){0, sweep->analysis->trace->end});
    } else {
        for (int32_t i = 0; i < waits->count; i++)
            timeset_add(&off_caller,
                        (struct interval){waits->items[i]->start, waits->items[i]->end});
    }
    const skv_status status = timeset_subtract(&off_caller, &view->in_tasks, &sweep->idle);
    timeset_free(&off_caller);
    return status;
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

static void list_holds(struct sweep *sweep, bool of_tasks)
{
    const struct trace *trace = sweep->analysis->trace;
    const struct event_list *waiters =
        of_tasks ? &sweep->view->events[CATEGORY_TASK] : &sweep->view->blocked_waits;
    sweep->hold_count = 0;
    for (int32_t i = 0; i < waiters->count; i++) {
        const struct event *waiter = waiters->items[i];
        if (of_tasks)
            sweep->holds[sweep->hold_count++] =
                (struct hold){waiter, {held_since(trace, waiter), waiter->start}};
        else if (trace->events[waiter->after].category != CATEGORY_TASK)
            sweep->holds[sweep->hold_count++] = (struct hold){waiter, {waiter->start, waiter->end}};
    }
}

static int compare_ends(const void *left, const void *right)
{
    const struct hold *a = left;
    const struct hold *b = right;
    return a->when.end != b->when.end ? ORDER(a->when.end, b->when.end)
                                      : ORDER(a->waiter, b->waiter);
}

static void claim_idle_time(struct sweep *sweep)
{
    qsort(sweep->holds, (size_t)sweep->hold_count, sizeof *sweep->holds, compare_ends);
    int32_t depth = 0;
    int32_t next = 0;
    double swept = 0;
    for (int32_t i = 0; i < sweep->hold_count; i++) {
        const struct hold *hold = &sweep->holds[i];
        for (; next < sweep->idle.count; next++) {
            const struct interval idle = sweep->idle.parts[next].when;
            const struct interval part = {fmax(idle.start, swept), fmin(idle.end, hold->when.end)};
            if (length_of(part) > 0)
                sweep->passed[depth++] = part;
            if (idle.end > hold->when.end)
                break;
        }
        swept = fmax(swept, hold->when.end);
        while (depth > 0 && sweep->passed[depth - 1].end > hold->when.start) {
            struct interval *top = &sweep->passed[depth - 1];
            const struct interval claimed = {fmax(top->start, hold->when.start), top->end};
            add_stall(sweep->analysis, hold->waiter, claimed);
            top->end = claimed.start;
            depth -= top->end <= top->start;
        }
    }
}

static int compare_starts(const void *left, const void *right)
{
    return ORDER(((const struct hold *)left)->when.start, ((const struct hold *)right)->when.start);
}

static skv_status forget_claimed_time(struct sweep *sweep)
{
    qsort(sweep->holds, (size_t)sweep->hold_count, sizeof *sweep->holds, compare_starts);
    TRY(timeset_create(&sweep->held, (size_t)sweep->hold_count));
    for (int32_t i = 0; i < sweep->hold_count; i++)
        timeset_add(&sweep->held, sweep->holds[i].when);
    struct timeset idle = sweep->idle;
    const skv_status status = timeset_subtract(&idle, &sweep->held, &sweep->idle);
    timeset_free(&idle);
    return status;
}

/* A task or a wait adds at most one idle time, and its hold cuts at most two in two. */
static size_t most_stalls(const struct rank_view *view)
{
    return 1 + 3 * ((size_t)view->events[CATEGORY_TASK].count + (size_t)view->blocked_waits.count);
}

static skv_status sweep_rank(struct sweep *sweep)
{
    const struct rank_view *view = sweep->view;
    const bool in_tasks = computes_in_tasks(sweep->analysis->trace, view);
    TRY(ALLOCATE(sweep->holds, view->events[CATEGORY_TASK].count + view->blocked_waits.count));
    TRY(ALLOCATE(sweep->passed, most_stalls(view)));
    TRY(find_idle_time(sweep, in_tasks));
    list_holds(sweep, in_tasks);
    claim_idle_time(sweep);
    TRY(forget_claimed_time(sweep));
    list_holds(sweep, !in_tasks);
    claim_idle_time(sweep);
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
    size_t most = 0;
    for (int32_t rank = 0; rank < analysis->trace->rank_count; rank++)
        most += most_stalls(&analysis->ranks[rank]);
    TRY(ALLOCATE(findings->stalls, most));

    for (int32_t rank = 0; rank < analysis->trace->rank_count; rank++) {
        const int32_t earlier = findings->stall_count;
        struct sweep sweep = {.analysis = analysis, .view = &analysis->ranks[rank]};
        const skv_status status = sweep_rank(&sweep);
        timeset_free(&sweep.idle);
        free(sweep.holds);
        free(sweep.passed);
        timeset_free(&sweep.held);
        TRY(status);
        TRY(timeset_create(&analysis->ranks[rank].stalled,
                           (size_t)(findings->stall_count - earlier)));
    }
    qsort(findings->stalls, (size_t)findings->stall_count, sizeof(struct stall), compare_stalls);
    for (int32_t i = 0; i < findings->stall_count; i++)
        timeset_add(&analysis->ranks[findings->stalls[i].rank].stalled, findings->stalls[i].when);
    return SKV_OK;
}
