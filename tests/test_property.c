/* Random programs give the bits of the sequential model.
 *
 * STARKV_TEST_SEED is the first seed, and STARKV_TEST_PROGRAMS the number of programs per job. */
#include "fixtures.h"
#include "model.h"
#include "random.h"

#include <inttypes.h>
#include <stdlib.h>

static const skv_key keys[] = {{NULL, 3}, {"3", 0},    {NULL, INT64_MIN},
                               {NULL, 0}, {"bias", 0}, {"layer.10/weight", 0}};

_Static_assert(COUNT(keys) == KEYS, "each of the program's keys has a name");

struct run {
    const struct program *program;
    struct model *model;
    int rank;
    int position; /* operations issued */
    skv_runtime *runtime;
    skv_store *store;
    skv_tensor *tensors[TENSORS];
};

static void perhaps_delay(uint64_t seed)
{
    struct random random = {seed};
    if (one_in(&random, 12))
        sleep_seconds(random_below(&random, 1000) * 1e-6);
}

/* ---- Comparing with the model ---- */

static void compare(const struct run *run, const char *what, int number, struct array actual,
                    struct array expected)
{
    size_t index = first_difference(actual, expected);
    if (index == actual.count)
        return;
    print_program(run->program, run->position);
    FAIL("element %zu of %s%d is %.17g, but the model has %.17g", index, what, number,
         get_real(actual, index), get_real(expected, index));
}

/* Takes a copy before the model runs, so that a wait that returned early is not covered up. */
static void compare_tensor(struct run *run, int tensor)
{
    struct array actual = array_of(run->tensors[tensor]);
    struct array copy = actual;
    copy.data = allocate(actual.count * element_bytes(actual.dtype));
    convert_array(copy, actual);
    model_run_until(run->model, run->position);
    compare(run, "t", tensor, copy, model_tensor(run->model, run->rank, tensor));
    free(copy.data);
}

static void compare_everything(struct run *run)
{
    OK(skv_wait_all(run->runtime));
    for (int tensor = 0; tensor < TENSORS; tensor++)
        compare_tensor(run, tensor);
    size_t key_count = 0;
    for (int key = 0; key < KEYS; key++) {
        struct array expected = model_key(run->model, key);
        if (!expected.data)
            continue;
        key_count++;
        skv_key_info info = describe_key(run->store, keys[key]);
        EQUAL(info.dtype, expected.dtype);
        EQUAL(info.elements, expected.count);
        skv_tensor *out = new_zeros(run->runtime, info.dtype, info.ndim, info.shape);
        OK(skv_pull(run->store, keys[key], out, 0));
        OK(skv_wait_read(out));
        compare(run, "k", key, array_of(out), expected);
    }
    EQUAL(count_keys(run->store), key_count);
}

/* ---- Tasks and rules ---- */

struct task_argument {
    enum operation_kind kind;
    struct array layout;
    uint64_t seed;
};

static skv_status run_task(void *const *data, void *argument)
{
    const struct task_argument *task = argument;
    struct array target = {data[0], task->layout.dtype, task->layout.count};
    perhaps_delay(~task->seed);
    if (task->kind == OP_FILL_TASK)
        fill_randomly(target, task->seed);
    else
        mix_arrays(target, (struct array){data[1], target.dtype, target.count});
    return SKV_OK;
}

static skv_status issue_task(struct run *run, enum operation_kind kind, const struct call *call)
{
    struct task_argument argument = {kind, array_of(run->tensors[call->target]), call->seed};
    skv_use uses[] = {
        {run->tensors[call->target], kind == OP_FILL_TASK ? SKV_WRITE : SKV_READ_WRITE},
        {run->tensors[call->source], SKV_READ}};
    skv_task task = {.size = sizeof task,
                     .function = run_task,
                     .argument = &argument,
                     .argument_size = sizeof argument,
                     .uses = uses,
                     .use_count = kind == OP_FILL_TASK ? 1 : 2,
                     .priority = call->priority};
    return skv_submit(run->runtime, &task);
}

