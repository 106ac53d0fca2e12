/* The verdicts on time spent queued or on the wire.
 *
 * A link is singled out if its rate is far below the fastest; a rank, if all such links are its
 * own. Otherwise the links are the limit if they are busy for most of the step. If they are not,
 * the stalls are transfers or round trips that no computation covers. */
#include "tools/report/findings/verdicts.h"

#include <string.h>

#define SLOW_LINK_SHARE 0.4 /* of the fastest link's rate */
#define BUSY_SHARE 0.6      /* of the step */
#define NO_OVERLAP_SHARE 0.15

static const char *label_of(const struct analysis *analysis, int32_t key)
{
    return analysis->trace->keys[key].label;
}

/* The links that are far slower than the fastest. */
struct slow_links {
    const struct link *slowest; /* null if there is none */
    int32_t count;
    int32_t with_sender; /* how many of them touch the slowest one's ends */
    int32_t with_receiver;
    double fastest;
};

static bool touches(const struct link *link, int32_t rank)
{
    return link->from == rank || link->to == rank;
}

static struct slow_links find_slow_links(const struct findings *findings)
{
    struct slow_links slow = {0};
    const struct link *const end = findings->links + findings->link_count;
    const struct link *slowest = NULL;
    for (const struct link *link = findings->links; link < end; link++) {
        slow.fastest = fmax(slow.fastest, link->mbit);
        if (link->mbit < (slowest ? slowest->mbit : INFINITY))
            slowest = link;
    }
    for (const struct link *link = findings->links; slowest && link < end; link++) {
        if (link->mbit < SLOW_LINK_SHARE * slow.fastest) {
            slow.slowest = slowest;
            slow.count++;
            slow.with_sender += touches(link, slowest->from);
            slow.with_receiver += touches(link, slowest->to);
        }
    }
    return slow;
}

static skv_status explain_odd_link(const struct slow_links *slow, struct verdict *verdict)
{
    const struct link *link = slow->slowest;
    if (slow->with_sender == slow->with_receiver) {
        verdict->rank = link->from;
        verdict->peer = link->to;
        TRY(say(&verdict->headline, "The link %s rank %d %s rank %d is the limit: ",
                slow->count == 1 ? "from" : "between", link->from, slow->count == 1 ? "to" : "and",
                link->to));
    } else {
        verdict->rank = slow->with_sender == slow->count ? link->from : link->to;
        TRY(say(&verdict->headline, "Rank %d's link is the limit: ", verdict->rank));
    }
    TRY(say(&verdict->headline,
            "%s from rank %d to rank %d, busy %.0f%% of the step, where the fastest has %s.",
            rate_phrase(link->mbit).text, link->from, link->to, 100 * link->busy_share,
            rate_phrase(slow->fastest).text));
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
        TRY(say(&verdict->headline, ", above all for '%s'", label_of(analysis, verdict->key)));
    if (is_latency) {
        TRY(say(&verdict->headline, ". The messages are too small to fill the link."));
        return say(&verdict->advice,
                   "More bandwidth would not help. Compute more for each step, ask for data "
                   "earlier, or check that the ranks' cores are not shared with other programs.");
    }
    TRY(say(&verdict->headline, ". The link has %s, and is busy %.0f%% of the step.",
            rate_phrase(findings->link_mbit).text, percent_of_step(findings, analysis->sending)));
    return say(&verdict->advice,
               "A key that is needed soon after its push has nothing to hide behind. Make it "
               "smaller, push it earlier, or use a faster link.");
}

skv_status explain_link(const struct analysis *analysis, struct verdict *verdict)
{
    const struct findings *findings = analysis->findings;
    if (findings->key_count > 0 && findings->keys[0].blame.total > 0)
        verdict->key = findings->keys[0].key;
    const struct slow_links slow = find_slow_links(findings);
    if (slow.slowest && (slow.with_sender == slow.count || slow.with_receiver == slow.count))
        return explain_odd_link(&slow, verdict);

    /* NaN, and so false, where no rate could be measured. */
    const bool bytes_take_the_time =
        8 * bytes_per_rank(analysis) / findings->link_mbit > analysis->sending / 2;
    if (bytes_take_the_time && analysis->sending >= BUSY_SHARE * mean_step(findings))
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

skv_status explain_priorities(const struct analysis *analysis, struct verdict *verdict)
{
    const struct inversion *worst = &analysis->findings->inversions[0];
    const bool are_equal = worst->victim_priority == worst->blocker_priority;
    verdict->key = worst->victim;
    TRY(say(&verdict->headline,
            "Priorities are %s: '%s' (priority %d) waits in the queue while '%s' (priority %d), "
            "which is needed later, takes the link. The right order would save about %s per step "
            "(%.0f%%).",
            are_equal ? "not in use" : "wrong", label_of(analysis, worst->victim),
            worst->victim_priority, label_of(analysis, worst->blocker), worst->blocker_priority,
            time_phrase(verdict->cost).text, percent_of_step(analysis->findings, verdict->cost)));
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
        TRY(say(&verdict->headline,
                "Each step waits %s for all transfers to end, so none overlaps with the next step.",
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
