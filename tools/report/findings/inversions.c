/* Priority inversions, by the order of need (needs.c) and not by the numbers, so that wrong, equal
 * and ignored priorities all show.
 *
 * Whenever a message takes a link, it is compared with the one in that link's queue that is needed
 * soonest. If that is needed sooner than itself, it has delayed that one by the time that its bytes
 * take. Pairs of keys whose delays are a tiny part of the step are not listed.
 *
 * Right priorities would save no more than those delays, nor than the computation between the
 * victims' needs and the blockers', during which the blockers could have travelled. */
#include "tools/report/findings/needs.h"

#define LEAST_LEAD 0.005  /* of a step's computation: needs that are closer count as one */
#define LEAST_DELAY 0.002 /* of a step */

struct message {
    const struct event *send;
    double need;
};

/* One message's inversion. */
struct overtaking {
    struct inversion inversion;
    int32_t rank;
    struct interval lead; /* from the victim's need to the blocker's */
};

struct search {
    struct analysis *analysis;
    struct needs needs;
    struct message *by_start; /* of one link */
    struct message *by_ready;
    struct message *queue; /* a binary heap, the soonest need first */
    int32_t queued;
    struct overtaking *found;
    int32_t found_count;
};

static void enqueue(struct search *search, struct message message)
{
    int32_t place = search->queued++;
    for (; place > 0 && message.need < search->queue[(place - 1) / 2].need; place = (place - 1) / 2)
        search->queue[place] = search->queue[(place - 1) / 2];
    search->queue[place] = message;
}

static void dequeue(struct search *search)
{
    struct message *queue = search->queue;
    const struct message last = queue[--search->queued];
    int32_t place = 0;
    for (int32_t child = 1; child < search->queued; place = child, child = 2 * place + 1) {
        if (child + 1 < search->queued && queue[child + 1].need < queue[child].need)
            child++;
        if (last.need <= queue[child].need)
            break;
        queue[place] = queue[child];
    }
    queue[place] = last;
}

static void compare_messages(struct search *search, struct message victim, struct message blocker)
{
    const struct analysis *analysis = search->analysis;
    const struct event *send = blocker.send;
    const double lead = fmin(blocker.need - victim.need, analysis->findings->compute);
    const double weight = weight_at(analysis, send->rank, send->start);
    if (victim.send->key == send->key || weight == 0 || send->bytes <= 0 ||
        lead <= LEAST_LEAD * analysis->findings->compute)
        return;
    /* With no rate, fmin() gives the time that the victim still waited. */
    const double delay =
        weight * fmin(8 * (double)send->bytes / analysis->ranks[send->rank].rate.least_mbit,
                      victim.send->end - send->start);
    search->found[search->found_count++] = (struct overtaking){
        {victim.send->key, send->key, victim.send->priority, send->priority, .count = 1,
         .delay = delay, .example = index_of(analysis->trace, victim.send)},
        send->rank,
        {victim.need, victim.need + lead}};
}

static int compare_ready(const void *left, const void *right)
{
    const struct event *a = ((const struct message *)left)->send;
    const struct event *b = ((const struct message *)right)->send;
    return a->ready != b->ready ? ORDER(a->ready, b->ready) : ORDER(a, b);
}

static void replay_link(struct search *search, const struct event_list *sends)
{
    int32_t count = 0;
    for (int32_t i = 0; i < sends->count; i++) {
        const struct message message = {sends->items[i], need_of(&search->needs, sends->items[i])};
        if (!isnan(message.need)) {
            search->by_start[count] = message;
            search->by_ready[count++] = message;
        }
    }
    qsort(search->by_ready, (size_t)count, sizeof *search->by_ready, compare_ready);
    search->queued = 0;
    for (int32_t i = 0, next = 0; i < count; i++) {
        const double now = search->by_start[i].send->start;
        while (next < count && search->by_ready[next].send->ready < now)
            enqueue(search, search->by_ready[next++]);
        while (search->queued > 0 && search->queue[0].send->end <= now)
            dequeue(search);
        if (search->queued > 0)
            compare_messages(search, search->queue[0], search->by_start[i]);
    }
}

