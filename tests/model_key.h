/* One key of the model, and what a round's total does to it. */
#ifndef SKV_TESTS_MODEL_KEY_H
#define SKV_TESTS_MODEL_KEY_H

#include "model_rows.h"

struct key {
    struct table value;
    const struct layout *layout; /* of the value that created it */
    struct array initial;        /* what unlisted rows hold */
    int64_t slice_bytes;
    struct array master; /* the value in the type of sums, as rules change it; or absent */
    struct array states[3];
    int updates;
    struct table step_total;
    struct table accumulated[MAX_RANKS];
    struct array residuals[MAX_RANKS];
    struct settings own;
};

/* `initial` is copied; absent means zeros. */
void create_key(struct key *key, const struct layout *layout, int64_t slice_bytes,
                struct array initial);
void delete_key(struct key *key);
void reset_optimizer_state(struct key *key);

void replace_value(struct key *key, struct table value);
/* `total` is scaled and clipped already. An absent one changes nothing. */
void apply_total(struct key *key, const struct rule *rule, struct table total);

#endif
