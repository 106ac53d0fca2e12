/* What the sequencer's rank 0 knows of the items that are in no batch yet. Not locked. */
#ifndef SKV_OPS_AGENDA_H
#define SKV_OPS_AGENDA_H

#include "ops/sequencer.h"
#include "runtime/heap.h"

struct skv__agenda {
    int ranks;
    void *poll_tree; /* items that some ranks have yet to offer, by their data */
    TAILQ_HEAD(, skv__poll) polls;
    void *bundle_tree;
    TAILQ_HEAD(, skv__bundle) lingering; /* incomplete bundles, the oldest first */
    struct skv__heap due;                /* all other bundles */
};

void skv__agenda_init(struct skv__agenda *agenda, int ranks);
void skv__agenda_free(struct skv__agenda *agenda);

/* Takes over the item, which its `rank` has offered. False without memory. */
bool skv__agenda_add(struct skv__agenda *agenda, struct skv__item *item, double now);

/* Moves the most urgent items, if any are due, to an empty batch. False without memory. */
bool skv__agenda_take(struct skv__agenda *agenda, struct skv__batch *batch, double now);

/* When an incomplete bundle next becomes due; 0 if there is none. */
double skv__agenda_next_due(const struct skv__agenda *agenda);

/* An item that some ranks offered before `time` and those in `missing` have not; or null. */
const struct skv__item *skv__agenda_overdue(const struct skv__agenda *agenda, double time,
                                            struct skv__rank_list *missing);

void skv__items_free(struct skv__item_list *items);

#endif
