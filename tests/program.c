#include "fixtures.h"
#include "generator.h"

#include <limits.h>

/* Room for a commit and a leave. */
enum {
    LAST_OPERATIONS_START = MAX_OPERATIONS - 2
};

/* ---- Shapes and sizes ---- */

static struct layout choose_shape(struct random *random, bool large)
{
    static const int small_extents[] = {40, 9, 5};
    static const int large_extents[] = {40000, 200, 34};
    struct layout layout = {.ndim = 1 + random_below(random, 3), .row_length = 1};
    int limit = large ? large_extents[layout.ndim - 1] : small_extents[layout.ndim - 1];
    for (int i = 0; i < layout.ndim; i++) {
        layout.shape[i] = (large ? limit / 2 : 1) + random_below(random, limit);
        if (one_in(random, 30))
            layout.shape[i] = 0;
        if (i > 0)
            layout.row_length *= (size_t)layout.shape[i];
    }
    layout.elements = (size_t)layout.shape[0] * layout.row_length;
    return layout;
}

static int id_list_for(int tensor)
{
    return DATA_TENSORS + tensor / TENSORS_PER_SHAPE;
}

static struct layout choose_id_list(struct random *random, int64_t count)
{
    return (struct layout){.dtype = one_in(random, 2) ? SKV_INT32 : SKV_INT64,
                           .ndim = 1,
                           .shape = {count},
                           .elements = (size_t)count,
                           .row_length = 1,
                           .holds_ids = true};
}

static skv_dtype choose_dtype(struct generator *generator)
{
    if (generator->program->traits.integers_only)
        return one_in(&generator->random, 2) ? SKV_INT32 : SKV_INT64;
    return RANDOM_ITEM(&generator->random, all_dtypes);
}

