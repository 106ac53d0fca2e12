#include "model.h"

#include "fixtures.h"
#include "model_gradient.h"

#include <math.h>
#include <stdlib.h>

struct model {
    const struct program *program;
    const struct observation *observations;
    int next_operation;
    int step_start; /* the number of the open step's OP_BEGIN, or -1 */
    struct settings store;
    struct key keys[KEYS];
    struct rows tensors[MAX_RANKS][TENSORS];
    double norms[MAX_OPERATIONS];
};

static struct settings settings_of(const struct model *model, int key)
{
    return settings_in_force(&model->store, &model->keys[key]);
}

/* Adds the rank's values for the key to what it has accumulated. False if it names no such key. */
static bool accumulate(struct model *model, const struct operation *operation, int rank, int key)
{
    const struct list *values = &operation->calls[rank].values;
    bool named = false;
    for (int i = 0; i < values->count; i++) {
        struct item item = values->items[i];
        named |= item.key == key;
        if (item.key == key && item.tensor != NO_GRADIENT)
            add_rows(&model->keys[key].accumulated[rank], model->tensors[rank][item.tensor]);
    }
    return named;
}

/* What the rank has accumulated counts as one value. */
static bool pushes_rows(const struct model *model, const struct list *values, int rank, int key)
{
    bool rows = model->keys[key].accumulated[rank].sparse;
    for (int i = 0; i < values->count; i++)
        if (values->items[i].key == key && values->items[i].tensor != NO_GRADIENT)
            rows |= model->program->tensors[values->items[i].tensor].sparse;
    return rows;
}

static struct table round_total(struct model *model, const struct operation *push, int number)
{
    struct key *key = &model->keys[number];
    struct table total = {0};
    for (int rank = 0; rank < model->program->ranks; rank++) {
        bool has_rows = pushes_rows(model, &push->calls[rank].values, rank, number);
        if (!accumulate(model, push, rank, number))
            continue;
        compress_sum(key, rank, settings_of(model, number).compression, has_rows,
                     key->accumulated[rank]);
        add_table(&total, key->accumulated[rank]);
        discard_table(&key->accumulated[rank]);
    }
    return total;
}

static void update(struct model *model, int number, double norm_factor, struct table total)
{
    struct key *key = &model->keys[number];
    if (!total.elements.data)
        return;
    struct settings settings = settings_of(model, number);
    treat_total(&settings, model->program->ranks, holds_gradients(key) ? norm_factor : 1, total);
    apply_total(key, &settings.rule, total);
}

static struct table output_value(const struct model *model, int key)
{
    return value_for_outputs(&model->keys[key], settings_of(model, key).compression);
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
            struct table value = output_value(model, call->outs.items[i].key);
            const struct layout *layout = &model->program->tensors[call->outs.items[i].tensor];
            results[i] = operation->kind == OP_ROW_PULL
                             ? gather_rows(value, model->tensors[rank][call->ids[i]], layout)
                             : read_table(value, layout);
            discard_table(&value);
        }
        for (int i = 0; i < count; i++)
            set_tensor(model, rank, call->outs.items[i].tensor, results[i]);
    }
}

static int64_t slice_bytes_of(const struct program *program, const struct operation *creation)
{
    if (creation->key_options.slice_bytes)
        return creation->key_options.slice_bytes;
    return program->slice_bytes ? program->slice_bytes : program->traits.default_slice_bytes;
}

static void store_root_values(struct model *model, const struct operation *operation)
{
    const struct list *values = &operation->calls[operation->root].values;
    for (int i = 0; i < values->count; i++) {
        int tensor = values->items[i].tensor;
        struct key *key = &model->keys[values->items[i].key];
        if (!key->value.elements.data)
            create_key(key, &model->program->tensors[tensor],
                       slice_bytes_of(model->program, operation),
                       model->observations[model->next_operation].initial_value);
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
        else if (!model->program->traits.asynchronous || lists_a_row(total))
            update(model, key, 1, total);
        discard_table(&total);
    }
    if (model->step_start < 0)
        write_outputs(model, operation);
}

static double step_norm(const struct model *model)
{
    double squares = 0;
    for (int number = 0; number < KEYS; number++) {
        const struct key *key = &model->keys[number];
        if (!key->step_total.elements.data || !holds_gradients(key))
            continue;
        struct settings settings = settings_of(model, number);
        squares += squared_norm(&settings, model->program->ranks, key->step_total);
    }
    return sqrt(squares);
}

