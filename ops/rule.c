/* Installing and changing optimizers and updaters. */
#include "ops/rule.h"

#include "ops/store.h"
#include "runtime/sized.h"
#include "runtime/util.h"

#include <stdio.h>
#include <stdlib.h>

struct skv__rule skv__rule_for(const skv_store *store, const struct skv__key *key)
{
    /* Depends only on how often each was installed, not on the order in which keys came. */
    struct skv__rule rule = key->has_own_rule ? key->own_rule : store->rule;
    rule.recipe.installation =
        (uint64_t)key->installations << 32 | (key->has_own_rule ? 0 : store->installations);
    skv_gradient_options options = skv__treatment_for(store, key).gradient;
    rule.recipe.conditioning = (struct skv__conditioning){
        .divisor = options.mean && store->size > 1 ? store->size : 0, .limit = options.clip_value};
    return rule;
}

static skv_status check_rule(const char *call, const struct skv__rule *rule,
                             const struct skv__key *key)
{
    const skv_optimizer *optimizer = &rule->recipe.optimizer;
    if (rule->recipe.kind == SKV__OPTIMIZER && skv__is_integer(key->shape.dtype))
        return SKV__FAIL(SKV_ERR_UNSUPPORTED,
                         "%s: %s is %s, and an optimizer needs a floating type; give the key an "
                         "updater, or skv_key_set_replace()",
                         call, skv__key_text(key->name).text, skv_dtype_name(key->shape.dtype));
    bool is_ftrl = optimizer->kind == SKV_OPTIMIZER_FTRL;
    if ((optimizer->flags & SKV_OPTIMIZER_NOT_LAZY) && (is_ftrl || optimizer->weight_decay != 0) &&
        key->initializer.kind != SKV_INIT_ZEROS)
        return SKV__FAIL(SKV_ERR_UNSUPPORTED,
                         "%s: %s has an initializer, so %s with SKV_OPTIMIZER_NOT_LAZY would have "
                         "to move rows that are not stored",
                         call, skv__key_text(key->name).text, is_ftrl ? "FTRL" : "weight decay");
    return SKV_OK;
}

skv_status skv__push_check(const char *call, const skv_store *store, const struct skv__key *key)
{
    struct skv__rule rule = skv__rule_for(store, key);
    if (store->type->asynchronous && rule.recipe.kind == SKV__REPLACE)
        return SKV__FAIL(SKV_ERR_STATE,
                         "%s: %s has no optimizer or updater, which a \"%s\" store needs", call,
                         skv__key_text(key->name).text, store->type->name);
    skv_status status = skv__rule_require(call, store, &rule);
    return status == SKV_OK ? check_rule(call, &rule, key) : status;
}

/* With the digits that tell it from every other number. */
static void append_number(struct skv__recipe_text *to, const char *name, double value)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", value);
    if (strtod(digits, NULL) != value)
        snprintf(digits, sizeof digits, "%.17g", value);
    skv__append(to->text, sizeof to->text, ", %s %s", name, digits);
}

static void append_optimizer(struct skv__recipe_text *to, skv_optimizer optimizer)
{
    skv__append(to->text, sizeof to->text, "%s (%s", skv__optimizer_name(optimizer.kind),
                optimizer.flags & SKV_OPTIMIZER_NOT_LAZY ? "not lazy" : "lazy");
    for (uint32_t flag = SKV_OPTIMIZER_NOT_LAZY << 1; skv__flag_name(flag); flag <<= 1)
        if (optimizer.flags & flag)
            skv__append(to->text, sizeof to->text, ", %s", skv__flag_name(flag));
    for (size_t i = 0; skv__setting_name(i); i++)
        if (skv__kind_has_setting(optimizer.kind, i))
            append_number(to, skv__setting_name(i), *skv__setting_in(&optimizer, i));
    skv__append(to->text, sizeof to->text, ")");
}

