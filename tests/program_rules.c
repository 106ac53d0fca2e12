#include "generator.h"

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
    optimizer.flags = one_in(random, 2) ? SKV_OPTIMIZER_NOT_LAZY : 0;
    optimizer.gradient_scale = RANDOM_ITEM(random, scales);
    if (!optimizer.flags || !generator->has_initializers)
        optimizer.weight_decay = RANDOM_ITEM(random, decays);
    if (kind == SKV_OPTIMIZER_SGD)
        optimizer.momentum = RANDOM_ITEM(random, momenta);
    else
        optimizer.epsilon = RANDOM_ITEM(random, epsilons);
    if (kind == SKV_OPTIMIZER_ADAM) {
        optimizer.beta1 = RANDOM_ITEM(random, betas);
        optimizer.beta2 = RANDOM_ITEM(random, betas);
    }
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
    static const skv_optimizer_kind kinds[] = {SKV_OPTIMIZER_SGD, SKV_OPTIMIZER_ADAM,
                                               SKV_OPTIMIZER_ADAGRAD};
    /* The commit must not find an optimizer on an integer key. */
    for (int key = 0; key < KEYS; key++)
        if (generator->keys[key].in_step && is_integer_key(generator, key))
            return false;
    struct rule *current = choose_rule_holder(generator, operation);
    struct rule *rule = &operation->rule;
    int choice = random_below(&generator->random, 5);
    rule->kind = choice < 3 ? RULE_OPTIMIZER : choice == 3 ? RULE_UPDATER : RULE_NONE;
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
    operation->rule.optimizer = choose_optimizer(generator, current->optimizer.kind);
    return current->kind == RULE_OPTIMIZER;
}

bool generate_learning_rate(struct generator *generator, struct operation *operation)
{
    operation->rule.optimizer = choose_optimizer(generator, SKV_OPTIMIZER_SGD);
    return generator->store_rule.kind == RULE_OPTIMIZER;
}