static void choose_tensors(struct generator *generator)
{
    struct random *random = &generator->random;
    struct layout layout = {0};
    int sparse_quarters = 0;
    for (int tensor = 0; tensor < DATA_TENSORS; tensor++) {
        if (tensor % TENSORS_PER_SHAPE == 0) {
            layout = choose_shape(random, tensor == 0 && one_in(random, 6));
            sparse_quarters = random_below(random, 4);
            generator->program->tensors[id_list_for(tensor)] =
                choose_id_list(random, layout.shape[0]);
        }
        layout.sparse = random_below(random, 4) < sparse_quarters;
        if (tensor % TENSORS_PER_DTYPE == 0)
            layout.dtype = choose_dtype(generator);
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

static bool is_sparse(const struct generator *generator, int tensor)
{
    return generator->program->tensors[tensor].sparse;
}

static int tensor_of_same_kind(struct generator *generator, int member)
{
    int tensor;
    do
        tensor = tensor_in_group(generator, member, TENSORS_PER_DTYPE);
    while (is_sparse(generator, tensor) != is_sparse(generator, member));
    return tensor;
}

/* A look-up needs a known number of ids, which only the dense lists have. */
static int choose_ids(struct generator *generator, int out)
{
    int other = tensor_in_group(generator, out, TENSORS_PER_SHAPE);
    return is_sparse(generator, out) && is_sparse(generator, other) ? other : id_list_for(out);
}

static int choose_value(struct generator *generator, int key)
{
    return tensor_in_group(generator, generator->keys[key].like_tensor, TENSORS_PER_DTYPE);
}

static int choose_output(struct generator *generator, int key)
{
    return tensor_in_group(generator, generator->keys[key].like_tensor, TENSORS_PER_SHAPE);
}

int choose_keys(struct generator *generator, enum key_filter filter, int most, int *keys)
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

static int choose_like_tensor(struct generator *generator, int key)
{
    int shape = generator->program->keys_keep_shapes ? key % SHAPES
                                                     : random_below(&generator->random, SHAPES);
    return tensor_in_group(generator, shape * TENSORS_PER_SHAPE, TENSORS_PER_SHAPE);
}

/* Creates the keys that are missing. */
static void choose_one_value_each(struct generator *generator, struct operation *operation,
                                  const int *keys, int key_count)
{
    for (int i = 0; i < key_count; i++) {
        struct key_state *key = &generator->keys[keys[i]];
        bool is_new = !key->exists;
        if (is_new)
            *key = (struct key_state){.exists = true,
                                      .like_tensor = choose_like_tensor(generator, keys[i])};
        for (int rank = 0; rank < generator->program->ranks; rank++)
            insert_anywhere(generator, &operation->calls[rank].values, keys[i],
                            is_new ? tensor_of_same_kind(generator, key->like_tensor)
                                   : choose_value(generator, keys[i]));
    }
}

const struct layout *layout_of_key(const struct generator *generator, int key)
{
    return &generator->program->tensors[generator->keys[key].like_tensor];
}

bool is_integer_key(const struct generator *generator, int key)
{
    return is_integer_type(layout_of_key(generator, key)->dtype);
}

/* ---- Operations: each gives false if it is not possible now ---- */

static bool generate_init(struct generator *generator, struct operation *operation)
{
    int keys[KEYS];
    int key_count = choose_keys(generator, MISSING, generator->has_initializers ? 1 : 3, keys);
    choose_one_value_each(generator, operation, keys, key_count);
    skv_key_options *options = &operation->key_options;
    options->size = sizeof *options;
    options->slice_bytes = one_in(&generator->random, 2) ? choose_slice_bytes(generator) : 0;
    if (generator->has_initializers && key_count > 0 && !is_integer_key(generator, keys[0]) &&
        is_sparse(generator, generator->keys[keys[0]].like_tensor)) {
        options->initializer = one_in(&generator->random, 2) ? SKV_INIT_UNIFORM : SKV_INIT_NORMAL;
        options->seed = random_bits(&generator->random);
        options->scale = 0.5;
    }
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
    if (rule->kind == RULE_NONE || rule->kind == RULE_REPLACE)
        return generator->program->traits.asynchronous;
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
    int lone_pusher = random_below(&generator->random, generator->program->ranks);
    for (int rank = 0; rank < generator->program->ranks; rank++) {
        struct call *call = &operation->calls[rank];
        if (generator->program->traits.asynchronous && rank != lone_pusher && !operation->refused)
            continue;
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

static bool generate_accumulate(struct generator *generator, struct operation *operation)
{
    int keys[KEYS];
    int key_count = choose_keys(generator, EXISTING, 2, keys);
    for (int rank = 0; rank < generator->program->ranks; rank++)
        for (int i = 0; i < key_count; i++)
            for (int n = random_below(&generator->random, 3); n > 0; n--)
                insert_anywhere(generator, &operation->calls[rank].values, keys[i],
                                choose_value(generator, keys[i]));
    return key_count > 0;
}

static bool generate_drop_accumulated(struct generator *generator, struct operation *operation)
{
    return choose_keys(generator, EXISTING, 1, &operation->key);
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

static bool writes_ids_of_another_fetch(const struct call *call)
{
    const struct item *outs = call->outs.items;
    for (int i = 0; i < call->outs.count; i++)
        for (int j = 0; j < call->outs.count; j++)
            if (outs[i].tensor == call->ids[j] &&
                (outs[i].key != outs[j].key || call->ids[i] != call->ids[j]))
                return true;
    return false;
}

static bool generate_row_pull(struct generator *generator, struct operation *operation)
{
    for (int rank = 0; rank < generator->program->ranks; rank++) {
        struct call *call = &operation->calls[rank];
        int keys[KEYS];
        int key_count = choose_keys(generator, EXISTING, 2, keys);
        choose_outputs(generator, call, keys, key_count, false);
        call->one_id_list = one_in(&generator->random, 2);
        for (int i = 0; i < call->outs.count; i++) {
            call->ids[i] = choose_ids(generator, call->outs.items[i].tensor);
            call->one_id_list &= call->ids[i] == call->ids[0];
        }
        if (writes_ids_of_another_fetch(call))
            call->outs.count = 1;
    }
    return true;
}

static bool generate_retain(struct generator *generator, struct operation *operation)
{
    for (int rank = 0; rank < generator->program->ranks; rank++) {
        struct call *call = &operation->calls[rank];
        call->source = random_below(&generator->random, DATA_TENSORS);
        call->target = tensor_in_group(generator, call->source, TENSORS_PER_SHAPE);
        call->ids[0] = choose_ids(generator, call->target);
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

static bool generate_begin(struct generator *generator, struct operation *operation)
{
    (void)operation;
    if (generator->in_step || generator->program->traits.asynchronous)
        return false;
    generator->in_step = true;
    return true;
}

static bool generate_norm(struct generator *generator, struct operation *operation)
{
    operation->returns_norm = true;
    return generator->in_step;
}

static bool generate_commit(struct generator *generator, struct operation *operation)
{
    bool possible = generator->in_step;
    choose_commit_options(generator, operation);
    generator->in_step = false;
    for (int key = 0; key < KEYS; key++)
        generator->keys[key].in_step = false;
    return possible;
}

static bool generate_leave(struct generator *generator, struct operation *operation)
{
    unsigned all = (1U << generator->program->ranks) - 1;
    unsigned present = all & ~generator->absent_ranks;
    if (generator->in_step)
        return false;
    operation->leaving_ranks = present;
    if (generator->program->count < LAST_OPERATIONS_START &&
        (present == all || one_in(&generator->random, 4)))
        operation->leaving_ranks &= (unsigned)random_bits(&generator->random);
    generator->absent_ranks = operation->leaving_ranks == present
                                  ? 0
                                  : generator->absent_ranks | operation->leaving_ranks;
    return true;
}

static bool generate_tensor_access(struct generator *generator, struct operation *operation)
{
    for (int rank = 0; rank < generator->program->ranks; rank++)
        operation->calls[rank].target = random_below(&generator->random, TENSORS);
    return true;
}

static bool generate_mix(struct generator *generator, struct operation *operation)
{
    for (int rank = 0; rank < generator->program->ranks; rank++) {
        struct call *call = &operation->calls[rank];
        call->target = random_below(&generator->random, DATA_TENSORS);
        call->source = tensor_of_same_kind(generator, call->target);
        if (is_sparse(generator, call->target))
            return false;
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
    int64_t weight;
    bool (*generate)(struct generator *generator, struct operation *operation); /* or null */
    bool needs_all_ranks;
} recipes[] = {
    [OP_INIT] = {12, generate_init, true},
    [OP_DELETE] = {4, generate_delete, true},
    [OP_PUSH] = {72, generate_push},
    [OP_ACCUMULATE] = {10, generate_accumulate},
    [OP_DROP_ACCUMULATED] = {2, generate_drop_accumulated},
    [OP_PULL] = {14, generate_pull},
    [OP_ROW_PULL] = {16, generate_row_pull},
    [OP_RETAIN] = {6, generate_retain},
    [OP_BROADCAST] = {6, generate_broadcast, true},
    [OP_OVERWRITE] = {4, generate_overwrite, true},
    [OP_SET_RULE] = {9, generate_set_rule},
    [OP_SET_HYPERPARAMETERS] = {5, generate_hyperparameters},
    [OP_SET_LEARNING_RATE] = {3, generate_learning_rate},
    [OP_SET_GRADIENT_OPTIONS] = {5, generate_gradient_options},
    [OP_SET_COMPRESSION] = {7, generate_compression},
    [OP_BEGIN] = {10, generate_begin},
    [OP_NORM] = {4, generate_norm},
    [OP_COMMIT] = {20, generate_commit},
    [OP_LEAVE] = {10, generate_leave},
    [OP_FILL_TASK] = {20, generate_tensor_access},
    [OP_MIX_TASK] = {14, generate_mix},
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
    if (recipes[kind].needs_all_ranks && generator->absent_ranks)
        return;
    *operation = (struct operation){
        .kind = kind, .key = WHOLE_STORE, .absent_ranks = generator->absent_ranks};
    for (int rank = 0; rank < program->ranks; rank++) {
        operation->calls[rank].priority = RANDOM_ITEM(&generator->random, priorities);
        operation->calls[rank].seed = random_bits(&generator->random);
    }
    if (recipes[kind].generate && !recipes[kind].generate(generator, operation))
        return;
    for (int rank = 0; rank < program->ranks; rank++)
        if (is_absent(operation, rank))
            operation->calls[rank] = (struct call){0};
    program->count++;
}

struct program *generate_program(uint64_t seed, int ranks, struct store_traits traits)
{
    struct program *program = allocate(sizeof *program);
    struct generator generator = {.random = {seed}, .program = program};
    program->seed = seed;
    program->ranks = ranks;
    program->traits = traits;
    program->keys_keep_shapes = one_in(&generator.random, 2);
    generator.has_initializers = one_in(&generator.random, 2);
    choose_tensors(&generator);
    program->slice_bytes = choose_slice_bytes(&generator);
    program->schedule = choose_schedule(&generator.random);
    for (int rank = 0; rank < ranks; rank++)
        program->workers[rank] = 1 + random_below(&generator.random, 3);

    try_to_append(&generator, OP_INIT);
    if (traits.asynchronous || !one_in(&generator.random, 3))
        try_to_append(&generator, OP_SET_RULE);
    if (one_in(&generator.random, 2))
        try_to_append(&generator, OP_SET_GRADIENT_OPTIONS);
    if (one_in(&generator.random, 2))
        try_to_append(&generator, OP_SET_COMPRESSION);
    while (program->count < LAST_OPERATIONS_START)
        try_to_append(&generator, choose_kind(&generator.random));
    try_to_append(&generator, OP_COMMIT);
    try_to_append(&generator, OP_LEAVE);
    return program;
}
