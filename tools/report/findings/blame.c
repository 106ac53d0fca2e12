/* Whose doing a stall is.
 *
 * A stall is divided among the stretches of its waiter's chain of causes (chain.c). Where the chain
 * passes through another rank's computation, the phase is "waiting for a slower rank"; where that
 * rank was itself held up, the chain goes on to what held it. Time that the chain spends in the
 * rank's own computation is no stall. The key is the one that the waiter needed. */
#include "tools/report/findings/chain.h"

#define SHORTEST_STALL 5.0 /* anything less is the cost of a call */

enum {
    MOST_STRETCHES = 64
};

struct stretch {
    double length;
    enum phase phase;
    int32_t rank;
};

static int32_t key_waited_for(const struct trace *trace, const struct event *waiter)
{
    const struct event *cause = event_at(trace, waiter->after);
    return cause ? cause->key : NONE;
}

/* Divides the stall, whose start it moves past any computation of the rank's own. */
static int divide(const struct analysis *analysis, struct stall *stall, struct stretch *stretches)
{
    const struct event *waiter = &analysis->trace->events[stall->waiter];
    struct chain chain = chain_from(
        analysis, waiter, waiter->category == CATEGORY_TASK ? waiter->start : waiter->end);
    double reached = stall->when.end;
    int count = 0;
    struct path_segment segment;
    for (int i = 1; reached > stall->when.start && chain_next(&chain, &segment); i++) {
        const double start =
            i == MOST_STRETCHES ? stall->when.start : fmax(segment.when.start, stall->when.start);
        if (start >= reached)
            continue;
        if (segment.is_compute && segment.rank == stall->rank)
            break;
        if (stall->key == NONE && count == 0 && segment.event != NONE)
            stall->key = analysis->trace->events[segment.event].key;
        stretches[count++] = (struct stretch){
            reached - start, segment.is_compute ? PHASE_SLOWER_RANK : segment.phase, segment.rank};
        reached = start;
    }
    stall->when.start = reached;
    return count;
}

static void name_culprit(struct stall *stall, const struct stretch *stretches, int count)
{
    for (int i = 0; i < count; i++)
        stall->phases[stretches[i].phase] += stretches[i].length;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        if (stall->phases[phase] > stall->phases[stall->phase])
            stall->phase = phase;
    double most = 0;
    for (int i = 0; i < count; i++) {
        double total = 0;
        for (int j = i; j < count; j++)
            if (stretches[j].phase == stall->phase && stretches[j].rank == stretches[i].rank)
                total += stretches[j].length;
        if (total > most) {
            most = total;
            stall->blamed_rank = stretches[i].rank;
        }
    }
}

static void add_blame(struct blame *blame, enum phase phase, double time)
{
    blame->phases[phase] += time;
    blame->total += time;
}

/* From when a wait for all operations need not have lasted. The last push of a backward pass is the
 * one that the next forward pass would have waited for anyway. */
static double needless_from(const struct analysis *analysis, const struct event *waiter)
{
    const struct event_list *operations = &analysis->ranks[waiter->rank].events[CATEGORY_OPERATION];
    const int32_t count = count_started(operations, waiter->end);
    return count > 0 && waits_for_all(analysis->trace, waiter) ? operations->items[count - 1]->end
                                                               : INFINITY;
}

/* Adds what lies in the analysed steps to the totals. */
static void charge(struct analysis *analysis, const struct stall *stall,
                   const struct stretch *stretches, int count)
{
    struct findings *findings = analysis->findings;
    const struct rank_view *view = &analysis->ranks[stall->rank];
    const double needless = needless_from(analysis, &analysis->trace->events[stall->waiter]);
    double end = stall->when.end;
    for (int i = 0; i < count; i++) {
        const enum phase phase = stretches[i].phase;
        const struct interval when = {end - stretches[i].length, end};
        end = when.start;
        const double time = view->weight * timeset_within(&view->analysed, when);
        add_blame(&findings->waiting, phase, time);
        add_blame(&findings->ranks[stretches[i].rank].blamed, phase, time);
        if (stall->key != NONE)
            add_blame(&findings->keys[stall->key].blame, phase, time);
        if (phase == PHASE_QUEUED || phase == PHASE_WIRE)
            analysis->waiting_for_all +=
                view->weight *
                timeset_within(&view->analysed,
                               (struct interval){fmax(when.start, needless), when.end});
    }
}

void add_stall(struct analysis *analysis, const struct event *waiter, struct interval when)
{
    if (length_of(when) < SHORTEST_STALL)
        return;
    struct stall stall = {.when = when,
                          .rank = waiter->rank,
                          .waiter = index_of(analysis->trace, waiter),
                          .key = key_waited_for(analysis->trace, waiter)};
    struct stretch stretches[MOST_STRETCHES];
    const int count = divide(analysis, &stall, stretches);
    if (length_of(stall.when) < SHORTEST_STALL)
        return;
    name_culprit(&stall, stretches, count);
    charge(analysis, &stall, stretches, count);
    analysis->findings->stalls[analysis->findings->stall_count++] = stall;
}
