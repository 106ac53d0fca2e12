/* The verdicts on time spent queued or on the wire.
 *
 * The busiest link is singled out if its rate is far below the fastest; a rank, if all such links
 * are its own. Otherwise the links are the limit if they are busy for longer than the ranks
 * compute, or nearly always. If they are not, the stalls are transfers or round trips that no
 * computation covers. */
#include "tools/report/findings/verdicts.h"

#include <string.h>

#define BUSY_SHARE 0.8 /* of the step */
#define SLOW_LINK_BUSY_SHARE 0.4
#define MATTERS_SHARE 0.5 /* of the busiest link's time */
#define NO_OVERLAP_SHARE 0.15

static const char *label_of(const struct analysis *analysis, int32_t key)
{
    return analysis->trace->keys[key].label;
}

/* The links that are far slower than the fastest, and busy for long enough to matter. On a busy
 * machine some of the others look slow by chance. */
struct slow_links {
    const struct link *busiest;
    int32_t count;
    int32_t with_sender; /* how many of them touch the busiest one's ends */
    int32_t with_receiver;
    double fastest;
};

static bool touches(const struct link *link, int32_t rank)
{
    return link->from == rank || link->to == rank;
}

/* Whether some links are slow, matter, and have a rank in common. */
static bool find_slow_links(const struct findings *findings, struct slow_links *slow)
{
    *slow = (struct slow_links){.busiest = findings->links};
    const struct link *const end = findings->links + findings->link_count;
    for (const struct link *link = findings->links; link < end; link++) {
        slow->fastest = fmax(slow->fastest, link->least_mbit);
        if (link->busy_share > slow->busiest->busy_share)
            slow->busiest = link;
    }
    const double limit = SLOW_LINK_SHARE * slow->fastest;
    for (const struct link *link = findings->links; link < end; link++) {
        if (link->mbit < limit && link->busy_share >= MATTERS_SHARE * slow->busiest->busy_share) {
            slow->count++;
            slow->with_sender += touches(link, slow->busiest->from);
            slow->with_receiver += touches(link, slow->busiest->to);
        }
    }
    return slow->count > 0 && slow->busiest->mbit < limit &&
           slow->busiest->busy_share >= SLOW_LINK_BUSY_SHARE &&
           (slow->with_sender == slow->count || slow->with_receiver == slow->count);
}

static skv_status explain_odd_link(const struct analysis *analysis, const struct slow_links *slow,
                                   struct verdict *verdict)
{
    const struct link *link = slow->busiest;
    const double senders_mbit = analysis->ranks[link->from].rate.mbit;
    if (slow->with_sender == slow->with_receiver) {
        verdict->rank = link->from;
        verdict->peer = link->to;
        TRY(say(&verdict->headline, "The link %s rank %d %s rank %d is the limit: %s",
                slow->count == 1 ? "from" : "between", link->from, slow->count == 1 ? "to" : "and",
                link->to, rate_phrase(link->mbit).text));
    } else if (slow->with_sender == slow->count && senders_mbit < SLOW_LINK_SHARE * slow->fastest) {
        verdict->rank = link->from;
        TRY(say(&verdict->headline, "Rank %d's link is the limit: it sends %s", link->from,
                rate_phrase(senders_mbit).text));
    } else {
        verdict->rank = slow->with_sender == slow->count ? link->from : link->to;
        TRY(say(&verdict->headline, "Rank %d's link is the limit: %s from rank %d to rank %d",
                verdict->rank, rate_phrase(link->mbit).text, link->from, link->to));
    }
    TRY(say(&verdict->headline, ", busy %.0f%% of the step, while the fastest link reaches %s.",
            100 * link->busy_share, rate_phrase(slow->fastest).text));
    return say(&verdict->advice,
               "Every rank waits for the slowest link. Check that connection's negotiated speed "
               "and other traffic, and which network interface MPI uses there.");
}

static double bytes_per_rank(const struct analysis *analysis)
{
    double bytes = 0;
    for (int32_t i = 0; i < analysis->findings->key_count; i++)
        bytes += analysis->findings->keys[i].bytes;
    return bytes;
}

static skv_status explain_full_link(const struct analysis *analysis, struct verdict *verdict)
{
    const struct findings *findings = analysis->findings;
    const double bytes = bytes_per_rank(analysis);
    TRY(say(&verdict->headline,
            "The link is the limit: %s, busy %.0f%% of the step. Each rank sends %.3g MB per step, "
            "which takes %s, and computes for %s.",
            rate_phrase(findings->link_mbit).text, percent_of_step(findings, analysis->sending),
            bytes / 1e6, time_phrase(analysis->sending).text, time_phrase(findings->compute).text));
    return say(&verdict->advice,
               "Use a faster link, send fewer bytes (float16 or bfloat16 keys), or compute more "
               "for each push (a larger batch, or gradients added up over several).");
}

static skv_status explain_uncovered(const struct analysis *analysis, struct verdict *verdict,
                                    bool is_latency)
{
    const struct findings *findings = analysis->findings;
    TRY(say(&verdict->headline, "%s cost %s per step (%.0f%%)",
            is_latency ? "Round trips between the ranks" : "Transfers that no computation covers",
            time_phrase(verdict->cost).text, percent_of_step(findings, verdict->cost)));
    if (verdict->key != NONE)
        TRY(say(&verdict->headline, ", above all for key '%s'", label_of(analysis, verdict->key)));
    if (is_latency) {
        TRY(say(&verdict->headline, ". The messages are too small to fill the link."));
        return say(&verdict->advice,
                   "More bandwidth would not help. Compute more for each step, ask for data "
                   "earlier, or check that the ranks' cores are not shared with other programs.");
    }
    TRY(say(&verdict->headline, ". The link is busy %.0f%% of the step, ",
            percent_of_step(findings, analysis->sending)));
    if (isnan(findings->link_mbit))
        TRY(say(&verdict->headline, "in bursts too short to tell its rate from its latency."));
    else
        TRY(say(&verdict->headline, "at %s.", rate_phrase(findings->link_mbit).text));
    return say(&verdict->advice,
               "A key that is needed soon after its push has nothing to hide behind. Make it "
               "smaller, push it earlier, or use a faster link.");
}

