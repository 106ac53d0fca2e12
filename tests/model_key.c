#include "model_key.h"

#include "model.h"
#include "model_optimizer.h"

#include <math.h>

void create_key(struct key *key, const struct layout *layout, int64_t slice_bytes,
                struct array initial)
{
    skv_dtype dtype = layout->dtype;
    *key = (struct key){
        .value = new_table(dtype, (size_t)layout->shape[0], layout->row_length, layout->sparse),
        .layout = layout,
        .slice_bytes = slice_bytes,
        .initial = new_array(dtype, layout->elements)};
    if (initial.data)
        convert_array(key->initial, initial);
}

void reset_optimizer_state(struct key *key)
{
    for (size_t i = 0; i < COUNT(key->states); i++)
        discard_array(&key->states[i]);
    key->updates = 0;
}

void delete_key(struct key *key)
{
    discard_table(&key->value);
    discard_array(&key->initial);
    discard_table(&key->step_total);
    discard_array(&key->master);
    for (int rank = 0; rank < MAX_RANKS; rank++) {
        discard_table(&key->accumulated[rank]);
        discard_array(&key->residuals[rank]);
    }
    reset_optimizer_state(key);
}

void replace_value(struct key *key, struct table value)
{
    discard_array(&key->master);
    for (size_t row = 0; row < value.height; row++) {
        struct array source = value.listed[row] ? value.elements : key->initial;
        convert_array(row_at(key->value.elements, value.length, row),
                      row_at(source, value.length, row));
        key->value.listed[row] = value.listed[row] || !key->value.sparse;
    }
}

/* An update that is not lazy visits every row here: one that was never written does not move. */
static void apply_optimizer(struct key *key, const skv_optimizer *optimizer, struct table total)
{
    size_t length = total.length;
    if (key->updates++ == 0)
        for (size_t i = 0; i < COUNT(key->states); i++)
            key->states[i] = new_array(total.elements.dtype, total.elements.count);
    for (size_t row = 0; row < total.height; row++) {
        if (!total.listed[row] && !(optimizer->flags & SKV_OPTIMIZER_NOT_LAZY))
            continue;
        for (size_t i = row * length; i < (row + 1) * length; i++)
            optimize_element(key, optimizer, i, get_real(total.elements, i));
    }
}

static void run_updater_on_rows(struct key *key, int factor, struct table total)
{
    for (size_t row = 0; row < total.height; row++)
        if (total.listed[row])
            apply_updater(row_at(key->master, total.length, row),
                          row_at(total.elements, total.length, row), (int64_t)(row * total.length),
                          factor);
}

/* A master beyond the range of the key's type becomes infinite with its value. */
static void round_master(struct key *key)
{
    convert_array(key->value.elements, key->master);
    for (size_t i = 0; i < key->master.count; i++)
        if (isinf(get_real(key->value.elements, i)))
            set_real(key->master, i, get_real(key->value.elements, i));
}

static bool has_moved(const struct key *key, size_t row)
{
    for (size_t i = row * key->value.length; i < (row + 1) * key->value.length; i++)
        if (get_real(key->master, i) != get_real(key->initial, i))
            return true;
    return false;
}

void apply_total(struct key *key, const struct rule *rule, struct table total)
{
    if (!total.elements.data)
        return;
    if (rule->kind == RULE_NONE || rule->kind == RULE_REPLACE) {
        replace_value(key, total);
        return;
    }
    bool drops_master =
        rule->kind == RULE_OPTIMIZER && (rule->optimizer.flags & SKV_OPTIMIZER_NO_MASTER_WEIGHTS);
    if (drops_master || !key->master.data) {
        discard_array(&key->master);
        key->master = new_array(total.elements.dtype, total.elements.count);
        convert_array(key->master, key->value.elements);
    }
    if (rule->kind == RULE_OPTIMIZER)
        apply_optimizer(key, &rule->optimizer, total);
    else
        run_updater_on_rows(key, rule->factor, total);
    round_master(key);
    for (size_t row = 0; row < total.height; row++)
        key->value.listed[row] = key->value.listed[row] || total.listed[row] || has_moved(key, row);
    if (drops_master)
        discard_array(&key->master);
}
