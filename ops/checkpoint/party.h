/* A store's ranks while they make one call together, with rank 0 in the middle.
 *
 * A rank that fails goes on sending and receiving what the others expect, though it may be nothing,
 * until the next agreement. These need the runtime's trace_lock, which makes its swaps take turns.
 */
#ifndef SKV_OPS_CHECKPOINT_PARTY_H
#define SKV_OPS_CHECKPOINT_PARTY_H

#include "ops/checkpoint/bytes.h"
#include "ops/store.h"

struct skv__party {
    const char *call;
    skv_store *store;
    struct skv__transport *transport; /* null if this rank is alone */
    int rank;
    int size;
    struct skv__error *failure; /* this rank's first; after an agreement, the same on all */
};

/* As a message's tag: there are no more for now. It is also all that a failed transport gives. */
#define SKV__NO_MORE 0u

struct skv__party skv__party_of(const char *call, skv_store *store);

/* Keeps the failure, unless there is one already. The first takes over a reference, or null. */
void skv__party_fail(struct skv__party *party, struct skv__error *failure);
void skv__party_note(struct skv__party *party, skv_status status);
void skv__party_out_of_memory(struct skv__party *party);

/* Between rank 0 and another. `bytes` may be null in the first, and is replaced in the second. */
void skv__party_send(struct skv__party *party, int rank, uint32_t tag,
                     const struct skv__bytes *bytes);
uint32_t skv__party_receive(struct skv__party *party, int rank, struct skv__bytes *bytes);

/* All ranks call the rest. The first gives everyone rank 0's bytes. */
void skv__party_share(struct skv__party *party, struct skv__bytes *bytes);

/* Whether no rank has failed. Otherwise all now have the lowest rank's failure. */
bool skv__party_agree(struct skv__party *party);

struct skv__tally {
    uint64_t sum;
    uint64_t largest;
};

/* Of the ranks' numbers. It waits no longer than the time-out, even for a rank that advances. */
struct skv__tally skv__party_tally(struct skv__party *party, uint64_t number);

/* An agreement that also fails if the ranks' `terms` differ, which it frees. They are texts that
 * follow "rank 1 ", such as "has key 7". */
bool skv__party_compare(struct skv__party *party, struct skv__bytes *terms);
void skv__put_term(struct skv__bytes *terms, const char *format, ...) SKV_PRINTF(2);

#endif
