#include "ops/checkpoint/settings.h"

#include "ops/store.h"

#define MOST_NUMBERS 32

/* In a file: a kind, which is empty where a key follows the store, and the numbers that are not 0.
 */
struct group {
    const char *kind;
    size_t count;
    struct number {
        const char *name;
        double value;
        bool is_known;
    } numbers[MOST_NUMBERS];
};

static const char *const rule_names[] = {
    [SKV__REPLACE] = "replace", [SKV__OPTIMIZER] = NULL, [SKV__UPDATER] = "updater"};
static const char *const total_names[] = {"sum", "mean"};
static const char *const compression_names[] = {[SKV_COMPRESS_NONE] = "none",
                                                [SKV_COMPRESS_BFLOAT16] = "bfloat16",
                                                [SKV_COMPRESS_FLOAT16] = "float16",
                                                [SKV_COMPRESS_2BIT] = "2bit",
                                                [SKV_COMPRESS_1BIT] = "1bit"};

int skv__index_of_name(const char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (names[i] && strcmp(names[i], name) == 0)
            return (int)i;
    return -1;
}

const char *skv__rule_name(const struct skv__recipe *recipe)
{
    return recipe->kind == SKV__OPTIMIZER ? skv__optimizer_name(recipe->optimizer.kind)
                                          : rule_names[recipe->kind];
}

struct skv__settings skv__store_settings(const skv_store *store)
{
    return (struct skv__settings){true, true, true, store->rule.recipe, store->treatment};
}

struct skv__settings skv__key_settings(const struct skv__key *key)
{
    return (struct skv__settings){key->has_own_rule, key->has_own_gradient_options,
                                  key->has_own_compression, key->own_rule.recipe,
                                  key->own_treatment};
}

static void add_number(struct group *group, const char *name, double value)
{
    if (value != 0)
        group->numbers[group->count++] = (struct number){name, value, true};
}

static void put_group(struct skv__bytes *body, bool is_present, const struct group *group)
{
    skv__put_text(body, is_present ? group->kind : "");
    skv__put_integer(body, is_present ? (int64_t)group->count : 0);
    for (size_t i = 0; is_present && i < group->count; i++) {
        skv__put_text(body, group->numbers[i].name);
        skv__put_number(body, group->numbers[i].value);
    }
}

void skv__settings_encode(const struct skv__settings *settings, struct skv__bytes *body)
{
    skv_optimizer optimizer = settings->recipe.optimizer;
    struct group group = {.kind = skv__rule_name(&settings->recipe)};
    for (size_t i = 0; skv__setting_name(i); i++)
        add_number(&group, skv__setting_name(i), *skv__setting_in(&optimizer, i));
    for (uint32_t flag = 1; skv__flag_name(flag); flag <<= 1)
        add_number(&group, skv__flag_name(flag), (optimizer.flags & flag) != 0);
    put_group(body, settings->has_rule, &group);

    const struct skv__treatment *treatment = &settings->treatment;
    group = (struct group){.kind = total_names[treatment->gradient.mean]};
    add_number(&group, "clip_value", treatment->gradient.clip_value);
    put_group(body, settings->has_gradient_options, &group);

    group = (struct group){.kind = compression_names[treatment->compression.kind]};
    add_number(&group, "threshold", treatment->compression.threshold);
    put_group(body, settings->has_compression, &group);
}

/* Whether the key has this group. */
static bool take_group(struct skv__cursor *cursor, struct group *group)
{
    group->kind = skv__take_text(cursor);
    group->count = (size_t)skv__take_count(cursor, *group->kind ? MOST_NUMBERS : 0);
    for (size_t i = 0; i < group->count; i++) {
        group->numbers[i] = (struct number){.name = skv__take_text(cursor)};
        group->numbers[i].value = skv__take_number(cursor);
        for (size_t earlier = 0; earlier < i; earlier++)
            cursor->is_bad |= strcmp(group->numbers[earlier].name, group->numbers[i].name) == 0;
    }
    return *group->kind;
}

static double number_in(struct group *group, const char *name)
{
    for (size_t i = 0; i < group->count; i++) {
        if (strcmp(group->numbers[i].name, name) == 0) {
            group->numbers[i].is_known = true;
            return group->numbers[i].value;
        }
    }
    return 0;
}

/* False for an unknown kind. */
static bool read_rule(struct group *group, struct skv__recipe *recipe)
{
    int kind = skv__index_of_name(rule_names, SKV__COUNT(rule_names), group->kind);
    if (kind >= 0) {
        recipe->kind = (uint64_t)kind;
        return true;
    }
    skv_optimizer *optimizer = &recipe->optimizer;
    *optimizer = (skv_optimizer){.size = sizeof *optimizer, .kind = 1};
    while (skv__optimizer_name(optimizer->kind) &&
           strcmp(skv__optimizer_name(optimizer->kind), group->kind) != 0)
        optimizer->kind++;
    for (size_t i = 0; skv__setting_name(i); i++)
        *skv__setting_in(optimizer, i) = number_in(group, skv__setting_name(i));
    for (uint32_t flag = 1; skv__flag_name(flag); flag <<= 1)
        optimizer->flags |= number_in(group, skv__flag_name(flag)) != 0 ? flag : 0;
    recipe->kind = SKV__OPTIMIZER;
    return skv__optimizer_name(optimizer->kind) != NULL;
}