struct skv__recipe_text skv__recipe_text(const struct skv__recipe *recipe)
{
    struct skv__recipe_text result = {""};
    if (recipe->kind == SKV__OPTIMIZER && skv__optimizer_name(recipe->optimizer.kind))
        append_optimizer(&result, recipe->optimizer);
    else
        skv__append(result.text, sizeof result.text, "%s",
                    recipe->kind == SKV__UPDATER ? "an updater" : "no optimizer");
    if (recipe->conditioning.divisor != 0)
        append_number(&result, "the mean of", recipe->conditioning.divisor);
    if (recipe->conditioning.scale != 0)
        append_number(&result, "scaled for max_norm by", recipe->conditioning.scale);
    if (recipe->conditioning.limit != 0)
        append_number(&result, "clip_value", recipe->conditioning.limit);
    skv__append(result.text, sizeof result.text, " after %u rules for the store and %u for the key",
                (unsigned)recipe->installation, (unsigned)(recipe->installation >> 32));
    return result;
}

skv_status skv__optimizer_rule(const char *call, const skv_optimizer *given, struct skv__rule *rule)
{
    *rule = (struct skv__rule){.recipe.kind = given ? SKV__OPTIMIZER : SKV__REPLACE};
    if (!given)
        return SKV_OK;
    skv_optimizer *optimizer = &rule->recipe.optimizer;
    skv_status status = skv__sized_read(call, given, optimizer, sizeof *optimizer);
    return status == SKV_OK ? skv__optimizer_check(call, optimizer) : status;
}

static struct skv__rule updater_rule(skv_updater updater, void *user)
{
    return (struct skv__rule){
        .recipe.kind = updater ? SKV__UPDATER : SKV__REPLACE, .updater = updater, .user = user};
}

skv_status skv__rule_require(const char *call, const skv_store *store, const struct skv__rule *rule)
{
    if (rule->recipe.kind == SKV__REPLACE)
        return SKV_OK;
    return rule->recipe.kind == SKV__OPTIMIZER
               ? skv__require_optimizer(call, store, &rule->recipe.optimizer)
               : skv__require(call, store, SKV__CAN_RUN_UPDATERS);
}

skv_status skv__key_install(const char *call, struct skv__key *key, const struct skv__rule *rule,
                            bool has_rule)
{
    skv_status status = check_rule(call, rule, key);
    if (status != SKV_OK)
        return status;
    bool held_gradients = skv__holds_gradients(key);
    key->installations += has_rule || key->has_own_rule;
    key->has_own_rule = has_rule;
    key->own_rule = *rule;
    /* That decides whether the store's compression rounds its outputs. */
    if (skv__holds_gradients(key) != held_gradients)
        skv__key_outdate(key);
    return SKV_OK;
}

static skv_status install(const char *call, skv_store *store, const skv_key *name,
                          struct skv__rule rule, bool has_rule)
{
    struct skv__key *key;
    skv_status status = skv__lock_target(call, store, name, &key);
    if (status != SKV_OK)
        return status;
    status = skv__rule_require(call, store, &rule);
    if (status == SKV_OK && key) {
        status = skv__key_install(call, key, &rule, has_rule);
    } else if (status == SKV_OK) {
        store->rule = rule;
        store->installations++;
    }
    skv__store_unlock(store);
    return status;
}

static skv_status install_optimizer(const char *call, skv_store *store, const skv_key *name,
                                    const skv_optimizer *optimizer)
{
    struct skv__rule rule;
    skv_status status = skv__optimizer_rule(call, optimizer, &rule);
    return status == SKV_OK ? install(call, store, name, rule, optimizer != NULL) : status;
}

