#include "ops/agenda.h"

#include "runtime/util.h"

#include <search.h>

/* A bundle's items come from several ranks, each of which may poll only every 2 ms. */
#define LINGER_SECONDS 5e-3

struct skv__poll {
    struct skv__item *item;
    double since;
    int count;
    TAILQ_ENTRY(skv__poll) link;
    bool offered[]; /* by each rank */
};

struct skv__bundle {
    struct skv__offer terms; /* the first item's, with the weight of all */
    struct skv__item_list items;
    int count;
    bool is_due;
    double since;
    double grown_at;
    uint64_t cause; /* of its last item */
    TAILQ_ENTRY(skv__bundle) link;
};

static int compare_polls(const void *a, const void *b)
{
    const struct skv__item *x = ((const struct skv__poll *)a)->item;
    const struct skv__item *y = ((const struct skv__poll *)b)->item;
    if (x->offer.bytes != y->offer.bytes)
        return x->offer.bytes < y->offer.bytes ? -1 : 1;
    return memcmp(x->data, y->data, x->offer.bytes);
}

static int compare_bundles(const void *a, const void *b)
{
    uint64_t x = ((const struct skv__bundle *)a)->terms.bundle;
    uint64_t y = ((const struct skv__bundle *)b)->terms.bundle;
    return (x > y) - (x < y);
}

void skv__items_free(struct skv__item_list *items)
{
    for (struct skv__item *item = STAILQ_FIRST(items), *next; item; item = next) {
        next = STAILQ_NEXT(item, link);
        free(item);
    }
    STAILQ_INIT(items);
}

void skv__agenda_init(struct skv__agenda *agenda, int ranks)
{
    *agenda = (struct skv__agenda){.ranks = ranks};
    TAILQ_INIT(&agenda->polls);
    TAILQ_INIT(&agenda->lingering);
}

static void free_poll(void *poll)
{
    free(((struct skv__poll *)poll)->item);
    free(poll);
}

static void free_bundle(struct skv__agenda *agenda, struct skv__bundle *bundle)
{
    if (bundle->terms.bundle_size > 1)
        tdelete(bundle, &agenda->bundle_tree, compare_bundles);
    skv__items_free(&bundle->items);
    free(bundle);
}

void skv__agenda_free(struct skv__agenda *agenda)
{
    tdestroy(agenda->poll_tree, free_poll);
    for (struct skv__bundle *bundle = TAILQ_FIRST(&agenda->lingering), *next; bundle;
         bundle = next) {
        next = TAILQ_NEXT(bundle, link);
        free_bundle(agenda, bundle);
    }
    while (agenda->due.count > 0)
        free_bundle(agenda, skv__heap_pop(&agenda->due));
    skv__heap_free(&agenda->due);
}

static bool make_due(struct skv__agenda *agenda, struct skv__bundle *bundle)
{
    if (!skv__heap_push(&agenda->due, bundle, bundle->terms.priority))
        return false;
    TAILQ_REMOVE(&agenda->lingering, bundle, link);
    bundle->is_due = true;
    return true;
}

static struct skv__bundle *bundle_for(struct skv__agenda *agenda, const struct skv__offer *offer,
                                      double now)
{
    struct skv__bundle *bundle = malloc(sizeof *bundle);
    if (!bundle)
        return NULL;
    *bundle = (struct skv__bundle){*offer, .since = now};
    struct skv__bundle **listed =
        offer->bundle_size > 1 ? tsearch(bundle, &agenda->bundle_tree, compare_bundles) : &bundle;
    if (!listed || *listed != bundle) {
        free(bundle);
        return listed ? *listed : NULL;
    }
    bundle->terms.weight = 0;
    STAILQ_INIT(&bundle->items);
    TAILQ_INSERT_TAIL(&agenda->lingering, bundle, link);
    return bundle;
}

static bool add_ready(struct skv__agenda *agenda, struct skv__item *item, double now)
{
    struct skv__bundle *bundle = bundle_for(agenda, &item->offer, now);
    if (!bundle) {
        free(item);
        return false;
    }
    STAILQ_INSERT_TAIL(&bundle->items, item, link);
    bundle->count++;
    bundle->terms.weight += item->offer.weight;
    bundle->grown_at = now;
    bundle->cause = skv__cause();
    return bundle->is_due || bundle->count < bundle->terms.bundle_size || make_due(agenda, bundle);
}

bool skv__agenda_add(struct skv__agenda *agenda, struct skv__item *item, double now)
{
    if (item->offer.speaks_for_all)
        return add_ready(agenda, item, now);
    struct skv__poll *fresh = calloc(1, sizeof *fresh + (size_t)agenda->ranks * sizeof(bool));
    struct skv__poll **listed = NULL;
    if (fresh) {
        fresh->item = item;
        fresh->since = now;
        listed = tsearch(fresh, &agenda->poll_tree, compare_polls);
    }
    if (!listed) {
        free(fresh);
        free(item);
        return false;
    }
    struct skv__poll *poll = *listed;
    poll->count += !poll->offered[item->rank];
    poll->offered[item->rank] = true;
    if (poll == fresh) {
        TAILQ_INSERT_TAIL(&agenda->polls, poll, link);
    } else {
        poll->item->rank = item->rank;
        poll->item->offer.priority = SKV__MAX(poll->item->offer.priority, item->offer.priority);
        free_poll(fresh);
    }
    if (poll->count < agenda->ranks)
        return true;
    tdelete(poll, &agenda->poll_tree, compare_polls);
    TAILQ_REMOVE(&agenda->polls, poll, link);
    item = poll->item;
    free(poll);
    return add_ready(agenda, item, now);
}

double skv__agenda_next_due(const struct skv__agenda *agenda)
{
    const struct skv__bundle *oldest = TAILQ_FIRST(&agenda->lingering);
    return oldest ? oldest->since + LINGER_SECONDS : 0;
}

bool skv__agenda_take(struct skv__agenda *agenda, struct skv__batch *batch, double now)
{
    while (!TAILQ_EMPTY(&agenda->lingering) && skv__agenda_next_due(agenda) <= now)
        if (!make_due(agenda, TAILQ_FIRST(&agenda->lingering)))
            return false;
    uint64_t weight = 0;
    double latest = 0;
    for (struct skv__bundle *bundle; (bundle = skv__heap_first(&agenda->due));) {
        weight += bundle->terms.weight;
        size_t count = batch->count + (size_t)bundle->count;
        if (batch->count > 0 && (weight > SKV__BATCH_WEIGHT || count > SKV__BATCH_ITEMS))
            break;
        STAILQ_CONCAT(&batch->items, &bundle->items);
        batch->count = count;
        if (bundle->grown_at >= latest) {
            latest = bundle->grown_at;
            batch->cause = bundle->cause;
        }
        free_bundle(agenda, skv__heap_pop(&agenda->due));
    }
    return true;
}

const struct skv__item *skv__agenda_overdue(const struct skv__agenda *agenda, double time,
                                            struct skv__rank_list *missing)
{
    const struct skv__poll *oldest = TAILQ_FIRST(&agenda->polls);
    if (!oldest || oldest->since >= time)
        return NULL;
    for (int rank = 0; rank < agenda->ranks; rank++)
        if (!oldest->offered[rank])
            skv__rank_list_add(missing, rank);
    return oldest->item;
}
