#include "program.h"

#include "fixtures.h"
#include "random.h"

#include <limits.h>

/* What the generator must know in order to write valid calls only. */
struct generator {
    struct random random;
    struct program *program;
    size_t largest_key_bytes;
    bool in_step;
    struct rule store_rule;
    struct key_state {
        bool exists;
        bool in_step;
        int like_tensor;
        struct rule own_rule;
    } keys[KEYS];
};

/* ---- Shapes and sizes ---- */

static struct layout choose_shape(struct random *random, bool large)
{
    static const int small_extents[] = {40, 9, 5};
    static const int large_extents[] = {40000, 200, 34};
    struct layout layout = {.ndim = 1 + random_below(random, 3), .elements = 1};
    int limit = large ? large_extents[layout.ndim - 1] : small_extents[layout.ndim - 1];
    for (int i = 0; i < layout.ndim; i++) {
        layout.shape[i] = (large ? limit / 2 : 1) + random_below(random, limit);
        if (one_in(random, 30))
            layout.shape[i] = 0;
        layout.elements *= (size_t)layout.shape[i];
    }
    return layout;
}

static void choose_tensors(struct generator *generator)
{
    struct random *random = &generator->random;
    struct layout layout = {0};
    for (int tensor = 0; tensor < TENSORS; tensor++) {
        if (tensor % TENSORS_PER_SHAPE == 0)
            layout = choose_shape(random, tensor == 0 && one_in(random, 6));
        if (tensor % TENSORS_PER_DTYPE == 0)
            layout.dtype = RANDOM_ITEM(random, all_dtypes);
        generator->program->tensors[tensor] = layout;
        size_t bytes = layout.elements * element_bytes(layout.dtype);
        if (bytes > generator->largest_key_bytes)
            generator->largest_key_bytes = bytes;
    }
}

static int64_t choose_slice_bytes(struct generator *generator)
{
    static const int64_t for_small_keys[] = {SKV_UNSLICED, 0, 1, 8, 20, 50, 128};
    static const int64_t for_large_keys[] = {SKV_UNSLICED, 0, 3000, 20002, 65536, 100000};
    if (generator->largest_key_bytes > 2000)
        return RANDOM_ITEM(&generator->random, for_large_keys);
    return RANDOM_ITEM(&generator->random, for_small_keys);
}

/* ---- Keys, tensors and lists ---- */

static int tensor_in_group(struct generator *generator, int member, int group_size)
{
    return member - member % group_size + random_below(&generator->random, group_size);
}

static int choose_value(struct generator *generator, int key)
{
    return tensor_in_group(generator, generator->keys[key].like_tensor, TENSORS_PER_DTYPE);
}

static int choose_output(struct generator *generator, int key)
{
    return tensor_in_group(generator, generator->keys[key].like_tensor, TENSORS_PER_SHAPE);
}

enum key_filter {
    EXISTING,
    MISSING,
    ANY
};

/* From one to `most` different keys, or none if there is no such key. */
static int choose_keys(struct generator *generator, enum key_filter filter, int most, int *keys)
{
    int order[KEYS];
    random_order(&generator->random, order, KEYS);
    int wanted = 1 + random_below(&generator->random, most);
    int count = 0;
    for (int i = 0; i < KEYS && count < wanted; i++)
        if (filter == ANY || generator->keys[order[i]].exists == (filter == EXISTING))
            keys[count++] = order[i];
    return count;
}

static void insert_anywhere(struct generator *generator, struct list *list, int key, int tensor)
{
    int place = random_below(&generator->random, list->count + 1);
    list->items[list->count++] = list->items[place];
    list->items[place] = (struct item){key, tensor};
}

static void add_output(struct generator *generator, struct call *call, int key)
{
    insert_anywhere(generator, &call->outs, key, choose_output(generator, key));
}

