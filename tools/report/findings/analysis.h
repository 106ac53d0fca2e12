/* What the stages of findings_make() share. Each stage may use the results of those above it. */
#ifndef TOOLS_REPORT_FINDINGS_ANALYSIS_H
#define TOOLS_REPORT_FINDINGS_ANALYSIS_H

#include "examples/common/try.h"
#include "tools/report/findings/timeset.h"

#include <math.h>
#include <stdlib.h>

#define SLOW_LINK_SHARE 0.6 /* of the highest rate, below which a link or a rank stands out */

struct event_list {
    const struct event **items; /* in the order of their starts */
    int32_t count;
};

/* As in struct link. */
struct rate {
    double mbit;
    double least_mbit;
};

struct rank_view {
    struct event_list events[CATEGORY_COUNT];
    struct event_list blocked_waits;
    struct timeset in_tasks;
    struct timeset in_jobs;
    struct timeset analysed; /* its steps */
    double weight;           /* turns its time in those steps into its part of a mean per step */
    struct timeset stalled;
    struct rate rate; /* to all ranks together */
};

struct analysis {
    const struct trace *trace;
    struct findings *findings;
    struct rank_view *ranks;
    int32_t stepping_ranks;
    struct event_list sends; /* link by link */
    /* All per step. */
    double waiting_for_all; /* queued or on the wire, for more than the last operation */
    double sending;
    double sending_hidden; /* while the sender computed */
    double inversion_gain; /* what right priorities would save, if the link made the stalls */
};

skv_status find_steps(struct analysis *analysis);
skv_status find_stalls(struct analysis *analysis);
skv_status find_costs(struct analysis *analysis);
skv_status find_links(struct analysis *analysis);
skv_status find_inversions(struct analysis *analysis);
skv_status find_critical_path(struct analysis *analysis);
skv_status find_verdicts(struct analysis *analysis);

/* Adds to the stalls and their totals whatever part of an idle time the store held `waiter` up. */
void add_stall(struct analysis *analysis, const struct event *waiter, struct interval when);

/* Gives the sends of the link that begins at `*next` in `analysis->sends`, and moves past them. */
struct event_list next_link(const struct analysis *analysis, int32_t *next);

/* ---- Helpers ---- */

/* Points `pointer` to `count` zeroed items, and gives a status. */
#define ALLOCATE(pointer, count)                                                                   \
    (((pointer) = calloc((size_t)(count) + 1, sizeof *(pointer))) ? SKV_OK : analysis_no_memory())

static inline skv_status analysis_no_memory(void)
{
    skv_fail(SKV_ERR_NO_MEMORY, "there is not enough memory to analyse the trace");
    return SKV_ERR_NO_MEMORY;
}

/* For qsort(): -1, 0 or 1. */
#define ORDER(left, right) (((left) > (right)) - ((left) < (right)))

skv_status add_warning(struct analysis *analysis, const char *format, ...) SKV_PRINTF(2);

/* Null for NONE. */
static inline const struct event *event_at(const struct trace *trace, int32_t index)
{
    return index == NONE ? NULL : &trace->events[index];
}

static inline int32_t index_of(const struct trace *trace, const struct event *event)
{
    return event ? (int32_t)(event - trace->events) : NONE;
}

/* How many of the events start before `time`. */
int32_t count_started(const struct event_list *list, double time);

bool has_kind(const struct trace *trace, const struct event *event, const char *kind);

/* Whether an operation hands a gradient to the store. */
bool is_push(const struct trace *trace, const struct event *operation);

/* What an event of this rank's at `time` counts in a mean per step: 0 outside the analysed steps.
 */
double weight_at(const struct analysis *analysis, int32_t rank, double time);

#endif
