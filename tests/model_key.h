/* One key of the model, and what a round's total does to it. */
#ifndef SKV_TESTS_MODEL_KEY_H
#define SKV_TESTS_MODEL_KEY_H

#include "model_rows.h"

struct key {
    struct table value;
    const struct layout *layout; /* of the value that created it */
    struct array initial;        /* what unlisted rows hold */
    struct array first_moment;
    struct array second_moment;
    int updates;
    struct table step_total;
    struct rule own_rule;
};

/* `initial` is copied; absent means zeros. */
void create_key(struct key *key, const struct layout *layout, struct array initial);
void delete_key(struct key *key);
void reset_optimizer_state(struct key *key);

void replace_value(struct key *key, struct table value);
/* An absent total changes nothing. */
void apply_total(struct key *key, const struct rule *rule, struct table total);

#endif
