/* What a complete round does to a slice. Runs in the slice's job, without the lock. */
#include "ops/sharded/total.h"

#include <inttypes.h>
#include <stdio.h>

static bool same_recipe(const struct skv__recipe *a, const struct skv__recipe *b)
{
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c): no padding
    return memcmp(a, b, sizeof *a) == 0;
}

/* Replacing state uses no settings, and those of asynchronous ranks may differ. */
static bool rules_differ(const struct skv__ask *a, const struct skv__ask *b)
{
    if (!skv__is_optimizers_part(a->part))
        return !same_recipe(&a->recipe, &b->recipe);
    return a->recipe.installation != b->recipe.installation ||
           a->recipe.optimizer.kind != b->recipe.optimizer.kind;
}

static bool compress_differently(const struct skv__ask *a, const struct skv__ask *b)
{
    bool matters = skv__is_push(a->kind) || (a->wants_value && b->wants_value);
    return matters && (a->compression.kind != b->compression.kind ||
                       a->compression.threshold != b->compression.threshold);
}

static const char *name_of_part(const struct skv__ask *ask)
{
    const char *name = skv__part_name(ask->part, &ask->recipe);
    return name ? name : "the value";
}

static bool describe_difference(const struct skv__ask *a, const struct skv__ask *b, char *text_a,
                                char *text_b, size_t room)
{
    if (a->kind != b->kind) {
        snprintf(text_a, room, "makes a %s", skv__op_kind_name(a->kind));
        snprintf(text_b, room, "makes a %s", skv__op_kind_name(b->kind));
    } else if (a->part != b->part) {
        snprintf(text_a, room, "overwrites %s", name_of_part(a));
        snprintf(text_b, room, "overwrites %s", name_of_part(b));
    } else if (a->root != b->root) {
        snprintf(text_a, room, "broadcasts from root %d", a->root);
        snprintf(text_b, room, "from root %d", b->root);
    } else if (rules_differ(a, b)) {
        snprintf(text_a, room, "updates with %s", skv__recipe_text(&a->recipe).text);
        snprintf(text_b, room, "with %s", skv__recipe_text(&b->recipe).text);
    } else if (compress_differently(a, b)) {
        snprintf(text_a, room, "uses %s", skv__compression_text(&a->compression).text);
        snprintf(text_b, room, "%s", skv__compression_text(&b->compression).text);
    } else {
        return false;
    }
    return true;
}

#define KIND(name) (1u << SKV__##name)

/* One bit for each; several only if ranks disagree. */
static unsigned kinds_in_round(const struct slice *slice)
{
    unsigned kinds = 0;
    const struct request *request;
    TAILQ_FOREACH (request, &slice->round, link)
        kinds |= 1u << request->ask.kind;
    return kinds;
}

/* Why the round cannot be applied, if it cannot. */
static struct outcome examine(const struct slice *slice)
{
    const struct request *first = TAILQ_FIRST(&slice->round);
    struct skv__error *mismatch = NULL;
    struct skv__error *failure = NULL;
    const struct request *request;
    TAILQ_FOREACH (request, &slice->round, link) {
        char ours[sizeof(struct skv__recipe_text) + 16];
        char theirs[sizeof ours];
        if (!mismatch && describe_difference(&first->ask, &request->ask, ours, theirs, sizeof ours))
            mismatch = skv__error_new(SKV_ERR_MISMATCH,
                                      "%s, round %" PRIu64 ": rank %d %s, but rank %d %s",
                                      skv__key_text(slice->key->name).text, slice->rounds,
                                      first->rank, ours, request->rank, theirs);
        failure = failure ? failure : request->failure;
    }
    failure = mismatch ? mismatch : skv__error_retain(failure);
    bool deletes = kinds_in_round(slice) & KIND(DELETE);
    /* Whoever deleted the key has forgotten it, so the others cannot go on with it. */
    return (struct outcome){failure, .breaks_key = failure && deletes};
}

bool skv__round_is_sound(const struct slice *slice)
{
    struct skv__error *failure = examine(slice).failure;
    bool is_sound = !failure;
    skv__error_release(failure);
    return is_sound;
}

static const struct request *own_request(const struct slice *slice)
{
    const struct request *request;
    TAILQ_FOREACH (request, &slice->round, link)
        if (request->op)
            break;
    return request;
}