skv_status explain_link(const struct analysis *analysis, struct verdict *verdict)
{
    const struct findings *findings = analysis->findings;
    if (findings->key_count > 0 && findings->keys[0].blame.total > 0)
        verdict->key = findings->keys[0].key;
    struct slow_links slow;
    if (find_slow_links(findings, &slow))
        return explain_odd_link(analysis, &slow, verdict);

    const bool has_rate = !isnan(findings->link_mbit);
    const double mbit = has_rate ? findings->link_mbit : slow.fastest;
    const bool bytes_take_the_time =
        mbit > 0 && 8 * bytes_per_rank(analysis) / mbit > analysis->sending / 2;
    if (has_rate && bytes_take_the_time &&
        analysis->sending >= fmin(findings->compute, BUSY_SHARE * mean_step(findings)))
        return explain_full_link(analysis, verdict);
    return explain_uncovered(analysis, verdict, !bytes_take_the_time);
}

static bool has_schedule(const struct analysis *analysis, const char *schedule)
{
    for (int32_t rank = 0; rank < analysis->trace->rank_count; rank++)
        if (strcmp(analysis->trace->ranks[rank].schedule, schedule) == 0)
            return true;
    return false;
}

/* The waiter's operation on the stall's key, or null. */
static const struct event *operation_needed(const struct trace *trace, const struct stall *stall)
{
    const struct event *waiter = &trace->events[stall->waiter];
    for (int32_t i = 0; i < waiter->need_count; i++) {
        const struct event *need = &trace->events[trace->needs[waiter->first_need + i]];
        if (need->category == CATEGORY_OPERATION && need->key == stall->key)
            return need;
    }
    return NULL;
}

double unavoidable_wait(const struct analysis *analysis)
{
    const struct findings *findings = analysis->findings;
    if (findings->key_count == 0 || isnan(findings->link_mbit))
        return 0;
    const struct key_cost *costliest = findings->keys;
    const double transfer = 8 * costliest->bytes / findings->link_mbit;
    double time = 0;
    for (int32_t i = 0; i < findings->stall_count; i++) {
        const struct stall *stall = &findings->stalls[i];
        const struct event *needed = operation_needed(analysis->trace, stall);
        if (!needed || stall->key != costliest->key)
            continue;
        const struct rank_view *view = &analysis->ranks[stall->rank];
        const struct interval when = {stall->when.start,
                                      fmin(stall->when.end, needed->start + transfer)};
        time += view->weight * timeset_within(&view->analysed, when);
    }
    return time;
}

skv_status explain_priorities(const struct analysis *analysis, struct verdict *verdict)
{
    const struct inversion *worst = &analysis->findings->inversions[0];
    const bool are_equal = worst->victim_priority == worst->blocker_priority;
    verdict->key = worst->victim;
    TRY(say(
        &verdict->headline,
        "Priorities are %s, which costs about %s per step (%.0f%%). Key '%s' (priority %d) "
        "waits in the queue while key '%s' (priority %d), which is needed later, takes the link.",
        are_equal ? "not in use" : "wrong", time_phrase(verdict->cost).text,
        percent_of_step(analysis->findings, verdict->cost), label_of(analysis, worst->victim),
        worst->victim_priority, label_of(analysis, worst->blocker), worst->blocker_priority));
    if (are_equal && has_schedule(analysis, "fifo"))
        return say(&verdict->advice,
                   "The fifo schedule ignores priorities. Run with STARKV_SCHEDULE=priority.");
    return say(&verdict->advice,
               "A larger priority goes first. Give the largest to the key that the next forward "
               "pass needs first, such as minus the layer's depth, or let a graph derive them.");
}

bool nothing_overlaps(const struct analysis *analysis)
{
    return analysis->sending_hidden <
           NO_OVERLAP_SHARE * fmin(analysis->sending, analysis->findings->compute);
}

skv_status explain_no_overlap(const struct analysis *analysis, struct verdict *verdict)
{
    const struct findings *findings = analysis->findings;
    if (nothing_overlaps(analysis))
        TRY(say(&verdict->headline,
                "Communication does not overlap with computation: only %s of the %s that a rank "
                "sends in each step is hidden.",
                time_phrase(analysis->sending_hidden).text, time_phrase(analysis->sending).text));
    else
        TRY(say(
            &verdict->headline,
            "Each step waits for all transfers to end, which is %s longer than for its last push.",
            time_phrase(analysis->waiting_for_all).text));
    TRY(say(&verdict->headline, " Overlap would save up to %s per step (%.0f%%).",
            time_phrase(verdict->cost).text, percent_of_step(findings, verdict->cost)));
    if (has_schedule(analysis, "serial"))
        return say(&verdict->advice,
                   "The serial schedule forbids overlap. Run with STARKV_SCHEDULE=priority.");
    return say(&verdict->advice,
               "Push each gradient as soon as it is computed, and wait for each tensor just before "
               "its use, not for all of them at once.");
}
