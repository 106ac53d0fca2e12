/* Installing and changing optimizers and updaters. */
#include "ops/rule.h"

#include "ops/store.h"
#include "runtime/sized.h"
#include "runtime/util.h"

#include <math.h>

struct skv__rule skv__rule_for(const skv_store *store, const struct skv__key *key)
{
    /* Depends only on how often each was installed, not on the order in which keys came. */
    struct skv__rule rule = key->has_own_rule ? key->own_rule : store->rule;
    rule.recipe.installation =
        (uint64_t)key->installations << 32 | (key->has_own_rule ? 0 : store->installations);
    return rule;
}

skv_status skv__rule_check(const char *call, const struct skv__rule *rule,
                           const struct skv__key *key)
{
    skv_dtype dtype = key->shape.dtype;
    if (rule->recipe.kind == SKV__OPTIMIZER && (dtype == SKV_INT32 || dtype == SKV_INT64))
        return SKV__FAIL(SKV_ERR_UNSUPPORTED,
                         "%s: %s is %s, and an optimizer needs a floating type; give the key an "
                         "updater, or use another store for it",
                         call, skv__key_text(key->name).text, skv_dtype_name(dtype));
    return SKV_OK;
}

struct skv__recipe_text skv__recipe_text(const struct skv__recipe *recipe)
{
    struct skv__recipe_text result = {""};
    const skv_optimizer *optimizer = &recipe->optimizer;
    if (recipe->kind == SKV__OPTIMIZER)
        skv__append(result.text, sizeof result.text,
                    "SGD (learning_rate %.15g, gradient_scale %.15g, weight_decay %.15g, momentum "
                    "%.15g)",
                    optimizer->learning_rate, optimizer->gradient_scale, optimizer->weight_decay,
                    optimizer->momentum);
    else
        skv__append(result.text, sizeof result.text, "%s",
                    recipe->kind == SKV__UPDATER ? "an updater" : "no optimizer");
    skv__append(result.text, sizeof result.text, " after %u rules for the store and %u for the key",
                (unsigned)recipe->installation, (unsigned)(recipe->installation >> 32));
    return result;
}

static skv_status check_optimizer(const char *call, skv_optimizer *optimizer)
{
    if (optimizer->kind != SKV_OPTIMIZER_SGD)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %d is not a kind of optimizer", call,
                         (int)optimizer->kind);
    if (optimizer->flags != 0)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: the optimizer has unknown flags (%#x)", call,
                         (unsigned)optimizer->flags);
    const struct {
        const char *name;
        double *value;
    } settings[] = {
        {"learning_rate", &optimizer->learning_rate},
        {"gradient_scale", &optimizer->gradient_scale},
        {"weight_decay", &optimizer->weight_decay},
        {"momentum", &optimizer->momentum},
    };
    for (size_t i = 0; i < SKV__COUNT(settings); i++) {
        double value = *settings[i].value;
        if (!isfinite(value) || value < 0)
            return SKV__FAIL(SKV_ERR_INVALID, "%s: %s is %g; it must be finite and not negative",
                             call, settings[i].name, value);
        *settings[i].value = fabs(value); /* ranks compare bytes, in which -0 is not 0 */
    }
    if (optimizer->gradient_scale == 0)
        optimizer->gradient_scale = 1;
    return SKV_OK;
}

static skv_status optimizer_rule(const char *call, const skv_optimizer *given,
                                 struct skv__rule *rule)
{
    *rule = (struct skv__rule){.recipe.kind = given ? SKV__OPTIMIZER : SKV__REPLACE};
    if (!given)
        return SKV_OK;
    skv_optimizer *optimizer = &rule->recipe.optimizer;
    skv_status status = skv__sized_read(call, given, optimizer, sizeof *optimizer);
    return status == SKV_OK ? check_optimizer(call, optimizer) : status;
}

static struct skv__rule updater_rule(skv_updater updater, void *user)
{
    return (struct skv__rule){
        .recipe.kind = updater ? SKV__UPDATER : SKV__REPLACE, .updater = updater, .user = user};
}

/* Takes submit_lock, unless it fails. `*key` stays null where `name` is. */
static skv_status lock_target(const char *call, skv_store *store, const skv_key *name,
                              struct skv__key **key)
{
    *key = NULL;
    if (!store)
        return SKV__NULL_ARGUMENT(call, "store");
    skv__store_lock(store);
    skv_status status = name ? skv__key_find(call, store, *name, key) : SKV_OK;
    if (status != SKV_OK)
        skv__store_unlock(store);
    return status;
}

static skv_status install(const char *call, skv_store *store, const skv_key *name,
                          struct skv__rule rule)
{
    struct skv__key *key;
    skv_status status = lock_target(call, store, name, &key);
    if (status != SKV_OK)
        return status;
    bool has_rule = rule.recipe.kind != SKV__REPLACE;
    if (!key) {
        store->rule = rule;
        store->installations++;
    } else if ((status = skv__rule_check(call, &rule, key)) == SKV_OK) {
        key->installations += has_rule || key->has_own_rule;
        key->has_own_rule = has_rule;
        key->own_rule = rule;
    }
    skv__store_unlock(store);
    return status;
}

static skv_status install_optimizer(const char *call, skv_store *store, const skv_key *name,
                                    const skv_optimizer *optimizer)
{
    struct skv__rule rule;
    skv_status status = optimizer_rule(call, optimizer, &rule);
    return status == SKV_OK ? install(call, store, name, rule) : status;
}

/* Takes all of `given`, or only `learning_rate` if that is null. */
static skv_status adjust(const char *call, skv_store *store, const skv_key *name,
                         const skv_optimizer *given, double learning_rate)
{
    struct skv__key *key;
    skv_status status = lock_target(call, store, name, &key);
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
        status = optimizer_rule(call, given ? given : &with_rate, &rule);
    if (status == SKV_OK && rule.recipe.optimizer.kind != current->recipe.optimizer.kind)
        status = SKV__FAIL(SKV_ERR_INVALID,
                           "%s: the optimizer is of another kind than the installed one", call);
    if (status == SKV_OK)
        *current = rule;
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
    return install(__func__, store, NULL, updater_rule(updater, user));
}

skv_status skv_key_set_updater(skv_store *store, skv_key key, skv_updater updater, void *user)
{
    return install(__func__, store, &key, updater_rule(updater, user));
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