static skv_status run_updater(const skv_update *update, void *user)
{
    const struct rule *rule = user;
    size_t count = (size_t)update->count;
    apply_updater((struct array){update->value, update->dtype, count},
                  (struct array){(void *)update->gradient, update->dtype, count}, update->offset,
                  rule->factor);
    return SKV_OK;
}

static skv_status issue_set_rule(skv_store *store, const struct operation *operation)
{
    const struct rule *rule = &operation->rule;
    const skv_optimizer *optimizer = rule->kind == RULE_OPTIMIZER ? &rule->optimizer : NULL;
    if (operation->key == WHOLE_STORE)
        return rule->kind == RULE_UPDATER ? skv_store_set_updater(store, run_updater, (void *)rule)
                                          : skv_store_set_optimizer(store, optimizer);
    skv_key key = keys[operation->key];
    return rule->kind == RULE_UPDATER ? skv_key_set_updater(store, key, run_updater, (void *)rule)
                                      : skv_key_set_optimizer(store, key, optimizer);
}

/* ---- Moving data ---- */

static size_t to_entries(const struct run *run, const struct list *list, skv_entry *entries)
{
    for (int i = 0; i < list->count; i++) {
        int tensor = list->items[i].tensor;
        entries[i].key = keys[list->items[i].key];
        entries[i].tensor = tensor == NO_GRADIENT ? SKV_NO_GRADIENT : run->tensors[tensor];
    }
    return (size_t)list->count;
}

static skv_status issue_transfer(struct run *run, const struct operation *operation)
{
    const struct call *call = &operation->calls[run->rank];
    skv_store *store = run->store;
    int priority = call->priority;
    skv_key_options options = {.size = sizeof options, .slice_bytes = operation->slice_bytes};
    skv_entry values[MAX_ITEMS] = {0};
    skv_entry outs[MAX_ITEMS] = {0};
    size_t value_count = to_entries(run, &call->values, values);
    size_t out_count = call->in_place ? 0 : to_entries(run, &call->outs, outs);
    const skv_entry *out_list = call->in_place ? NULL : outs;
    bool one_key = value_count == 1 && out_count <= 1;
    skv_key key = values[0].key;
    skv_tensor *value = values[0].tensor;

    if (operation->kind == OP_OVERWRITE)
        return skv_overwrite(store, key, value, priority);
    if (operation->kind == OP_INIT)
        return one_key ? skv_init(store, key, value, &options)
                       : skv_init_many(store, values, value_count, &options);
    if (operation->kind == OP_PULL)
        return out_count == 1 ? skv_pull(store, outs[0].key, outs[0].tensor, priority)
                              : skv_pull_many(store, outs, out_count, priority);
    if (operation->kind == OP_BROADCAST)
        return one_key ? skv_broadcast(store, key, value, outs[0].tensor, operation->root, priority)
                       : skv_broadcast_many(store, values, value_count, out_list, out_count,
                                            operation->root, priority);
    if (call->outs.count == 0)
        return one_key ? skv_push(store, key, value, priority)
                       : skv_push_many(store, values, value_count, priority);
    return one_key ? skv_pushpull(store, key, value, outs[0].tensor, priority)
                   : skv_pushpull_many(store, values, value_count, out_list, out_count, priority);
}

static skv_status access_tensor(struct run *run, enum operation_kind kind, const struct call *call)
{
    skv_tensor *tensor = run->tensors[call->target];
    OK(kind == OP_READ ? skv_wait_read(tensor) : skv_wait_write(tensor));
    compare_tensor(run, call->target);
    if (kind == OP_WRITE)
        fill_randomly(array_of(tensor), call->seed);
    return SKV_OK;
}

/* ---- Running a program ---- */

