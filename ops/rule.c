/* Installing and changing optimizers and updaters. */
#include "ops/rule.h"

#include "ops/store.h"
#include "runtime/sized.h"
#include "runtime/util.h"

#include <float.h>
#include <math.h>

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
    if ((optimizer->flags & SKV_OPTIMIZER_NOT_LAZY) && optimizer->weight_decay != 0 &&
        key->initializer.kind != SKV_INIT_ZEROS)
        return SKV__FAIL(SKV_ERR_UNSUPPORTED,
                         "%s: %s has an initializer, so weight decay with SKV_OPTIMIZER_NOT_LAZY "
                         "would have to move rows that are not stored",
                         call, skv__key_text(key->name).text);
    return SKV_OK;
}

skv_status skv__push_check(const char *call, const skv_store *store, const struct skv__key *key)
{
    struct skv__rule rule = skv__rule_for(store, key);
    if (store->type->asynchronous && rule.recipe.kind == SKV__REPLACE)
        return SKV__FAIL(SKV_ERR_STATE,
                         "%s: %s has no optimizer or updater, which a \"%s\" store needs", call,
                         skv__key_text(key->name).text, store->type->name);
    return check_rule(call, &rule, key);
}

static const char *const optimizer_names[] = {[SKV_OPTIMIZER_SGD] = "SGD",
                                              [SKV_OPTIMIZER_ADAM] = "Adam",
                                              [SKV_OPTIMIZER_ADAGRAD] = "AdaGrad"};

#define KIND(name) (1u << SKV_OPTIMIZER_##name)
#define EVERY_KIND (~0u)

static const struct setting {
    const char *name;
    size_t offset;
    unsigned kinds;
    enum {
        NOT_NEGATIVE,
        POSITIVE,
        FRACTION
    } range;
} settings[] = {
    {"learning_rate", offsetof(skv_optimizer, learning_rate), EVERY_KIND, NOT_NEGATIVE},
    {"gradient_scale", offsetof(skv_optimizer, gradient_scale), EVERY_KIND, NOT_NEGATIVE},
    {"weight_decay", offsetof(skv_optimizer, weight_decay), EVERY_KIND, NOT_NEGATIVE},
    {"momentum", offsetof(skv_optimizer, momentum), KIND(SGD), NOT_NEGATIVE},
    {"beta1", offsetof(skv_optimizer, beta1), KIND(ADAM), FRACTION},
    {"beta2", offsetof(skv_optimizer, beta2), KIND(ADAM), FRACTION},
    {"epsilon", offsetof(skv_optimizer, epsilon), KIND(ADAM) | KIND(ADAGRAD), POSITIVE},
};

static double *field_of(skv_optimizer *optimizer, const struct setting *setting)
{
    return (double *)((char *)optimizer + setting->offset);
}

static bool is_known_kind(skv_optimizer_kind kind)
{
    return (size_t)kind < SKV__COUNT(optimizer_names) && optimizer_names[kind];
}

struct skv__recipe_text skv__recipe_text(const struct skv__recipe *recipe)
{
    struct skv__recipe_text result = {""};
    char *text = result.text;
    skv_optimizer optimizer = recipe->optimizer;
    if (recipe->kind == SKV__OPTIMIZER && is_known_kind(optimizer.kind)) {
        skv__append(text, sizeof result.text, "%s (%s", optimizer_names[optimizer.kind],
                    optimizer.flags & SKV_OPTIMIZER_NOT_LAZY ? "not lazy" : "lazy");
        for (size_t i = 0; i < SKV__COUNT(settings); i++)
            if (settings[i].kinds & 1u << optimizer.kind)
                skv__append(text, sizeof result.text, ", %s %.15g", settings[i].name,
                            *field_of(&optimizer, &settings[i]));
        skv__append(text, sizeof result.text, ")");
    } else {
        skv__append(text, sizeof result.text, "%s",
                    recipe->kind == SKV__UPDATER ? "an updater" : "no optimizer");
    }
    skv__append(text, sizeof result.text, " after %u rules for the store and %u for the key",
                (unsigned)recipe->installation, (unsigned)(recipe->installation >> 32));
    return result;
}

/* What the value must be, if it is not. */
static const char *demand_on(const struct setting *setting, skv_optimizer_kind kind, double value)
{
    if (!(setting->kinds & 1u << kind))
        return value == 0 ? NULL : "0 for this kind of optimizer";
    if (setting->range == FRACTION)
        return value >= 0 && value < 1 ? NULL : "at least 0 and below 1";
    if (setting->range == POSITIVE)
        return isfinite(value) && value >= FLT_MIN ? NULL : "finite and above 0, also in float32";
    return isfinite(value) && value >= 0 ? NULL : "finite and not negative";
}

static skv_status check_optimizer(const char *call, skv_optimizer *optimizer)
{
    if (!is_known_kind(optimizer->kind))
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %d is not a kind of optimizer", call,
                         (int)optimizer->kind);
    if (optimizer->flags & ~SKV_OPTIMIZER_NOT_LAZY)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: the optimizer has unknown flags (%#x)", call,
                         (unsigned)optimizer->flags);
    for (size_t i = 0; i < SKV__COUNT(settings); i++) {
        double *value = field_of(optimizer, &settings[i]);
        const char *demand = demand_on(&settings[i], optimizer->kind, *value);
        if (demand)
            return SKV__FAIL(SKV_ERR_INVALID, "%s: %s is %g; it must be %s", call, settings[i].name,
                             *value, demand);
        *value = fabs(*value); /* ranks compare bytes, in which -0 is not 0 */
    }
    if (optimizer->gradient_scale == 0)
        optimizer->gradient_scale = 1;
    return SKV_OK;
}

skv_status skv__optimizer_rule(const char *call, const skv_optimizer *given, struct skv__rule *rule)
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

skv_status skv__key_install(const char *call, struct skv__key *key, const struct skv__rule *rule,
                            bool has_rule)
{
    skv_status status = check_rule(call, rule, key);
    if (status == SKV_OK) {
        key->installations += has_rule || key->has_own_rule;
        key->has_own_rule = has_rule;
        key->own_rule = *rule;
    }
    return status;
}

static skv_status install(const char *call, skv_store *store, const skv_key *name,
                          struct skv__rule rule, bool has_rule)
{
    struct skv__key *key;
    skv_status status = skv__lock_target(call, store, name, &key);
    if (status != SKV_OK)
        return status;
    if (!key) {
        store->rule = rule;
        store->installations++;
    } else {
        status = skv__key_install(call, key, &rule, has_rule);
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