static int compare_keys(const struct inversion *a, const struct inversion *b)
{
    return a->victim != b->victim ? ORDER(a->victim, b->victim) : ORDER(a->blocker, b->blocker);
}

static int compare_by_keys(const void *left, const void *right)
{
    const struct inversion *a = &((const struct overtaking *)left)->inversion;
    const struct inversion *b = &((const struct overtaking *)right)->inversion;
    const int order = compare_keys(a, b);
    if (order != 0)
        return order;
    return a->delay != b->delay ? ORDER(b->delay, a->delay) : ORDER(a->example, b->example);
}

static int compare_by_delay(const void *left, const void *right)
{
    const struct inversion *a = left;
    const struct inversion *b = right;
    return a->delay != b->delay ? ORDER(b->delay, a->delay) : compare_keys(a, b);
}

/* Sums what was found for each pair of keys, and forgets the pairs that are not listed. The example
 * is a pair's longest delay. */
static skv_status list_pairs(struct search *search)
{
    struct findings *findings = search->analysis->findings;
    struct overtaking *found = search->found;
    qsort(found, (size_t)search->found_count, sizeof *found, compare_by_keys);
    TRY(ALLOCATE(findings->inversions, search->found_count));
    int32_t kept = 0;
    for (int32_t i = 0; i < search->found_count;) {
        int32_t first = i;
        struct inversion sum = found[first].inversion;
        while (++i < search->found_count && compare_keys(&found[i].inversion, &sum) == 0) {
            sum.count++;
            sum.delay += found[i].inversion.delay;
        }
        if (sum.delay <= LEAST_DELAY * findings->steps.median)
            continue;
        findings->inversions[findings->inversion_count++] = sum;
        while (first < i)
            found[kept++] = found[first++];
    }
    search->found_count = kept;
    qsort(findings->inversions, (size_t)findings->inversion_count, sizeof *findings->inversions,
          compare_by_delay);
    return SKV_OK;
}

static int compare_by_lead(const void *left, const void *right)
{
    const struct overtaking *a = left;
    const struct overtaking *b = right;
    return a->rank != b->rank ? ORDER(a->rank, b->rank) : ORDER(a->lead.start, b->lead.start);
}

static double estimate_gain(const struct search *search)
{
    qsort(search->found, (size_t)search->found_count, sizeof *search->found, compare_by_lead);
    double delays = 0;
    double leads = 0;
    double reached = 0;
    for (int32_t i = 0; i < search->found_count; i++) {
        const struct overtaking *found = &search->found[i];
        if (i == 0 || found->rank != found[-1].rank || found->lead.start > reached)
            reached = found->lead.start;
        delays += found->inversion.delay;
        leads += search->analysis->ranks[found->rank].weight * fmax(0, found->lead.end - reached);
        reached = fmax(reached, found->lead.end);
    }
    return fmin(delays, leads);
}

static skv_status search_links(struct search *search)
{
    const int32_t sends = search->analysis->sends.count;
    TRY(needs_make(search->analysis, &search->needs));
    TRY(ALLOCATE(search->by_start, sends));
    TRY(ALLOCATE(search->by_ready, sends));
    TRY(ALLOCATE(search->queue, sends));
    TRY(ALLOCATE(search->found, sends));
    for (int32_t next = 0; next < sends;) {
        const struct event_list link = next_link(search->analysis, &next);
        replay_link(search, &link);
    }
    TRY(list_pairs(search));
    search->analysis->inversion_gain = estimate_gain(search);
    return SKV_OK;
}

skv_status find_inversions(struct analysis *analysis)
{
    struct search search = {.analysis = analysis};
    const skv_status status = search_links(&search);
    needs_free(&search.needs);
    free(search.by_start);
    free(search.by_ready);
    free(search.queue);
    free(search.found);
    return status;
}
