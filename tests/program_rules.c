#include "generator.h"

static uint32_t choose_flags(struct generator *generator, const skv_optimizer *optimizer)
{
    struct random *random = &generator->random;
    bool moves_every_row = optimizer->weight_decay != 0 || optimizer->kind == SKV_OPTIMIZER_FTRL;
    uint32_t flags = one_in(random, 4) ? SKV_OPTIMIZER_NO_MASTER_WEIGHTS : 0;
    if (one_in(random, 2) && !(moves_every_row && generator->has_initializers))
        flags |= SKV_OPTIMIZER_NOT_LAZY;
    if (optimizer->kind == SKV_OPTIMIZER_SGD && optimizer->momentum != 0 && one_in(random, 2))
        flags |= SKV_OPTIMIZER_NESTEROV;
    if (optimizer->kind == SKV_OPTIMIZER_RMSPROP && one_in(random, 2))
        flags |= SKV_OPTIMIZER_CENTERED;
    return flags;
}

static skv_optimizer choose_optimizer(struct generator *generator, skv_optimizer_kind kind)
{
    static const double rates[] = {0.1, 0.01, 0.37, 1};
    static const double scales[] = {0, 1, 0.5, 1.0 / 3};
    static const double decays[] = {0, 0, 1e-4, 0.3};
    static const double momenta[] = {0, 0.9, 0.9, 0.25};
    static const double betas[] = {0, 0.5, 0.9, 0.999};
    static const double epsilons[] = {1e-10, 1e-8, 0.1};
    struct random *random = &generator->random;
    skv_optimizer optimizer = skv_sgd(RANDOM_ITEM(random, rates));
    optimizer.kind = kind;
    optimizer.gradient_scale = RANDOM_ITEM(random, scales);
    optimizer.weight_decay = RANDOM_ITEM(random, decays);
    if (kind == SKV_OPTIMIZER_SGD || kind == SKV_OPTIMIZER_RMSPROP)
        optimizer.momentum = RANDOM_ITEM(random, momenta);
    if (kind != SKV_OPTIMIZER_SGD && kind != SKV_OPTIMIZER_FTRL)
        optimizer.epsilon = RANDOM_ITEM(random, epsilons);
    if (kind == SKV_OPTIMIZER_ADAM || kind == SKV_OPTIMIZER_ADAMW) {
        optimizer.beta1 = RANDOM_ITEM(random, betas);
        optimizer.beta2 = RANDOM_ITEM(random, betas);
    } else if (kind == SKV_OPTIMIZER_RMSPROP) {
        optimizer.alpha = RANDOM_ITEM(random, betas);
    } else if (kind == SKV_OPTIMIZER_FTRL) {
        optimizer.l1 = RANDOM_ITEM(random, decays);
        optimizer.beta = RANDOM_ITEM(random, rates);
    }
    optimizer.flags = choose_flags(generator, &optimizer);
    return optimizer;
}

/* The rule of the store or of some key, which `operation` then names. */
static struct rule *choose_rule_holder(struct generator *generator, struct operation *operation)
{
    if (one_in(&generator->random, 2) && choose_keys(generator, EXISTING, 1, &operation->key))
        return &generator->keys[operation->key].own_rule;
    return &generator->store_rule;
}

bool generate_set_rule(struct generator *generator, struct operation *operation)
{
    static const skv_optimizer_kind kinds[] = {SKV_OPTIMIZER_SGD,     SKV_OPTIMIZER_ADAM,
                                               SKV_OPTIMIZER_ADAGRAD, SKV_OPTIMIZER_ADAMW,
                                               SKV_OPTIMIZER_RMSPROP, SKV_OPTIMIZER_FTRL};
    /* The commit must not find an optimizer on an integer key. */
    for (int key = 0; key < KEYS; key++)
        if (generator->keys[key].in_step && is_integer_key(generator, key))
            return false;
    struct rule *current = choose_rule_holder(generator, operation);
    struct rule *rule = &operation->settings.rule;
    int choice = random_below(&generator->random, 8);
    rule->kind = choice < 5 ? RULE_OPTIMIZER : choice < 7 ? RULE_UPDATER : RULE_NONE;
    if (operation->key != WHOLE_STORE && one_in(&generator->random, 6))
        rule->kind = RULE_REPLACE;
    /* An owner that has left would run the updater that it had then. */
    if (generator->absent_ranks && rule->kind != RULE_OPTIMIZER)
        return false;
    rule->optimizer = choose_optimizer(generator, RANDOM_ITEM(&generator->random, kinds));
    rule->factor =
        generator->program->keys_keep_shapes ? 1 + random_below(&generator->random, MAX_FACTOR) : 0;
    if (rule->kind == RULE_NONE && current->kind == RULE_NONE)
        return false;
    if (rule->kind == RULE_OPTIMIZER && operation->key != WHOLE_STORE &&
        is_integer_key(generator, operation->key))
        return false;
    *current = *rule;
    return true;
}

bool generate_hyperparameters(struct generator *generator, struct operation *operation)
{
    const struct rule *current = choose_rule_holder(generator, operation);
    operation->settings.rule.optimizer = choose_optimizer(generator, current->optimizer.kind);
    return current->kind == RULE_OPTIMIZER;
}

bool generate_learning_rate(struct generator *generator, struct operation *operation)
{
    operation->settings.rule.optimizer = choose_optimizer(generator, SKV_OPTIMIZER_SGD);
    return choose_rule_holder(generator, operation)->kind == RULE_OPTIMIZER;
}