static void choose_outputs(struct generator *generator, struct call *call, const int *keys,
                           int key_count, bool may_be_in_place)
{
    if (may_be_in_place && one_in(&generator->random, 3)) {
        call->in_place = true;
        call->outs = call->values;
        return;
    }
    for (int i = 0; i < key_count; i++) {
        add_output(generator, call, keys[i]);
        if (one_in(&generator->random, 4))
            add_output(generator, call, keys[i]);
    }
    int other_key;
    if (one_in(&generator->random, 8) && choose_keys(generator, EXISTING, 1, &other_key))
        add_output(generator, call, other_key);
}

/* Creates the keys that are missing. */
static void choose_one_value_each(struct generator *generator, struct operation *operation,
                                  const int *keys, int key_count)
{
    for (int i = 0; i < key_count; i++) {
        if (!generator->keys[keys[i]].exists)
            generator->keys[keys[i]] = (struct key_state){
                .exists = true, .like_tensor = random_below(&generator->random, TENSORS)};
        for (int rank = 0; rank < generator->program->ranks; rank++)
            insert_anywhere(generator, &operation->calls[rank].values, keys[i],
                            choose_value(generator, keys[i]));
    }
}

static bool is_integer_key(const struct generator *generator, int key)
{
    return is_integer_type(generator->program->tensors[generator->keys[key].like_tensor].dtype);
}

/* ---- Operations: each gives false if it is not possible now ---- */

static bool generate_init(struct generator *generator, struct operation *operation)
{
    int keys[KEYS];
    int key_count = choose_keys(generator, MISSING, 3, keys);
    choose_one_value_each(generator, operation, keys, key_count);
    operation->slice_bytes = one_in(&generator->random, 2) ? choose_slice_bytes(generator) : 0;
    return key_count > 0;
}

static bool generate_delete(struct generator *generator, struct operation *operation)
{
    if (!choose_keys(generator, EXISTING, 1, &operation->key) ||
        generator->keys[operation->key].in_step)
        return false;
    generator->keys[operation->key].exists = false;
    return true;
}

static bool refuses_pushes(const struct generator *generator, int key)
{
    const struct rule *rule = &generator->keys[key].own_rule;
    if (rule->kind == RULE_NONE)
        rule = &generator->store_rule;
    return rule->kind == RULE_OPTIMIZER && is_integer_key(generator, key);
}

static void choose_push_call(struct generator *generator, struct call *call, const int *keys,
                             int key_count, bool may_be_absent)
{
    struct random *random = &generator->random;
    bool absent = false;
    for (int i = 0; i < key_count; i++) {
        if (may_be_absent && one_in(random, 6)) {
            insert_anywhere(generator, &call->values, keys[i], NO_GRADIENT);
            absent = true;
            continue;
        }
        for (int n = one_in(random, 2) ? 1 : 2 + random_below(random, 4); n > 0; n--)
            insert_anywhere(generator, &call->values, keys[i], choose_value(generator, keys[i]));
    }
    if (!one_in(random, 3))
        choose_outputs(generator, call, keys, key_count, !absent);
}

static bool generate_push(struct generator *generator, struct operation *operation)
{
    int keys[KEYS];
    int key_count = choose_keys(generator, EXISTING, one_in(&generator->random, 2) ? 1 : 3, keys);
    for (int i = 0; i < key_count; i++)
        operation->refused |= refuses_pushes(generator, keys[i]);
    if (key_count == 0 || (operation->refused && !one_in(&generator->random, 4)))
        return false;
    for (int rank = 0; rank < generator->program->ranks; rank++) {
        struct call *call = &operation->calls[rank];
        choose_push_call(generator, call, keys, key_count, !operation->refused);
        if (!generator->in_step || operation->refused)
            continue;
        for (int i = 0; i < call->values.count; i++)
            generator->keys[call->values.items[i].key].in_step = true;
        for (int i = 0; i < call->outs.count; i++)
            generator->keys[call->outs.items[i].key].in_step = true;
    }
    return true;
}

