/* Makes a program's settings, and is its updater. */
#include "program_run.h"

const skv_key key_names[KEYS] = {{NULL, 3}, {"3", 0},    {NULL, INT64_MIN},
                                 {NULL, 0}, {"bias", 0}, {"layer.10/weight", 0}};

static int64_t row_length_of(const struct program *program, skv_key key)
{
    for (int i = 0; i < KEYS; i++)
        if (key.name ? key_names[i].name && strcmp(key.name, key_names[i].name) == 0
                     : !key_names[i].name && key.number == key_names[i].number)
            return (int64_t)program->tensors[i % SHAPES * TENSORS_PER_SHAPE].row_length;
    FAIL("the updater got an unknown key");
}

static skv_status run_updater(const skv_update *update, void *user)
{
    const struct updater *updater = user;
    struct array value = {update->value, update->dtype, (size_t)update->count};
    struct array gradient = {(void *)update->gradient, update->dtype, value.count};
    if (!update->row_ids) {
        apply_updater(value, gradient, update->offset, updater->factor);
        return SKV_OK;
    }
    size_t length = (size_t)update->row_length;
    int64_t stride = row_length_of(updater->program, update->key);
    EQUAL(update->count, update->row_count * update->row_length);
    for (size_t i = 0; i < (size_t)update->row_count; i++) {
        CHECK(i == 0 || update->row_ids[i - 1] < update->row_ids[i]);
        apply_updater(row_at(value, length, i), row_at(gradient, length, i),
                      stride * update->row_ids[i] + update->offset, updater->factor);
    }
    return SKV_OK;
}

static skv_status issue_set_rule(struct run *run, const struct operation *operation)
{
    skv_store *store = run->store;
    const struct rule *rule = &operation->settings.rule;
    struct updater *updater = &run->updaters[rule->factor];
    const skv_optimizer *optimizer = rule->kind == RULE_OPTIMIZER ? &rule->optimizer : NULL;
    if (operation->key == WHOLE_STORE)
        return rule->kind == RULE_UPDATER ? skv_store_set_updater(store, run_updater, updater)
                                          : skv_store_set_optimizer(store, optimizer);
    skv_key key = key_names[operation->key];
    if (rule->kind == RULE_REPLACE)
        return skv_key_set_replace(store, key);
    return rule->kind == RULE_UPDATER ? skv_key_set_updater(store, key, run_updater, updater)
                                      : skv_key_set_optimizer(store, key, optimizer);
}

skv_status issue_setting(struct run *run, const struct operation *operation)
{
    skv_store *store = run->store;
    const struct settings *settings = &operation->settings;
    const skv_optimizer *optimizer = &settings->rule.optimizer;
    const skv_gradient_options *gradient = settings->gradient.size ? &settings->gradient : NULL;
    const skv_compression *compression = settings->compression.size ? &settings->compression : NULL;
    const skv_key *key = operation->key == WHOLE_STORE ? NULL : &key_names[operation->key];
    if (operation->kind == OP_SET_RULE)
        return issue_set_rule(run, operation);
    if (operation->kind == OP_SET_LEARNING_RATE)
        return key ? skv_key_set_learning_rate(store, *key, optimizer->learning_rate)
                   : skv_store_set_learning_rate(store, optimizer->learning_rate);
    if (operation->kind == OP_SET_HYPERPARAMETERS)
        return key ? skv_key_set_hyperparameters(store, *key, optimizer)
                   : skv_store_set_hyperparameters(store, optimizer);
    if (operation->kind == OP_SET_GRADIENT_OPTIONS)
        return key ? skv_key_set_gradient_options(store, *key, gradient)
                   : skv_store_set_gradient_options(store, gradient);
    return key ? skv_key_set_compression(store, *key, compression)
               : skv_store_set_compression(store, compression);
}