/* Takes all of `given`, or only `learning_rate` if that is null. */
static skv_status adjust(const char *call, skv_store *store, const skv_key *name,
                         const skv_optimizer *given, double learning_rate)
{
    struct skv__key *key;
    skv_status status = skv__lock_target(call, store, name, &key);
    if (status != SKV_OK)
        return status;
    struct skv__rule *current = key ? &key->own_rule : &store->rule;
    skv_optimizer with_rate = current->recipe.optimizer;
    with_rate.learning_rate = learning_rate;

    struct skv__rule rule;
    if (current->recipe.kind != SKV__OPTIMIZER)
        status = SKV__FAIL(SKV_ERR_STATE, "%s: %s has no optimizer of its own", call,
                           key ? skv__key_text(key->name).text : "the store");
    else
        status = skv__optimizer_rule(call, given ? given : &with_rate, &rule);
    if (status == SKV_OK)
        status = skv__rule_require(call, store, &rule);
    if (status == SKV_OK && rule.recipe.optimizer.kind != current->recipe.optimizer.kind)
        status = SKV__FAIL(SKV_ERR_INVALID,
                           "%s: the optimizer is of another kind than the installed one", call);
    if (status == SKV_OK && key)
        status = check_rule(call, &rule, key);
    if (status == SKV_OK)
        *current = rule;
    skv__store_unlock(store);
    return status;
}

static skv_status get_optimizer(const char *call, skv_store *store, const skv_key *name,
                                skv_optimizer *optimizer)
{
    if (!optimizer)
        return SKV__NULL_ARGUMENT(call, "optimizer");
    struct skv__key *key;
    skv_status status = skv__lock_target(call, store, name, &key);
    if (status != SKV_OK)
        return status;
    const struct skv__rule *rule = key && key->has_own_rule ? &key->own_rule : &store->rule;
    if (rule->recipe.kind == SKV__OPTIMIZER)
        status = skv__sized_write(call, optimizer, &rule->recipe.optimizer, sizeof *optimizer);
    else
        status = SKV__FAIL(SKV_ERR_STATE, "%s: %s has no optimizer", call,
                           key ? skv__key_text(key->name).text : "the store");
    skv__store_unlock(store);
    return status;
}

skv_status skv_store_set_optimizer(skv_store *store, const skv_optimizer *optimizer)
{
    return install_optimizer(__func__, store, NULL, optimizer);
}

skv_status skv_key_set_optimizer(skv_store *store, skv_key key, const skv_optimizer *optimizer)
{
    return install_optimizer(__func__, store, &key, optimizer);
}

skv_status skv_store_set_updater(skv_store *store, skv_updater updater, void *user)
{
    return install(__func__, store, NULL, updater_rule(updater, user), updater != NULL);
}

skv_status skv_key_set_updater(skv_store *store, skv_key key, skv_updater updater, void *user)
{
    return install(__func__, store, &key, updater_rule(updater, user), updater != NULL);
}

skv_status skv_key_set_replace(skv_store *store, skv_key key)
{
    return install(__func__, store, &key, (struct skv__rule){.recipe.kind = SKV__REPLACE}, true);
}

skv_status skv_store_set_hyperparameters(skv_store *store, const skv_optimizer *optimizer)
{
    return optimizer ? adjust(__func__, store, NULL, optimizer, 0)
                     : SKV__NULL_ARGUMENT(__func__, "optimizer");
}

skv_status skv_key_set_hyperparameters(skv_store *store, skv_key key,
                                       const skv_optimizer *optimizer)
{
    return optimizer ? adjust(__func__, store, &key, optimizer, 0)
                     : SKV__NULL_ARGUMENT(__func__, "optimizer");
}

skv_status skv_store_set_learning_rate(skv_store *store, double learning_rate)
{
    return adjust(__func__, store, NULL, NULL, learning_rate);
}

skv_status skv_key_set_learning_rate(skv_store *store, skv_key key, double learning_rate)
{
    return adjust(__func__, store, &key, NULL, learning_rate);
}

skv_status skv_store_get_optimizer(skv_store *store, skv_optimizer *optimizer)
{
    return get_optimizer(__func__, store, NULL, optimizer);
}

skv_status skv_key_get_optimizer(skv_store *store, skv_key key, skv_optimizer *optimizer)
{
    return get_optimizer(__func__, store, &key, optimizer);
}
