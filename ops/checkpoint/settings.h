/* The rule, gradient options and compression of a store or of a key, as a checkpoint has them: by
 * name, so that later releases can add to them. */
#ifndef SKV_OPS_CHECKPOINT_SETTINGS_H
#define SKV_OPS_CHECKPOINT_SETTINGS_H

#include "ops/checkpoint/bytes.h"
#include "ops/key.h"

/* A key follows the store in what it does not have, which is then zeros. */
struct skv__settings {
    bool has_rule;
    bool has_gradient_options;
    bool has_compression;
    struct skv__recipe recipe;
    struct skv__treatment treatment;
};

/* These four need submit_lock. `key` is null for the store. */
struct skv__settings skv__store_settings(const skv_store *store);
struct skv__settings skv__key_settings(const struct skv__key *key);

/* Refuses what the setters would, and a rule of another kind than the installed one. It may change
 * `key`, so give it a copy. */
skv_status skv__settings_admit(const char *call, const skv_store *store, struct skv__key *key,
                               struct skv__settings *settings);
void skv__settings_apply(skv_store *store, struct skv__key *key,
                         const struct skv__settings *settings);

/* "replace", "updater", or the optimizer's name. */
const char *skv__rule_name(const struct skv__recipe *recipe);

void skv__settings_encode(const struct skv__settings *settings, struct skv__bytes *body);
/* `whose` is for messages. */
skv_status skv__settings_decode(const char *call, const char *whose, struct skv__cursor *cursor,
                                struct skv__settings *settings);

/* ---- For all decoders ---- */

/* -1 if it is not among them. */
int skv__index_of_name(const char *const *names, size_t count, const char *name);

static inline skv_status skv__refuse_fields(const char *call)
{
    return SKV__FAIL(SKV_ERR_INVALID, "%s: a field is missing, left over or out of range", call);
}

static inline skv_status skv__refuse_unknown(const char *call, const char *what, const char *name,
                                             const char *whose)
{
    return SKV__FAIL(SKV_ERR_UNSUPPORTED, "%s: StarKV %s does not know the %s \"%.100s\" for %s",
                     call, skv_version(), what, name, whose);
}

#endif