/* The recipe came with the requests, but a function cannot travel. */
static struct skv__rule rule_of_round(const struct slice *slice)
{
    const struct request *ours = own_request(slice);
    if (ours)
        return ours->op->rule;
    struct skv__rule rule = {.recipe = TAILQ_FIRST(&slice->round)->ask.recipe};
    if (rule.recipe.kind == SKV__UPDATER) {
        skv_store *store = slice->key->engine->store;
        skv__store_lock(store);
        struct skv__rule installed = skv__rule_for(store, slice->key->front);
        skv__store_unlock(store);
        rule.updater = installed.updater;
        rule.user = installed.user;
    }
    return rule;
}

static struct skv__error *update(struct slice *slice, const struct skv__op *reader, bool *delivered)
{
    struct contents *contents = &slice->contents;
    const struct skv__ask *ask = &TAILQ_FIRST(&slice->round)->ask;
    if (ask->kind == SKV__APPLY && contents->held_failure)
        return skv__error_retain(contents->held_failure);
    if (contents->failure && ask->recipe.kind != SKV__REPLACE)
        return skv__error_retain(contents->failure);
    if (skv__is_optimizers_part(ask->part))
        return skv__part_replace(slice);
    if (contents->is_damaged)
        skv__contents_drop_state(contents);
    struct skv__rule rule = rule_of_round(slice);
    struct skv__error *failure =
        skv__slice_update(slice, &rule, ask->kind == SKV__APPLY, reader, delivered);
    contents->is_damaged &= contents->failure != NULL;
    return failure;
}

static struct skv__error *clear_mark(struct slice *slice)
{
    if (slice->contents.is_damaged)
        return skv__error_new(SKV_ERR_STATE,
                              "%s has no good value to keep, because a device failed while it was "
                              "being changed; overwrite it",
                              skv__key_text(slice->key->name).text);
    skv__error_assign(&slice->contents.failure, NULL);
    return NULL;
}

/* A push that has failed inside a step leaves the held total short, so it fails the commit, even
 * one that would replace the key's mark. `failure` may be null. */
static void settle_round(struct slice *slice, struct skv__error *failure)
{
    struct contents *contents = &slice->contents;
    unsigned kinds = kinds_in_round(slice);
    if (kinds & (KIND(APPLY) | KIND(DISCARD))) {
        skv__payload_free(&contents->held);
        skv__error_assign(&contents->held_failure, NULL);
    }
    if (kinds & KIND(HOLD))
        skv__error_keep_first(&contents->held_failure, skv__error_retain(failure));
    if (failure && kinds != KIND(HOLD))
        skv__error_assign(&contents->failure, failure);
}

struct outcome skv__round_run(struct slice *slice)
{
    struct contents *contents = &slice->contents;
    enum skv__op_kind kind = TAILQ_FIRST(&slice->round)->ask.kind;
    const struct request *ours = own_request(slice);
    const struct skv__op *reader = ours && ours->writes_outputs ? ours->op : NULL;
    bool delivered = false;

    struct outcome outcome = examine(slice);
    if (!outcome.failure) {
        if (kind == SKV__PUSH || kind == SKV__SET || kind == SKV__APPLY)
            outcome.failure = update(slice, reader, &delivered);
        else if (kind == SKV__HOLD)
            outcome.failure = skv__total_hold(slice) ? NULL : skv__slice_out_of_memory(slice);
        else if (kind == SKV__CLEAR)
            outcome.failure = clear_mark(slice);
    }

    settle_round(slice, outcome.failure);
    if (reader && !delivered && !contents->failure)
        skv__deliver_slice(reader, slice->index, skv__as_source(contents_row(contents, 0)));
    return outcome;
}

void skv__round_work_failed(struct slice *slice, struct skv__error *failure)
{
    struct contents *contents = &slice->contents;
    if (TAILQ_FIRST(&slice->round)->ask.kind == SKV__HOLD) {
        skv__error_keep_first(&contents->held_failure, skv__error_retain(failure));
        return;
    }
    skv__error_assign(&contents->failure, failure);
    /* Without devices, work fails only for want of scratch memory, before it writes. */
    contents->is_damaged |= skv__device_count() > 0;
}
