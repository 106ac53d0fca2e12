/* How fast and how busy the links are.
 *
 * A link is busy from the time a message's first byte is handed to MPI until its last has arrived.
 * Its rate is that of its largest bursts, since a small one shows latency and buffers more than the
 * link. If even those are over within a few polls of the transport, the rate is only a lower limit.
 * A rank's rate is found in the same way, from its messages to all ranks. */
#include "tools/report/findings/analysis.h"
#include "tools/statistics.h"

#define LEAST_BURST_BYTES 65536.0
#define LEAST_MEASURED_BYTES (4 * LEAST_BURST_BYTES)
#define LEAST_BURST_TIME 4000.0
#define LONG_BURST_SHARE 0.25 /* of the bytes of the largest */

/* Messages that follow each other with no break. */
struct burst {
    struct interval when;
    double bytes;
};

static struct interval on_the_wire(const struct trace *trace, const struct event *send)
{
    const struct event *receive = event_at(trace, send->receive);
    return (struct interval){send->start, receive ? fmax(send->end, receive->end) : send->end};
}

static double bytes_of(const struct event *send)
{
    return fmax(0, (double)send->bytes);
}

/* Gives the burst that begins with message `*next`, and moves past it. */
static struct burst next_burst(const struct trace *trace, const struct event_list *sends,
                               int32_t *next)
{
    struct burst burst = {on_the_wire(trace, sends->items[*next]), 0};
    for (; *next < sends->count && sends->items[*next]->start <= burst.when.end; ++*next) {
        burst.when.end = fmax(burst.when.end, on_the_wire(trace, sends->items[*next]).end);
        burst.bytes += bytes_of(sends->items[*next]);
    }
    return burst;
}

static struct rate rate_of(const struct trace *trace, const struct event_list *sends)
{
    double least = LEAST_BURST_BYTES;
    for (int32_t next = 0; next < sends->count;)
        least = fmax(least, LONG_BURST_SHARE * next_burst(trace, sends, &next).bytes);
    double bytes = 0;
    double lasting_bytes = 0;
    double time = 0;
    for (int32_t next = 0; next < sends->count;) {
        const struct burst burst = next_burst(trace, sends, &next);
        if (burst.bytes < least)
            continue;
        bytes += burst.bytes;
        time += length_of(burst.when);
        if (length_of(burst.when) >= LEAST_BURST_TIME)
            lasting_bytes += burst.bytes;
    }
    const double mbit = bytes >= LEAST_MEASURED_BYTES && time > 0 ? 8 * bytes / time : NAN;
    return (struct rate){lasting_bytes >= bytes / 2 ? mbit : NAN, mbit};
}

static double busy_time(const struct trace *trace, const struct event_list *sends,
                        const struct timeset *within)
{
    double time = 0;
    for (int32_t next = 0; next < sends->count;)
        time += timeset_within(within, next_burst(trace, sends, &next).when);
    return time;
}

static struct link describe_link(const struct analysis *analysis, const struct event_list *sends)
{
    const struct rate rate = rate_of(analysis->trace, sends);
    struct link link = {.from = sends->items[0]->rank,
                        .to = sends->items[0]->peer,
                        .mbit = rate.mbit,
                        .least_mbit = rate.least_mbit};
    const struct timeset *analysed = &analysis->ranks[link.from].analysed;
    for (int32_t i = 0; i < sends->count; i++)
        link.bytes += bytes_of(sends->items[i]) * analysis->stepping_ranks *
                      weight_at(analysis, link.from, sends->items[i]->start);
    if (analysed->count > 0)
        link.busy_share = fmin(1, busy_time(analysis->trace, sends, analysed) /
                                      timeset_before(analysed, INFINITY));
    return link;
}

static skv_status measure_sender(struct analysis *analysis, struct rank_view *view)
{
    const struct event_list *sends = &view->events[CATEGORY_SEND];
    view->rate = rate_of(analysis->trace, sends);
    struct timeset computing;
    TRY(timeset_subtract(&view->analysed, &view->stalled, &computing));
    analysis->sending += view->weight * busy_time(analysis->trace, sends, &view->analysed);
    analysis->sending_hidden += view->weight * busy_time(analysis->trace, sends, &computing);
    timeset_free(&computing);
    return SKV_OK;
}

/* The median of the ranks' rates, unless one is far slower: then that sets the pace. */
static skv_status find_common_rate(struct analysis *analysis)
{
    double *rates;
    TRY(ALLOCATE(rates, analysis->trace->rank_count));
    size_t count = 0;
    for (int32_t rank = 0; rank < analysis->trace->rank_count; rank++)
        if (!isnan(analysis->ranks[rank].rate.mbit))
            rates[count++] = analysis->ranks[rank].rate.mbit;
    if (count > 0) {
        const double median = summarise(rates, count).median; /* which sorts them */
        analysis->findings->link_mbit =
            rates[0] < SLOW_LINK_SHARE * rates[count - 1] ? rates[0] : median;
    }
    free(rates);
    return SKV_OK;
}

static int compare_by_link(const void *left, const void *right)
{
    const struct event *a = *(const struct event *const *)left;
    const struct event *b = *(const struct event *const *)right;
    if (a->rank != b->rank)
        return ORDER(a->rank, b->rank);
    return a->peer != b->peer ? ORDER(a->peer, b->peer) : ORDER(a, b);
}

static skv_status group_by_link(struct analysis *analysis)
{
    const struct trace *trace = analysis->trace;
    struct event_list *all = &analysis->sends;
    TRY(ALLOCATE(all->items, trace->event_count));
    for (int32_t i = 0; i < trace->event_count; i++)
        if (trace->events[i].category == CATEGORY_SEND && trace->events[i].peer != NONE)
            all->items[all->count++] = &trace->events[i];
    qsort(all->items, (size_t)all->count, sizeof *all->items, compare_by_link);
    return SKV_OK;
}

struct event_list next_link(const struct analysis *analysis, int32_t *next)
{
    const struct event_list *all = &analysis->sends;
    struct event_list link = {all->items + *next, 0};
    for (; *next < all->count && all->items[*next]->rank == link.items[0]->rank &&
           all->items[*next]->peer == link.items[0]->peer;
         ++*next)
        link.count++;
    return link;
}

skv_status find_links(struct analysis *analysis)
{
    struct findings *findings = analysis->findings;
    for (int32_t rank = 0; rank < analysis->trace->rank_count; rank++)
        TRY(measure_sender(analysis, &analysis->ranks[rank]));
    TRY(find_common_rate(analysis));

    TRY(group_by_link(analysis));
    size_t count = 0;
    for (int32_t next = 0; next < analysis->sends.count; count++)
        next_link(analysis, &next);
    TRY(ALLOCATE(findings->links, count));
    for (int32_t next = 0; next < analysis->sends.count;) {
        const struct event_list sends = next_link(analysis, &next);
        findings->links[findings->link_count++] = describe_link(analysis, &sends);
    }
    return SKV_OK;
}
