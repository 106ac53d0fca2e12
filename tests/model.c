#include "model.h"

#include "fixtures.h"
#include "random.h"

#include <math.h>
#include <stdlib.h>

struct model {
    const struct program *program;
    const struct array *initial_values;
    int next_operation;
    int step_start; /* the number of the open step's OP_BEGIN, or -1 */
    struct rule store_rule;
    struct key keys[KEYS];
    struct rows tensors[MAX_RANKS][TENSORS];
};

/* ---- The caller's own computations ---- */

static double random_real(struct random *random)
{
    static const int exponents[] = {0, 0, 0, 0, 0, 0, 1, 2, 3, -1, -2, -3, -7, -16, -22, 9, 14};
    if (one_in(random, 12))
        return one_in(random, 2) ? 0.0 : -0.0;
    double unit = (double)(int64_t)random_bits(random) * 0x1p-63;
    return ldexp(unit, RANDOM_ITEM(random, exponents));
}

static void fill_randomly(struct array array, uint64_t seed)
{
    struct random random = {seed};
    for (size_t i = 0; i < array.count; i++) {
        if (is_integer_type(array.dtype)) {
            int64_t divisor = (int64_t)1 << random_below(&random, 8) * 8;
            set_integer(array, i, (int64_t)random_bits(&random) / divisor);
        } else {
            set_real(array, i, random_real(&random));
        }
    }
}

/* Draws from a range of random width, so that some lists repeat ids a lot. */
static void fill_with_ids(struct array ids, int height, struct random *random)
{
    if (ids.count == 0)
        return;
    int width = 1 + random_below(random, height);
    int first = random_below(random, height);
    for (size_t i = 0; i < ids.count; i++)
        set_integer(ids, i, (first + random_below(random, width)) % height);
}

struct rows random_contents(const struct layout *layout, uint64_t seed)
{
    struct random random = {seed};
    int height = (int)layout->shape[0];
    int most = one_in(&random, 3) && height > 2 ? 3 : 2 * height;
    struct rows rows = new_rows(layout, (size_t)random_below(&random, most + 1));
    if (layout->holds_ids)
        fill_with_ids(rows.elements, height, &random);
    else
        fill_randomly(rows.elements, random_bits(&random));
    if (layout->sparse)
        fill_with_ids((struct array){rows.ids, SKV_INT64, rows.count}, height, &random);
    return rows;
}

struct rows initial_contents(const struct program *program, int rank, int tensor)
{
    uint64_t seed = (program->seed * MAX_RANKS + (uint64_t)rank) * TENSORS + (uint64_t)tensor;
    return random_contents(&program->tensors[tensor], seed);
}

void mix_arrays(struct array target, struct array source)
{
    for (size_t i = 0; i < target.count; i++) {
        if (is_integer_type(target.dtype))
            set_integer(target, i, get_integer(target, i) / 2 - get_integer(source, i) / 4);
        else
            set_real(target, i, get_real(target, i) / 2 - get_real(source, i) / 4);
    }
}

void apply_updater(struct array value, struct array gradient, int64_t offset, int factor)
{
    for (size_t i = 0; i < value.count; i++) {
        int64_t bias = (offset + (int64_t)i) % 7 * factor;
        if (is_integer_type(value.dtype))
            set_integer(value, i, get_integer(value, i) / 2 + bias);
        else
            set_real(value, i, get_real(value, i) / 2 + (double)bias / 8);
    }
    add_array(value, gradient);
}

/* ---- Operations ---- */

static struct table round_total(const struct model *model, const struct operation *push, int key)
{
    struct table total = {0};
    for (int rank = 0; rank < model->program->ranks; rank++) {
        const struct list *values = &push->calls[rank].values;
        struct table rank_sum = {0};
        for (int i = 0; i < values->count; i++)
            if (values->items[i].key == key && values->items[i].tensor != NO_GRADIENT)
                add_rows(&rank_sum, model->tensors[rank][values->items[i].tensor]);
        add_table(&total, rank_sum);
        discard_table(&rank_sum);
    }
    return total;
}

static void update(const struct model *model, struct key *key, struct table total)
{
    apply_total(key, key->own_rule.kind != RULE_NONE ? &key->own_rule : &model->store_rule, total);
}

static void set_tensor(struct model *model, int rank, int tensor, struct rows contents)
{
    discard_rows(&model->tensors[rank][tensor]);
    model->tensors[rank][tensor] = contents;
}

/* All ids are read before any output is written. */
static void write_outputs(struct model *model, const struct operation *operation)
{
    for (int rank = 0; rank < model->program->ranks; rank++) {
        const struct call *call = &operation->calls[rank];
        int count = call->outs.count;
        struct rows results[MAX_ITEMS];
        for (int i = 0; i < count; i++) {
            struct table value = model->keys[call->outs.items[i].key].value;
            const struct layout *layout = &model->program->tensors[call->outs.items[i].tensor];
            results[i] = operation->kind == OP_ROW_PULL
                             ? gather_rows(value, model->tensors[rank][call->ids[i]], layout)
                             : read_table(value, layout);
        }
        for (int i = 0; i < count; i++)
            set_tensor(model, rank, call->outs.items[i].tensor, results[i]);
    }
}