static bool read_gradient_options(struct group *group, skv_gradient_options *options)
{
    options->mean = skv__index_of_name(total_names, SKV__COUNT(total_names), group->kind);
    options->clip_value = number_in(group, "clip_value");
    return options->mean >= 0;
}

static bool read_compression(struct group *group, skv_compression *compression)
{
    int kind = skv__index_of_name(compression_names, SKV__COUNT(compression_names), group->kind);
    compression->kind = (skv_compression_kind)SKV__MAX(kind, 0);
    compression->threshold = number_in(group, "threshold");
    return kind >= 0;
}

skv_status skv__settings_decode(const char *call, const char *whose, struct skv__cursor *cursor,
                                struct skv__settings *settings)
{
    struct group groups[3];
    *settings = (struct skv__settings){.has_rule = take_group(cursor, &groups[0])};
    settings->has_gradient_options = take_group(cursor, &groups[1]);
    settings->has_compression = take_group(cursor, &groups[2]);
    if (cursor->is_bad)
        return skv__refuse_fields(call);

    struct skv__treatment *treatment = &settings->treatment;
    if (settings->has_rule && !read_rule(&groups[0], &settings->recipe))
        return skv__refuse_unknown(call, "optimizer", groups[0].kind, whose);
    if (settings->has_gradient_options && !read_gradient_options(&groups[1], &treatment->gradient))
        return skv__refuse_unknown(call, "total", groups[1].kind, whose);
    if (settings->has_compression && !read_compression(&groups[2], &treatment->compression))
        return skv__refuse_unknown(call, "compression", groups[2].kind, whose);
    for (const struct group *group = groups; group < groups + SKV__COUNT(groups); group++)
        for (size_t i = 0; i < group->count; i++)
            if (!group->numbers[i].is_known)
                return skv__refuse_unknown(call, "setting", group->numbers[i].name, whose);
    return settings->recipe.kind == SKV__OPTIMIZER
               ? skv__optimizer_check(call, &settings->recipe.optimizer)
               : SKV_OK;
}

static const char *rule_words(const struct skv__settings *settings)
{
    if (!settings->has_rule)
        return "the store's rule";
    if (settings->recipe.kind == SKV__OPTIMIZER)
        return skv__rule_name(&settings->recipe);
    return settings->recipe.kind == SKV__UPDATER ? "an updater" : "no optimizer";
}

static skv_status match_rules(const char *call, const skv_store *store, const struct skv__key *key,
                              const struct skv__settings *saved)
{
    struct skv__settings ours = key ? skv__key_settings(key) : skv__store_settings(store);
    bool is_installed = key ? ours.has_rule : ours.recipe.kind != SKV__REPLACE;
    bool needs_updater = saved->recipe.kind == SKV__UPDATER;
    if (strcmp(rule_words(&ours), rule_words(saved)) == 0 || (!is_installed && !needs_updater))
        return SKV_OK;
    return SKV__FAIL(
        SKV_ERR_MISMATCH,
        "%s: %s has %s, but had %s in the checkpoint; %s, or take only the values with "
        "SKV_LOAD_WEIGHTS_ONLY",
        call, key ? skv__key_text(key->name).text : "the store", rule_words(&ours),
        rule_words(saved),
        needs_updater && key ? "create the keys and install it first" : "install that first");
}

skv_status skv__settings_admit(const char *call, const skv_store *store, struct skv__key *key,
                               struct skv__settings *settings)
{
    skv_gradient_options gradient = settings->treatment.gradient;
    skv_compression compression = settings->treatment.compression;
    gradient.size = sizeof gradient;
    compression.size = sizeof compression;
    skv_status status = match_rules(call, store, key, settings);
    if (status == SKV_OK && key)
        status = skv__key_install(call, key, &(struct skv__rule){.recipe = settings->recipe}, true);
    if (status == SKV_OK)
        status = skv__gradient_options_read(call, key, &gradient, &settings->treatment.gradient);
    if (status == SKV_OK)
        status =
            skv__compression_read(call, store, key, &compression, &settings->treatment.compression);
    return status;
}

/* An updater stays, since only a checkpoint that had one is admitted. */
void skv__settings_apply(skv_store *store, struct skv__key *key,
                         const struct skv__settings *settings)
{
    if (!key) {
        store->rule.recipe = settings->recipe;
        store->treatment = settings->treatment;
        return;
    }
    key->has_own_rule = settings->has_rule;
    key->installations = settings->has_rule; /* the same on all ranks */
    key->own_rule.recipe = settings->recipe;
    key->has_own_gradient_options = settings->has_gradient_options;
    key->has_own_compression = settings->has_compression;
    key->own_treatment = settings->treatment;
}