static bool generate_pull(struct generator *generator, struct operation *operation)
{
    for (int rank = 0; rank < generator->program->ranks; rank++) {
        int keys[KEYS];
        int key_count = choose_keys(generator, EXISTING, 2, keys);
        if (!one_in(&generator->random, 5))
            choose_outputs(generator, &operation->calls[rank], keys, key_count, false);
    }
    return true;
}

static bool generate_broadcast(struct generator *generator, struct operation *operation)
{
    if (generator->in_step)
        return false;
    int keys[KEYS];
    int key_count = choose_keys(generator, ANY, 2, keys);
    choose_one_value_each(generator, operation, keys, key_count);
    operation->root = random_below(&generator->random, generator->program->ranks);
    for (int rank = 0; rank < generator->program->ranks; rank++)
        choose_outputs(generator, &operation->calls[rank], keys, key_count, true);
    return true;
}

static bool generate_overwrite(struct generator *generator, struct operation *operation)
{
    int key;
    if (generator->in_step || !choose_keys(generator, EXISTING, 1, &key))
        return false;
    choose_one_value_each(generator, operation, &key, 1);
    return true;
}

static skv_optimizer choose_sgd(struct random *random)
{
    static const double rates[] = {0.1, 0.01, 0.37, 1};
    static const double scales[] = {0, 1, 0.5, 1.0 / 3};
    static const double decays[] = {0, 0, 1e-4, 0.3};
    static const double momenta[] = {0, 0.9, 0.9, 0.25};
    skv_optimizer sgd = skv_sgd(RANDOM_ITEM(random, rates));
    sgd.gradient_scale = RANDOM_ITEM(random, scales);
    sgd.weight_decay = RANDOM_ITEM(random, decays);
    sgd.momentum = RANDOM_ITEM(random, momenta);
    return sgd;
}

/* The rule of the store or of some key, which `operation` then names. */
static struct rule *choose_rule_holder(struct generator *generator, struct operation *operation)
{
    if (one_in(&generator->random, 2) && choose_keys(generator, EXISTING, 1, &operation->key))
        return &generator->keys[operation->key].own_rule;
    return &generator->store_rule;
}

static bool generate_set_rule(struct generator *generator, struct operation *operation)
{
    /* The commit must not find an optimizer on an integer key. */
    for (int key = 0; key < KEYS; key++)
        if (generator->keys[key].in_step && is_integer_key(generator, key))
            return false;
    struct rule *current = choose_rule_holder(generator, operation);
    struct rule *rule = &operation->rule;
    int choice = random_below(&generator->random, 5);
    rule->kind = choice < 3 ? RULE_OPTIMIZER : choice == 3 ? RULE_UPDATER : RULE_NONE;
    rule->optimizer = choose_sgd(&generator->random);
    rule->factor = 1 + random_below(&generator->random, 3);
    if (rule->kind == RULE_NONE && current->kind == RULE_NONE)
        return false;
    if (rule->kind == RULE_OPTIMIZER && operation->key != WHOLE_STORE &&
        is_integer_key(generator, operation->key))
        return false;
    *current = *rule;
    return true;
}

static bool generate_hyperparameters(struct generator *generator, struct operation *operation)
{
    operation->rule.optimizer = choose_sgd(&generator->random);
    return choose_rule_holder(generator, operation)->kind == RULE_OPTIMIZER;
}

static bool generate_learning_rate(struct generator *generator, struct operation *operation)
{
    operation->rule.optimizer = choose_sgd(&generator->random);
    return generator->store_rule.kind == RULE_OPTIMIZER;
}

static bool generate_begin(struct generator *generator, struct operation *operation)
{
    (void)operation;
    bool possible = !generator->in_step;
    generator->in_step = true;
    return possible;
}

static bool generate_commit(struct generator *generator, struct operation *operation)
{
    bool possible = generator->in_step;
    operation->skip = one_in(&generator->random, 5);
    generator->in_step = false;
    for (int key = 0; key < KEYS; key++)
        generator->keys[key].in_step = false;
    return possible;
}

