#include "ops/optimizer.h"

#include "ops/kernels/kernels.h"
#include "runtime/error.h"
#include "runtime/util.h"

#include <float.h>
#include <math.h>

static const struct {
    const char *name;
    const char *state[SKV__MAX_STATE_ARRAYS]; /* in the order of kernels/formulas.h */
} kinds[] = {
    [SKV_OPTIMIZER_SGD] = {"SGD", {"momentum_buffer"}},
    [SKV_OPTIMIZER_ADAM] = {"Adam", {"exp_avg", "exp_avg_sq"}},
    [SKV_OPTIMIZER_ADAGRAD] = {"AdaGrad", {"sum"}},
    [SKV_OPTIMIZER_ADAMW] = {"AdamW", {"exp_avg", "exp_avg_sq"}},
    [SKV_OPTIMIZER_RMSPROP] = {"RMSProp", {"square_avg", "momentum_buffer", "grad_avg"}},
    [SKV_OPTIMIZER_FTRL] = {"FTRL", {"z", "n"}},
};

#define KIND(name) (1u << SKV_OPTIMIZER_##name)
#define EVERY_KIND (~0u)
#define ADAMS (KIND(ADAM) | KIND(ADAMW))

static const struct {
    const char *name;
    uint32_t bit;
    unsigned kinds;
} flags[] = {
    {"not_lazy", SKV_OPTIMIZER_NOT_LAZY, EVERY_KIND},
    {"nesterov", SKV_OPTIMIZER_NESTEROV, KIND(SGD)},
    {"centered", SKV_OPTIMIZER_CENTERED, KIND(RMSPROP)},
    {"no_master_weights", SKV_OPTIMIZER_NO_MASTER_WEIGHTS, EVERY_KIND},
};

#define FIELD(name) #name, offsetof(skv_optimizer, name)

static const struct {
    const char *name;
    size_t offset;
    unsigned kinds;
    enum {
        NOT_NEGATIVE,
        POSITIVE,
        FRACTION
    } range;
} settings[] = {
    {FIELD(learning_rate), EVERY_KIND, NOT_NEGATIVE},
    {FIELD(gradient_scale), EVERY_KIND, NOT_NEGATIVE},
    {FIELD(weight_decay), EVERY_KIND, NOT_NEGATIVE},
    {FIELD(momentum), KIND(SGD) | KIND(RMSPROP), NOT_NEGATIVE},
    {FIELD(beta1), ADAMS, FRACTION},
    {FIELD(beta2), ADAMS, FRACTION},
    {FIELD(epsilon), ADAMS | KIND(ADAGRAD) | KIND(RMSPROP), POSITIVE},
    {FIELD(alpha), KIND(RMSPROP), FRACTION},
    {FIELD(l1), KIND(FTRL), NOT_NEGATIVE},
    {FIELD(beta), KIND(FTRL), NOT_NEGATIVE},
};

_Static_assert(sizeof(skv_optimizer) == sizeof(size_t) + sizeof(skv_optimizer_kind) +
                                            sizeof(uint32_t) +
                                            SKV__COUNT(settings) * sizeof(double),
               "every setting is listed, and there is no padding");

const char *skv__optimizer_name(skv_optimizer_kind kind)
{
    return (size_t)kind < SKV__COUNT(kinds) ? kinds[kind].name : NULL;
}

const char *skv__state_name(skv_optimizer_kind kind, int index)
{
    bool exists = skv__optimizer_name(kind) && index >= 0 && index < SKV__MAX_STATE_ARRAYS;
    return exists ? kinds[kind].state[index] : NULL;
}

const char *skv__flag_name(uint32_t flag)
{
    for (size_t i = 0; i < SKV__COUNT(flags); i++)
        if (flags[i].bit == flag)
            return flags[i].name;
    return NULL;
}

const char *skv__setting_name(size_t setting)
{
    return setting < SKV__COUNT(settings) ? settings[setting].name : NULL;
}

double *skv__setting_in(skv_optimizer *optimizer, size_t setting)
{
    return (double *)((char *)optimizer + settings[setting].offset);
}

bool skv__kind_has_setting(skv_optimizer_kind kind, size_t setting)
{
    return skv__optimizer_name(kind) && (settings[setting].kinds & 1u << kind);
}

/* What the value must be, if it is not. */
static const char *demand_on(size_t setting, skv_optimizer_kind kind, double value)
{
    if (!skv__kind_has_setting(kind, setting))
        return value == 0 ? NULL : "0 for this kind of optimizer";
    if (settings[setting].range == FRACTION)
        return value >= 0 && value < 1 ? NULL : "at least 0 and below 1";
    if (settings[setting].range == POSITIVE)
        return value >= FLT_MIN && value <= FLT_MAX ? NULL : "finite and above 0, also in float32";
    return value >= 0 && value <= FLT_MAX ? NULL : "finite and not negative, also in float32";
}

static skv_status check_flags(const char *call, const skv_optimizer *optimizer)
{
    uint32_t unknown = optimizer->flags;
    for (size_t i = 0; i < SKV__COUNT(flags); i++) {
        if ((optimizer->flags & flags[i].bit) && !(flags[i].kinds & 1u << optimizer->kind))
            return SKV__FAIL(SKV_ERR_INVALID, "%s: the flag \"%s\" is not for %s", call,
                             flags[i].name, kinds[optimizer->kind].name);
        unknown &= ~flags[i].bit;
    }
    return unknown ? SKV__FAIL(SKV_ERR_INVALID, "%s: the optimizer has unknown flags (%#x)", call,
                               (unsigned)unknown)
                   : SKV_OK;
}

skv_status skv__optimizer_check(const char *call, skv_optimizer *optimizer)
{
    if (!skv__optimizer_name(optimizer->kind))
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %d is not a kind of optimizer", call,
                         (int)optimizer->kind);
    skv_status status = check_flags(call, optimizer);
    if (status != SKV_OK)
        return status;
    for (size_t i = 0; i < SKV__COUNT(settings); i++) {
        double *value = skv__setting_in(optimizer, i);
        const char *demand = demand_on(i, optimizer->kind, *value);
        if (demand)
            return SKV__FAIL(SKV_ERR_INVALID, "%s: %s is %g; it must be %s", call, settings[i].name,
                             *value, demand);
        *value = fabs(*value); /* ranks compare bytes, in which -0 is not 0 */
    }
    if ((optimizer->flags & SKV_OPTIMIZER_NESTEROV) && optimizer->momentum == 0)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: SKV_OPTIMIZER_NESTEROV needs a momentum above 0",
                         call);
    if (optimizer->kind == SKV_OPTIMIZER_FTRL && optimizer->learning_rate < FLT_MIN)
        return SKV__FAIL(SKV_ERR_INVALID,
                         "%s: learning_rate is %g; FTRL divides by it, so it must be above 0, also "
                         "in float32",
                         call, optimizer->learning_rate);
    if (optimizer->gradient_scale == 0)
        optimizer->gradient_scale = 1;
    return SKV_OK;
}
