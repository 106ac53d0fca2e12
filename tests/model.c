#include "model.h"

#include "fixtures.h"
#include "random.h"

#include <math.h>
#include <stdlib.h>

/* An array whose `data` is null is absent. */
struct key {
    struct array value;
    struct array momentum;
    struct array step_total;
    struct rule own_rule;
};

struct model {
    const struct program *program;
    int next_operation;
    int step_start; /* the number of the open step's OP_BEGIN, or -1 */
    struct rule store_rule;
    struct key keys[KEYS];
    struct array tensors[MAX_RANKS][TENSORS];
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

void fill_randomly(struct array array, uint64_t seed)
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

void fill_initially(struct array array, const struct program *program, int rank, int tensor)
{
    fill_randomly(array, (program->seed * MAX_RANKS + (uint64_t)rank) * TENSORS + (uint64_t)tensor);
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

/* ---- Sums and updates ---- */

static struct array new_array(skv_dtype dtype, size_t count)
{
    return (struct array){allocate(count * element_bytes(dtype)), dtype, count};
}

static void discard(struct array *array)
{
    free(array->data);
    array->data = NULL;
}

/* A sum starts from its first term and not from zero, which would lose the sign of -0. */
static void accumulate(struct array *sum, struct array term)
{
    if (!term.data)
        return;
    if (sum->data) {
        add_array(*sum, term);
    } else {
        *sum = new_array(sum_type(term.dtype), term.count);
        convert_array(*sum, term);
    }
}

static struct array round_total(const struct model *model, const struct operation *push, int key)
{
    struct array total = {0};
    for (int rank = 0; rank < model->program->ranks; rank++) {
        const struct list *values = &push->calls[rank].values;
        struct array rank_sum = {0};
        for (int i = 0; i < values->count; i++)
            if (values->items[i].key == key && values->items[i].tensor != NO_GRADIENT)
                accumulate(&rank_sum, model->tensors[rank][values->items[i].tensor]);
        accumulate(&total, rank_sum);
        discard(&rank_sum);
    }
    return total;
}

static void apply_sgd(struct key *key, struct array total, const skv_optimizer *sgd)
{
    skv_dtype type = total.dtype;
    double rate = round_to(type, sgd->learning_rate);
    double scale = sgd->gradient_scale == 0 ? 1 : round_to(type, sgd->gradient_scale);
    double decay = round_to(type, sgd->weight_decay);
    double momentum = round_to(type, sgd->momentum);
    if (!key->momentum.data)
        key->momentum = new_array(type, total.count);
    for (size_t i = 0; i < total.count; i++) {
        double weight = get_real(key->value, i);
        double gradient = get_real(total, i);
        if (scale != 1)
            gradient = round_to(type, scale * gradient);
        if (decay != 0)
            gradient = round_to(type, gradient + round_to(type, decay * weight));
        if (momentum != 0) {
            double carried = round_to(type, momentum * get_real(key->momentum, i));
            gradient = round_to(type, carried + gradient);
            set_real(key->momentum, i, gradient);
        }
        set_real(key->value, i, round_to(type, weight - round_to(type, rate * gradient)));
    }
}

static void update(const struct model *model, struct key *key, struct array total)
{
    const struct rule *rule = key->own_rule.kind != RULE_NONE ? &key->own_rule : &model->store_rule;
    if (!total.data)
        return;
    if (rule->kind == RULE_OPTIMIZER) {
        apply_sgd(key, total, &rule->optimizer);
    } else if (rule->kind == RULE_UPDATER) {
        struct array widened = new_array(total.dtype, total.count);
        convert_array(widened, key->value);
        apply_updater(widened, total, 0, rule->factor);
        convert_array(key->value, widened);
        discard(&widened);
    } else {
        convert_array(key->value, total);
    }
}

/* ---- Operations ---- */

static void write_outputs(struct model *model, const struct operation *operation)
{
    for (int rank = 0; rank < model->program->ranks; rank++) {
        const struct list *outs = &operation->calls[rank].outs;
        for (int i = 0; i < outs->count; i++)
            convert_array(model->tensors[rank][outs->items[i].tensor],
                          model->keys[outs->items[i].key].value);
    }
}

static void store_root_values(struct model *model, const struct operation *operation)
{
    const struct list *values = &operation->calls[operation->root].values;
    for (int i = 0; i < values->count; i++) {
        struct array source = model->tensors[operation->root][values->items[i].tensor];
        struct key *key = &model->keys[values->items[i].key];
        if (!key->value.data)
            key->value = new_array(source.dtype, source.count);
        convert_array(key->value, source);
    }
}

static void delete_key(struct key *key)
{
    discard(&key->value);
    discard(&key->momentum);
    discard(&key->step_total);
    key->own_rule.kind = RULE_NONE;
}

static void push(struct model *model, const struct operation *operation)
{
    for (int key = 0; key < KEYS; key++) {
        struct array total = round_total(model, operation, key);
        if (model->step_start >= 0)
            accumulate(&model->keys[key].step_total, total);
        else
            update(model, &model->keys[key], total);
        discard(&total);
    }
    if (model->step_start < 0)
        write_outputs(model, operation);
}

static void commit(struct model *model, bool skip)
{
    for (int key = 0; key < KEYS; key++) {
        if (!skip)
            update(model, &model->keys[key], model->keys[key].step_total);
        discard(&model->keys[key].step_total);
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
            discard(&model->keys[key].momentum);
}

static void change_tensors(struct model *model, const struct operation *operation)
{
    for (int rank = 0; rank < model->program->ranks; rank++) {
        const struct call *call = &operation->calls[rank];
        struct array *tensors = model->tensors[rank];
        if (operation->kind == OP_MIX_TASK)
            mix_arrays(tensors[call->target], tensors[call->source]);
        else
            fill_randomly(tensors[call->target], call->seed);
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

struct model *model_create(const struct program *program)
{
    struct model *model = allocate(sizeof *model);
    model->program = program;
    model->step_start = -1;
    for (int rank = 0; rank < program->ranks; rank++) {
        for (int tensor = 0; tensor < TENSORS; tensor++) {
            const struct layout *layout = &program->tensors[tensor];
            model->tensors[rank][tensor] = new_array(layout->dtype, layout->elements);
            fill_initially(model->tensors[rank][tensor], program, rank, tensor);
        }
    }
    return model;
}

void model_destroy(struct model *model)
{
    for (int key = 0; key < KEYS; key++)
        delete_key(&model->keys[key]);
    for (int rank = 0; rank < model->program->ranks; rank++)
        for (int tensor = 0; tensor < TENSORS; tensor++)
            discard(&model->tensors[rank][tensor]);
    free(model);
}

struct array model_tensor(const struct model *model, int rank, int tensor)
{
    return model->tensors[rank][tensor];
}

struct array model_key(const struct model *model, int key)
{
    return model->keys[key].value;
}