static void store_root_values(struct model *model, const struct operation *operation)
{
    const struct list *values = &operation->calls[operation->root].values;
    for (int i = 0; i < values->count; i++) {
        int tensor = values->items[i].tensor;
        struct key *key = &model->keys[values->items[i].key];
        if (!key->value.elements.data)
            create_key(key, &model->program->tensors[tensor],
                       model->initial_values[model->next_operation]);
        struct table value = table_of(model->tensors[operation->root][tensor]);
        replace_value(key, value);
        discard_table(&value);
    }
}

static bool lists_a_row(struct table total)
{
    for (size_t row = 0; row < total.height; row++)
        if (total.listed[row])
            return true;
    return false;
}

/* An asynchronous push with no rows is no update. */
static void push(struct model *model, const struct operation *operation)
{
    for (int key = 0; key < KEYS; key++) {
        struct table total = round_total(model, operation, key);
        if (model->step_start >= 0)
            add_table(&model->keys[key].step_total, total);
        else if (!model->program->asynchronous || lists_a_row(total))
            update(model, &model->keys[key], total);
        discard_table(&total);
    }
    if (model->step_start < 0)
        write_outputs(model, operation);
}

static void commit(struct model *model, bool skip)
{
    for (int key = 0; key < KEYS; key++) {
        if (!skip)
            update(model, &model->keys[key], model->keys[key].step_total);
        discard_table(&model->keys[key].step_total);
    }
    for (int i = model->step_start; i < model->next_operation; i++) {
        const struct operation *held = &model->program->operations[i];
        if (held->kind == OP_PUSH && !held->refused)
            write_outputs(model, held);
    }
    model->step_start = -1;
}

static struct rule *rule_of(struct model *model, int key)
{
    return key == WHOLE_STORE ? &model->store_rule : &model->keys[key].own_rule;
}

static void set_rule(struct model *model, const struct operation *operation)
{
    *rule_of(model, operation->key) = operation->rule;
    for (int key = 0; key < KEYS; key++)
        if (key == operation->key ||
            (operation->key == WHOLE_STORE && model->keys[key].own_rule.kind == RULE_NONE))
            reset_optimizer_state(&model->keys[key]);
}

static void change_tensors(struct model *model, const struct operation *operation)
{
    for (int rank = 0; rank < model->program->ranks; rank++) {
        const struct call *call = &operation->calls[rank];
        const struct layout *layout = &model->program->tensors[call->target];
        const struct rows *tensors = model->tensors[rank];
        if (operation->kind == OP_MIX_TASK) {
            mix_arrays(tensors[call->target].elements, tensors[call->source].elements);
        } else if (operation->kind == OP_RETAIN) {
            struct table source = table_of(tensors[call->source]);
            set_tensor(model, rank, call->target,
                       gather_rows(source, tensors[call->ids[0]], layout));
            discard_table(&source);
        } else {
            set_tensor(model, rank, call->target, random_contents(layout, call->seed));
        }
    }
}

static void run_operation(struct model *model, const struct operation *operation)
{
    switch (operation->kind) {
    case OP_INIT:
    case OP_BROADCAST:
    case OP_OVERWRITE:
        store_root_values(model, operation);
        write_outputs(model, operation);
        break;
    case OP_DELETE:
        delete_key(&model->keys[operation->key]);
        break;
    case OP_PUSH:
        push(model, operation);
        break;
    case OP_PULL:
    case OP_ROW_PULL:
        write_outputs(model, operation);
        break;
    case OP_SET_RULE:
        set_rule(model, operation);
        break;
    case OP_SET_HYPERPARAMETERS:
        rule_of(model, operation->key)->optimizer = operation->rule.optimizer;
        break;
    case OP_SET_LEARNING_RATE:
        model->store_rule.optimizer.learning_rate = operation->rule.optimizer.learning_rate;
        break;
    case OP_BEGIN:
        model->step_start = model->next_operation;
        break;
    case OP_COMMIT:
        commit(model, operation->skip);
        break;
    case OP_FILL_TASK:
    case OP_MIX_TASK:
    case OP_RETAIN:
    case OP_WRITE:
        change_tensors(model, operation);
        break;
    case OP_READ:
    case OP_WAIT:
    case OP_BARRIER:
    case OP_SET_SCHEDULE:
        break;
    }
}

void model_run_until(struct model *model, int end)
{
    for (; model->next_operation < end; model->next_operation++) {
        const struct operation *operation = &model->program->operations[model->next_operation];
        if (!operation->refused)
            run_operation(model, operation);
    }
}

struct model *model_create(const struct program *program, const struct array *initial_values)
{
    struct model *model = allocate(sizeof *model);
    model->program = program;
    model->initial_values = initial_values;
    model->step_start = -1;
    for (int rank = 0; rank < program->ranks; rank++)
        for (int tensor = 0; tensor < TENSORS; tensor++)
            model->tensors[rank][tensor] = initial_contents(program, rank, tensor);
    return model;
}

void model_destroy(struct model *model)
{
    for (int key = 0; key < KEYS; key++)
        delete_key(&model->keys[key]);
    for (int rank = 0; rank < model->program->ranks; rank++)
        for (int tensor = 0; tensor < TENSORS; tensor++)
            discard_rows(&model->tensors[rank][tensor]);
    free(model);
}

struct rows model_tensor(const struct model *model, int rank, int tensor)
{
    return model->tensors[rank][tensor];
}

const struct key *model_key(const struct model *model, int key)
{
    return model->keys[key].value.elements.data ? &model->keys[key] : NULL;
}
