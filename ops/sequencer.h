/* One order for work that all ranks must do together, such as collectives.
 *
 * Ranks offer items in any order. Rank 0 puts the most urgent of those that are ready everywhere
 * into a batch, and every rank runs the same batches in the same order, on a thread of its own. Few
 * batches are settled ahead of the one that rank 0 is running, so an urgent item overtakes.
 *
 * The sequencer's lock comes after a back end's, and is not held in `run` or `failed`. */
#ifndef SKV_OPS_SEQUENCER_H
#define SKV_OPS_SEQUENCER_H

#include "runtime/runtime.h"

#define SKV__MOST_ITEM_BYTES 2048

/* A batch takes no further bundle that would bring it above either of these. */
#define SKV__BATCH_WEIGHT (16u << 20)
#define SKV__BATCH_ITEMS 64

/* Has no padding, so it can be sent as bytes. */
struct skv__offer {
    uint64_t weight; /* the bytes that the work moves */
    /* Items with the same `bundle`, of which there are to be `bundle_size`, lie side by side in one
     * batch, unless some are several milliseconds late. A size below 2 is an item on its own. */
    uint64_t bundle;
    int32_t bundle_size;
    int32_t priority; /* of several ranks' offers, the highest counts */
    uint32_t bytes;   /* of the item's data */
    /* If not 0, the offering rank knows that all are ready. Otherwise the item is ready once every
     * rank has offered the same data, which none may offer again before it has run. */
    uint32_t speaks_for_all;
};

struct skv__item {
    STAILQ_ENTRY(skv__item) link;
    struct skv__offer offer;
    int64_t rank; /* whose offer made it ready */
    char data[];  /* aligned for 64-bit fields */
};

STAILQ_HEAD(skv__item_list, skv__item);

struct skv__batch {
    struct skv__item_list items; /* the most urgent first */
    size_t count;
    double ready_at; /* these two for a trace: when it came, and after which event */
    uint64_t cause;
    STAILQ_ENTRY(skv__batch) link;
};

struct skv__sequencer_user {
    /* Returns when this rank's part of the work has ended. */
    void (*run)(void *context, const struct skv__batch *batch);
    /* The last call, on the same thread, if the transport or the sequencer fails. Items that have
     * not run never will. */
    void (*failed)(void *context, struct skv__error *failure);
    /* Names an item that some ranks have not offered within the time-out. Takes no lock. May be
     * null if every offer speaks for all. */
    void (*describe)(const struct skv__item *item, char *text, size_t room);
    void *context;
};

struct skv__sequencer;

/* With a null transport there is one rank. Otherwise it opens a channel, whose rules apply. */
skv_status skv__sequencer_open(const char *call, skv_runtime *runtime,
                               struct skv__transport *transport, struct skv__sequencer_user user,
                               struct skv__sequencer **result);

/* Waits for the batches that have come. Null is allowed. */
void skv__sequencer_close(struct skv__sequencer *sequencer);

/* Copies the data. Makes no callback on this thread, and after a failure does nothing. */
void skv__sequencer_offer(struct skv__sequencer *sequencer, struct skv__offer offer,
                          const void *data);

/* Ends it, and its transport, on all ranks. Takes over the reference. */
void skv__sequencer_fail(struct skv__sequencer *sequencer, struct skv__error *failure);

#endif
