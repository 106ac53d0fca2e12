/* What a round's total does to the stored value. */
#ifndef SKV_OPS_RULE_H
#define SKV_OPS_RULE_H

#include "ops/kernels/kernels.h"
#include "ops/optimizer.h"

#include <starkv/store.h>

struct skv__key;

enum skv__rule_kind {
    SKV__REPLACE,
    SKV__OPTIMIZER,
    SKV__UPDATER
};

/* The part of a rule that ranks must agree on. Every push carries it to the owners, which is how
 * settings change in program order. Has no padding, so it can be compared and sent as bytes. */
struct skv__recipe {
    uint64_t kind;
    uint64_t installation; /* grows with each new rule for the key; state does not outlive it */
    skv_optimizer optimizer;
    struct skv__conditioning conditioning; /* zeros in an installed rule */
};

struct skv__rule {
    struct skv__recipe recipe;
    skv_updater updater;
    void *user;
};

/* Checks the caller's optimizer. Null gives the rule that the total replaces the value. */
skv_status skv__optimizer_rule(const char *call, const skv_optimizer *given,
                               struct skv__rule *rule);

/* Refuses a rule of a kind that the store cannot run. */
skv_status skv__rule_require(const char *call, const skv_store *store,
                             const struct skv__rule *rule);

/* Without `has_rule`, the key returns to the store's rule. Needs submit_lock. */
skv_status skv__key_install(const char *call, struct skv__key *key, const struct skv__rule *rule,
                            bool has_rule);

/* Needs submit_lock. */
struct skv__rule skv__rule_for(const skv_store *store, const struct skv__key *key);

/* Refuses a push that the rule in force cannot apply. Needs submit_lock. */
skv_status skv__push_check(const char *call, const skv_store *store, const struct skv__key *key);

struct skv__recipe_text {
    char text[600];
};

struct skv__recipe_text skv__recipe_text(const struct skv__recipe *recipe);

#endif
