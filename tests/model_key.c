#include "model_key.h"

#include "model.h"

#include <math.h>

void create_key(struct key *key, const struct layout *layout, struct array initial)
{
    skv_dtype dtype = layout->dtype;
    *key = (struct key){
        .value = new_table(dtype, (size_t)layout->shape[0], layout->row_length, layout->sparse),
        .layout = layout,
        .initial = new_array(dtype, layout->elements)};
    if (initial.data)
        convert_array(key->initial, initial);
}

void reset_optimizer_state(struct key *key)
{
    discard_array(&key->first_moment);
    discard_array(&key->second_moment);
    key->updates = 0;
}

void delete_key(struct key *key)
{
    discard_table(&key->value);
    discard_array(&key->initial);
    discard_table(&key->step_total);
    reset_optimizer_state(key);
    key->own_rule.kind = RULE_NONE;
}

void replace_value(struct key *key, struct table value)
{
    for (size_t row = 0; row < value.height; row++) {
        struct array source = value.listed[row] ? value.elements : key->initial;
        convert_array(row_at(key->value.elements, value.length, row),
                      row_at(source, value.length, row));
        key->value.listed[row] = value.listed[row] || !key->value.sparse;
    }
}

/* ---- Optimizers: each gives what to subtract from element i ---- */

/* Rounds to the type in which the key is updated. */
#define R(number) round_to(key->first_moment.dtype, number)

static double sgd_change(struct key *key, const skv_optimizer *sgd, size_t i, double gradient)
{
    if (R(sgd->momentum) != 0) {
        gradient = R(R(R(sgd->momentum) * get_real(key->first_moment, i)) + gradient);
        set_real(key->first_moment, i, gradient);
    }
    return R(R(sgd->learning_rate) * gradient);
}

static double adam_change(struct key *key, const skv_optimizer *adam, size_t i, double gradient)
{
    double mean =
        R(R(R(adam->beta1) * get_real(key->first_moment, i)) + R(R(1 - adam->beta1) * gradient));
    double square = R(R(R(adam->beta2) * get_real(key->second_moment, i)) +
                      R(R(R(1 - adam->beta2) * gradient) * gradient));
    set_real(key->first_moment, i, mean);
    set_real(key->second_moment, i, square);
    double rate = R(adam->learning_rate / (1 - pow(adam->beta1, key->updates)));
    double correction = R(sqrt(1 - pow(adam->beta2, key->updates)));
    return R(R(rate * mean) / R(R(R(sqrt(square)) / correction) + R(adam->epsilon)));
}

static double adagrad_change(struct key *key, const skv_optimizer *adagrad, size_t i,
                             double gradient)
{
    double squares = R(get_real(key->second_moment, i) + R(gradient * gradient));
    set_real(key->second_moment, i, squares);
    return R(R(R(adagrad->learning_rate) * gradient) / R(R(sqrt(squares)) + R(adagrad->epsilon)));
}

static void optimize_element(struct key *key, const skv_optimizer *optimizer, size_t i,
                             double gradient)
{
    double weight = get_real(key->value.elements, i);
    if (optimizer->gradient_scale != 0)
        gradient = R(R(optimizer->gradient_scale) * gradient);
    if (optimizer->weight_decay != 0)
        gradient = R(gradient + R(R(optimizer->weight_decay) * weight));
    double change;
    if (optimizer->kind == SKV_OPTIMIZER_ADAM)
        change = adam_change(key, optimizer, i, gradient);
    else if (optimizer->kind == SKV_OPTIMIZER_ADAGRAD)
        change = adagrad_change(key, optimizer, i, gradient);
    else
        change = sgd_change(key, optimizer, i, gradient);
    set_real(key->value.elements, i, R(weight - change));
}

/* An update that is not lazy visits every row here: one that was never written does not move. */
static void apply_optimizer(struct key *key, const skv_optimizer *optimizer, struct table total)
{
    size_t length = total.length;
    if (key->updates++ == 0) {
        key->first_moment = new_array(total.elements.dtype, total.elements.count);
        key->second_moment = new_array(total.elements.dtype, total.elements.count);
    }
    for (size_t row = 0; row < total.height; row++) {
        if (!total.listed[row] && !(optimizer->flags & SKV_OPTIMIZER_NOT_LAZY))
            continue;
        for (size_t i = row * length; i < (row + 1) * length; i++)
            optimize_element(key, optimizer, i, get_real(total.elements, i));
        if (total.listed[row] || first_difference(row_at(key->value.elements, length, row),
                                                  row_at(key->initial, length, row)) < length)
            key->value.listed[row] = true;
    }
}

static void run_updater_on_rows(struct key *key, int factor, struct table total)
{
    struct array widened = new_array(total.elements.dtype, total.length);
    for (size_t row = 0; row < total.height; row++) {
        if (!total.listed[row])
            continue;
        struct array stored = row_at(key->value.elements, total.length, row);
        size_t place = row * total.length;
        convert_array(widened, stored);
        apply_updater(widened, row_at(total.elements, total.length, row), (int64_t)place, factor);
        convert_array(stored, widened);
        key->value.listed[row] = true;
    }
    discard_array(&widened);
}

void apply_total(struct key *key, const struct rule *rule, struct table total)
{
    if (!total.elements.data)
        return;
    if (rule->kind == RULE_OPTIMIZER)
        apply_optimizer(key, &rule->optimizer, total);
    else if (rule->kind == RULE_UPDATER)
        run_updater_on_rows(key, rule->factor, total);
    else
        replace_value(key, total);
}