static void commit(struct model *model, const skv_commit_options *options)
{
    const struct observation *observed = &model->observations[model->next_operation];
    model->norms[model->next_operation] = step_norm(model);
    double norm = observed->has_norm ? observed->norm : model->norms[model->next_operation];
    double factor =
        options->max_norm != 0 && norm > options->max_norm ? options->max_norm / norm : 1;
    bool skip = options->skip || (options->skip_if_not_finite && !isfinite(norm));
    for (int key = 0; key < KEYS; key++) {
        if (!skip)
            update(model, key, factor, model->keys[key].step_total);
        discard_table(&model->keys[key].step_total);
    }
    for (int i = model->step_start; i < model->next_operation; i++) {
        const struct operation *held = &model->program->operations[i];
        if (held->kind == OP_PUSH && !held->refused)
            write_outputs(model, held);
    }
    model->step_start = -1;
}

static void change_setting(struct model *model, const struct operation *operation)
{
    const struct settings *given = &operation->settings;
    bool of_store = operation->key == WHOLE_STORE;
    struct settings *settings = of_store ? &model->store : &model->keys[operation->key].own;
    if (operation->kind == OP_SET_GRADIENT_OPTIONS) {
        settings->gradient = given->gradient;
    } else if (operation->kind == OP_SET_COMPRESSION) {
        settings->compression = given->compression;
    } else if (operation->kind == OP_SET_LEARNING_RATE) {
        settings->rule.optimizer.learning_rate = given->rule.optimizer.learning_rate;
    } else if (operation->kind == OP_SET_HYPERPARAMETERS) {
        settings->rule.optimizer = given->rule.optimizer;
    } else {
        settings->rule = given->rule;
        for (int key = 0; key < KEYS; key++)
            if (of_store ? model->keys[key].own.rule.kind == RULE_NONE : key == operation->key)
                reset_optimizer_state(&model->keys[key]);
    }
}

static void change_accumulated(struct model *model, const struct operation *operation)
{
    for (int rank = 0; rank < model->program->ranks; rank++) {
        for (int key = 0; key < KEYS; key++)
            accumulate(model, operation, rank, key);
        if (operation->kind == OP_DROP_ACCUMULATED && !is_absent(operation, rank))
            discard_table(&model->keys[operation->key].accumulated[rank]);
    }
}

static void change_tensors(struct model *model, const struct operation *operation)
{
    for (int rank = 0; rank < model->program->ranks; rank++) {
        const struct call *call = &operation->calls[rank];
        const struct layout *layout = &model->program->tensors[call->target];
        const struct rows *tensors = model->tensors[rank];
        if (is_absent(operation, rank))
            continue;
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
    case OP_ACCUMULATE:
    case OP_DROP_ACCUMULATED:
        change_accumulated(model, operation);
        break;
    case OP_SET_RULE:
    case OP_SET_HYPERPARAMETERS:
    case OP_SET_LEARNING_RATE:
    case OP_SET_GRADIENT_OPTIONS:
    case OP_SET_COMPRESSION:
        change_setting(model, operation);
        break;
    case OP_BEGIN:
        model->step_start = model->next_operation;
        break;
    case OP_NORM:
        model->norms[model->next_operation] = step_norm(model);
        break;
    case OP_COMMIT:
        commit(model, &operation->commit);
        break;
    case OP_FILL_TASK:
    case OP_MIX_TASK:
    case OP_RETAIN:
    case OP_WRITE:
        change_tensors(model, operation);
        break;
    case OP_LEAVE:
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

struct model *model_create(const struct program *program, const struct observation *observations)
{
    struct model *model = allocate(sizeof *model);
    model->program = program;
    model->observations = observations;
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

double model_norm(const struct model *model, int operation)
{
    return model->norms[operation];
}

struct rows model_pull(const struct model *model, int key, const struct layout *layout)
{
    struct table value = output_value(model, key);
    struct rows rows = read_table(value, layout);
    discard_table(&value);
    return rows;
}

const struct key *model_key(const struct model *model, int key)
{
    return model->keys[key].value.elements.data ? &model->keys[key] : NULL;
}
