/* The figures of each rank and key. Whatever part of its steps a rank is not stalled, it computes.
 */
#include "tools/report/findings/analysis.h"

static void divide_steps(struct analysis *analysis, int32_t rank)
{
    struct findings *findings = analysis->findings;
    const struct rank_view *view = &analysis->ranks[rank];
    const int32_t steps = findings->steps.of_rank[rank].count;
    if (steps == 0)
        return;
    struct rank_cost *cost = &findings->ranks[rank];
    cost->stalled = timeset_overlap(&view->stalled, &view->analysed) / steps;
    cost->compute = fmax(0, timeset_before(&view->analysed, INFINITY) / steps - cost->stalled);
    findings->compute += cost->compute / analysis->stepping_ranks;
}

static int compare_by_key_and_priority(const void *left, const void *right)
{
    const struct event *a = *(const struct event *const *)left;
    const struct event *b = *(const struct event *const *)right;
    return a->key != b->key ? ORDER(a->key, b->key) : ORDER(a->priority, b->priority);
}

static skv_status find_common_priorities(struct analysis *analysis)
{
    const struct trace *trace = analysis->trace;
    const struct event **operations;
    TRY(ALLOCATE(operations, trace->event_count));
    size_t count = 0;
    for (int32_t i = 0; i < trace->event_count; i++)
        if (trace->events[i].category == CATEGORY_OPERATION && trace->events[i].key != NONE)
            operations[count++] = &trace->events[i];
    qsort(operations, count, sizeof *operations, compare_by_key_and_priority);
    for (size_t i = 0, run = 0, longest = 0; i < count; i++) {
        if (i > 0 && operations[i]->key != operations[i - 1]->key)
            longest = 0;
        if (i > 0 && compare_by_key_and_priority(&operations[i], &operations[i - 1]) != 0)
            run = 0;
        if (++run > longest) {
            longest = run;
            analysis->findings->keys[operations[i]->key].priority = operations[i]->priority;
        }
    }
    free(operations);
    return SKV_OK;
}

static int compare_costs(const void *left, const void *right)
{
    const struct key_cost *a = left;
    const struct key_cost *b = right;
    if (a->blame.total != b->blame.total)
        return ORDER(b->blame.total, a->blame.total);
    return a->bytes != b->bytes ? ORDER(b->bytes, a->bytes) : ORDER(a->key, b->key);
}

skv_status find_costs(struct analysis *analysis)
{
    const struct trace *trace = analysis->trace;
    struct findings *findings = analysis->findings;
    for (int32_t rank = 0; rank < trace->rank_count; rank++)
        divide_steps(analysis, rank);

    for (int32_t i = 0; i < trace->event_count; i++) {
        const struct event *send = &trace->events[i];
        if (send->category == CATEGORY_SEND && send->key != NONE && send->bytes > 0)
            findings->keys[send->key].bytes +=
                (double)send->bytes * weight_at(analysis, send->rank, send->start);
    }
    TRY(find_common_priorities(analysis));
    findings->key_count = trace->key_count;
    for (int32_t key = 0; key < trace->key_count; key++)
        findings->keys[key].key = key;
    qsort(findings->keys, (size_t)findings->key_count, sizeof *findings->keys, compare_costs);
    return SKV_OK;
}
