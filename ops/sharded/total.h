/* The contributions to one round of one slice, in the order in which they are summed. */
#ifndef SKV_OPS_SHARDED_TOTAL_H
#define SKV_OPS_SHARDED_TOTAL_H

#include "ops/sharded/engine.h"

/* Either any number of dense terms, which the kernels sum as they go, or one list of rows. */
struct total {
    struct skv__source *terms;
    size_t term_count;
    struct skv__rows rows; /* if `ids` is set, in place of the terms; ascending */
    struct payload sum;    /* where one had to be formed */
};

/* Adds the held total last, if there is one and it is asked for. False without memory. Free the
 * total either way. */
bool skv__total_collect(struct total *total, const struct slice *slice, bool with_held);

static inline bool total_is_absent(const struct total *total)
{
    return total->term_count == 0 && !total->rows.ids;
}

/* Turns the rows into one dense term for `slots` rows, with zeros where `slot_of` puts none. */
bool skv__total_spread(struct total *total, const struct slice *slice, const int64_t *slot_of);

/* Makes the round's total, added to what was held, the held total. False without memory. */
bool skv__total_hold(struct slice *slice);

void skv__total_free(struct total *total);

#endif