static bool generate_tensor_access(struct generator *generator, struct operation *operation)
{
    for (int rank = 0; rank < generator->program->ranks; rank++) {
        struct call *call = &operation->calls[rank];
        call->target = random_below(&generator->random, TENSORS);
        call->source = tensor_in_group(generator, call->target, TENSORS_PER_DTYPE);
    }
    return true;
}

static skv_schedule choose_schedule(struct random *random)
{
    static const skv_schedule schedules[] = {SKV_SCHEDULE_PRIORITY, SKV_SCHEDULE_PRIORITY,
                                             SKV_SCHEDULE_FIFO, SKV_SCHEDULE_SERIAL};
    return RANDOM_ITEM(random, schedules);
}

static bool generate_set_schedule(struct generator *generator, struct operation *operation)
{
    operation->schedule = choose_schedule(&generator->random);
    return true;
}

/* ---- Programs ---- */

static const struct recipe {
    int weight;
    bool (*generate)(struct generator *generator, struct operation *operation); /* or null */
} recipes[] = {
    [OP_INIT] = {12, generate_init},
    [OP_DELETE] = {4, generate_delete},
    [OP_PUSH] = {60, generate_push},
    [OP_PULL] = {14, generate_pull},
    [OP_BROADCAST] = {6, generate_broadcast},
    [OP_OVERWRITE] = {4, generate_overwrite},
    [OP_SET_RULE] = {7, generate_set_rule},
    [OP_SET_HYPERPARAMETERS] = {5, generate_hyperparameters},
    [OP_SET_LEARNING_RATE] = {3, generate_learning_rate},
    [OP_BEGIN] = {5, generate_begin},
    [OP_COMMIT] = {12, generate_commit},
    [OP_FILL_TASK] = {14, generate_tensor_access},
    [OP_MIX_TASK] = {10, generate_tensor_access},
    [OP_READ] = {8, generate_tensor_access},
    [OP_WRITE] = {4, generate_tensor_access},
    [OP_WAIT] = {1, NULL},
    [OP_BARRIER] = {1, NULL},
    [OP_SET_SCHEDULE] = {1, generate_set_schedule},
};

static enum operation_kind choose_kind(struct random *random)
{
    int total = 0;
    for (size_t kind = 0; kind < COUNT(recipes); kind++)
        total += recipes[kind].weight;
    int kind = 0;
    for (int rest = random_below(random, total); rest >= recipes[kind].weight; kind++)
        rest -= recipes[kind].weight;
    return (enum operation_kind)kind;
}

static void try_to_append(struct generator *generator, enum operation_kind kind)
{
    static const int priorities[] = {INT_MIN, -10, -2, -1, 0, 0, 1, 2, 10, INT_MAX};
    struct program *program = generator->program;
    struct operation *operation = &program->operations[program->count];
    *operation = (struct operation){.kind = kind, .key = WHOLE_STORE};
    for (int rank = 0; rank < program->ranks; rank++) {
        operation->calls[rank].priority = RANDOM_ITEM(&generator->random, priorities);
        operation->calls[rank].seed = random_bits(&generator->random);
    }
    if (!recipes[kind].generate || recipes[kind].generate(generator, operation))
        program->count++;
}

struct program *generate_program(uint64_t seed, int ranks)
{
    struct program *program = allocate(sizeof *program);
    struct generator generator = {.random = {seed}, .program = program};
    program->seed = seed;
    program->ranks = ranks;
    choose_tensors(&generator);
    program->slice_bytes = choose_slice_bytes(&generator);
    program->schedule = choose_schedule(&generator.random);
    for (int rank = 0; rank < ranks; rank++)
        program->workers[rank] = 1 + random_below(&generator.random, 3);

    try_to_append(&generator, OP_INIT);
    while (program->count < MAX_OPERATIONS - 1)
        try_to_append(&generator, choose_kind(&generator.random));
    try_to_append(&generator, OP_COMMIT);
    return program;
}