static skv_status issue(struct run *run, const struct operation *operation)
{
    const struct call *call = &operation->calls[run->rank];
    const skv_optimizer *optimizer = &operation->rule.optimizer;
    skv_commit_options commit = {.size = sizeof commit, .skip = operation->skip};
    switch (operation->kind) {
    case OP_INIT:
    case OP_PUSH:
    case OP_PULL:
    case OP_BROADCAST:
    case OP_OVERWRITE:
        return issue_transfer(run, operation);
    case OP_DELETE:
        return skv_delete(run->store, keys[operation->key]);
    case OP_SET_RULE:
        return issue_set_rule(run->store, operation);
    case OP_SET_HYPERPARAMETERS:
        return operation->key == WHOLE_STORE
                   ? skv_store_set_hyperparameters(run->store, optimizer)
                   : skv_key_set_hyperparameters(run->store, keys[operation->key], optimizer);
    case OP_SET_LEARNING_RATE:
        return skv_store_set_learning_rate(run->store, optimizer->learning_rate);
    case OP_BEGIN:
        return skv_step_begin(run->store);
    case OP_COMMIT:
        return skv_step_commit(run->store, &commit);
    case OP_FILL_TASK:
    case OP_MIX_TASK:
        return issue_task(run, operation->kind, call);
    case OP_READ:
    case OP_WRITE:
        return access_tensor(run, operation->kind, call);
    case OP_WAIT:
        return call->seed % 2 ? skv_store_wait(run->store) : skv_wait_all(run->runtime);
    case OP_BARRIER:
        return skv_barrier(run->store);
    case OP_SET_SCHEDULE:
        return skv_runtime_set_schedule(run->runtime, operation->schedule);
    }
    FAIL("operation kind %d is unknown", (int)operation->kind);
}

static void run_program(const struct program *program, const char *store_type)
{
    struct run run = {.program = program, .model = model_create(program), .rank = job_rank()};
    set_context("seed %" PRIu64 ", before the first operation", program->seed);
    run.runtime = start_runtime(program->workers[run.rank]);
    OK(skv_runtime_set_schedule(run.runtime, program->schedule));
    run.store = open_store(run.runtime, store_type, program->slice_bytes);
    for (int tensor = 0; tensor < TENSORS; tensor++) {
        const struct layout *layout = &program->tensors[tensor];
        run.tensors[tensor] = new_zeros(run.runtime, layout->dtype, layout->ndim, layout->shape);
        fill_initially(array_of(run.tensors[tensor]), program, run.rank, tensor);
    }

    int order[MAX_OPERATIONS];
    choose_issue_order(program, run.rank, order);
    for (; run.position < program->count; run.position++) {
        const struct operation *operation = &program->operations[order[run.position]];
        set_context("seed %" PRIu64 ", operation %d", program->seed, order[run.position]);
        perhaps_delay(operation->calls[run.rank].seed);
        skv_status status = issue(&run, operation);
        if ((status != SKV_OK) != operation->refused) {
            print_program(program, order[run.position] + 1);
            FAIL("the operation gave %s", skv_status_name(status));
        }
    }

    set_context("seed %" PRIu64 ", after the last operation", program->seed);
    compare_everything(&run);
    OK(skv_runtime_destroy(run.runtime));
    model_destroy(run.model);
}

static void run_programs(const char *store_type, long default_first_seed, long default_count)
{
    long first_seed = number_from_environment("STARKV_TEST_SEED", default_first_seed);
    long count = number_from_environment("STARKV_TEST_PROGRAMS", default_count);
    for (long seed = first_seed; seed < first_seed + count; seed++) {
        struct program *program = generate_program((uint64_t)seed, job_size());
        run_program(program, store_type);
        free(program);
    }
}

static void local_follows_the_model(void)
{
    run_programs("local", 100, 40);
}

static void device_follows_the_model(void)
{
    run_programs("device", 200, 15);
}

static void dist_sync_follows_the_model(void)
{
    run_programs("dist_sync", 1000L * job_size(), 12);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(local_follows_the_model, ALONE),
        TEST(device_follows_the_model, ALONE),
        TEST(dist_sync_follows_the_model, RANKS(1) | RANKS(2) | RANKS(3) | RANKS(4)),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
