/* Random graphs give what a plain sequential reference gives. */
#include "tests/graph/nodes.h"
#include "tests/graph/random_graph.h"

#include <stdio.h>
#include <string.h>

struct trial {
    skv_runtime *runtime;
    skv_store *store;
    struct random_graph plan;
    skv_graph *graph;
    int64_t step;
    skv_tensor *tensors[MOST_VARIABLES];
    struct outcome outcome;
    struct part {
        struct trial *trial;
        int number;
        struct contents ids;
    } nodes[MOST_NODES], parameters[MOST_PARAMETERS];
};

/* ---- Between tensors and contents. `data` is what a task gets. ---- */

static struct contents load(enum form form, const void *data)
{
    struct contents contents = {.id_count = form == ID_LIST ? BATCH : 0};
    if (form == SPARSE) {
        contents.id_count = skv_sparse_count(data);
        CHECK(contents.id_count <= ROWS);
        size_t count = (size_t)contents.id_count;
        memcpy(contents.ids, skv_sparse_ids(data), count * sizeof(int64_t));
        memcpy(contents.numbers, skv_tensor_data(data), count * WIDTH * sizeof(float));
    } else if (form == ID_LIST) {
        memcpy(contents.ids, data, BATCH * sizeof(int64_t));
    } else {
        memcpy(contents.numbers, data, sizeof(float) * WIDTH * (form == DENSE ? ROWS : BATCH));
    }
    return contents;
}

static void save(enum form form, const struct contents *contents, void *data)
{
    if (form == SPARSE)
        OK(skv_sparse_assign(data, contents->id_count, contents->ids, contents->numbers));
    else if (form == ID_LIST)
        memcpy(data, contents->ids, BATCH * sizeof(int64_t));
    else
        memcpy(data, contents->numbers, sizeof contents->numbers);
}

static skv_tensor *new_tensor(skv_runtime *runtime, enum form form)
{
    if (form == SPARSE)
        return new_sparse(runtime, SKV_FLOAT32, SHAPE(ROWS, WIDTH));
    if (form == ID_LIST)
        return new_zeros(runtime, SKV_INT64, SHAPE(BATCH));
    return new_zeros(runtime, SKV_FLOAT32, SHAPE(form == DENSE ? ROWS : BATCH, WIDTH));
}

static void fill(const struct trial *trial, skv_tensor *tensor, enum form form, int purpose,
                 int64_t step)
{
    struct contents contents = made_up(form, trial->plan.seed, purpose, job_rank(), step);
    OK(skv_wait_write(tensor));
    save(form, &contents, form == SPARSE ? tensor : skv_tensor_data(tensor));
}

/* ---- Declaring ---- */

static skv_status run_node(void *const *data, void *argument)
{
    const struct part *part = argument;
    const struct random_graph *plan = &part->trial->plan;
    const struct node *node = &plan->nodes[part->number];
    struct contents contents[MOST_USES] = {0};
    struct contents *uses[MOST_USES];
    for (int i = 0; i < node->use_count; i++) {
        uses[i] = &contents[i];
        if (node->accesses[i] & SKV_READ)
            contents[i] = load(plan->variables[node->variables[i]].form, data[i]);
    }
    part->trial->outcome.digests[skv_graph_step()][part->number] =
        compute_node(plan, part->number, job_rank(), skv_graph_step(), uses);
    for (int i = 0; i < node->use_count; i++)
        if (node->accesses[i] & SKV_WRITE)
            save(plan->variables[node->variables[i]].form, &contents[i], data[i]);
    return SKV_OK;
}

static skv_status give_ids(int64_t step, void *argument, const int64_t **ids, int64_t *count)
{
    struct part *part = argument;
    const struct random_graph *plan = &part->trial->plan;
    part->ids =
        made_up(ID_LIST, plan->seed, plan->parameters[part->number].value, job_rank(), step);
    *ids = part->ids.ids;
    *count = part->ids.id_count;
    return SKV_OK;
}

static void declare_node(struct trial *trial, int number)
{
    const struct node *node = &trial->plan.nodes[number];
    skv_use uses[MOST_USES];
    for (int i = 0; i < node->use_count; i++)
        uses[i] = (skv_use){trial->tensors[node->variables[i]], node->accesses[i]};
    char name[16];
    snprintf(name, sizeof name, "%d", number);
    trial->nodes[number] = (struct part){.trial = trial, .number = number};
    OK(add_node(trial->graph, name, run_node, &trial->nodes[number], (size_t)node->use_count,
                uses));
}

/* Gives its initial value. */
static skv_tensor *declare_parameter(struct trial *trial, int number)
{
    const struct parameter *planned = &trial->plan.parameters[number];
    enum form key_form = planned->has_sparse_key ? SPARSE : DENSE;
    skv_tensor *gradients[MOST_GRADIENTS];
    for (int i = 0; i < planned->gradient_count; i++)
        gradients[i] = trial->tensors[planned->gradients[i]];
    trial->parameters[number] = (struct part){.trial = trial, .number = number};
    skv_parameter parameter = {.size = sizeof parameter,
                               .key = skv_key_int(number),
                               .value = trial->tensors[planned->value],
                               .gradients = gradients,
                               .gradient_count = (size_t)planned->gradient_count,
                               .ids_argument = &trial->parameters[number],
                               .initial = new_tensor(trial->runtime, key_form)};
    if (planned->ids != NONE)
        parameter.ids = trial->tensors[planned->ids];
    else if (trial->plan.variables[planned->value].form != DENSE)
        parameter.ids_function = give_ids;
    fill(trial, parameter.initial, key_form, -number - 1, 0);
    OK(skv_graph_add_parameter(trial->graph, &parameter));
    return parameter.initial;
}

static void build(struct trial *trial)
{
    const struct random_graph *plan = &trial->plan;
    skv_tensor *initials[MOST_PARAMETERS] = {0};
    trial->graph = new_graph(trial->store, plan->steps_in_flight);
    for (int i = 0; i < plan->variable_count; i++) {
        trial->tensors[i] = new_tensor(trial->runtime, plan->variables[i].form);
        if (plan->variables[i].is_input)
            OK(skv_graph_add_input(trial->graph, trial->tensors[i], NULL));
    }
    for (int i = 0; i < MOST_NODES; i++) {
        if (i < plan->node_count)
            declare_node(trial, plan->declared[i]);
        if (i < plan->parameter_count)
            initials[i] = declare_parameter(trial, plan->parameter_count - 1 - i);
    }
    OK(skv_graph_compile(trial->graph));
    for (int i = 0; i < MOST_PARAMETERS; i++)
        OK(skv_tensor_destroy(initials[i]));
}

/* ---- Running ---- */

static void run_step(struct trial *trial)
{
    for (int i = 0; i < trial->plan.variable_count; i++) {
        const struct variable *variable = &trial->plan.variables[i];
        if (variable->is_input && (variable->is_refilled || trial->step == 0))
            fill(trial, trial->tensors[i], variable->form, i, trial->step);
    }
    run_steps(trial->graph, 1);
    trial->step++;
}

static void run_epoch(struct trial *trial, int number)
{
    const struct epoch *epoch = &trial->plan.epochs[number];
    skv_tensor *replacement = new_tensor(trial->runtime, DENSE);
    fill(trial, replacement, DENSE, -epoch->overwritten - 1, number + 1);
    for (int step = 0; step < epoch->steps[job_rank()]; step++) {
        run_step(trial);
        if (step == 0 && epoch->overwritten != NONE)
            OK(skv_overwrite(trial->store, skv_key_int(epoch->overwritten), replacement, 0));
        if (step == 0 && epoch->accumulates)
            OK(skv_step_begin(trial->store));
    }
    if (epoch->accumulates)
        OK(skv_step_commit(trial->store, NULL));
    OK(skv_leave(trial->store));
    OK(skv_tensor_destroy(replacement));
}

static void compare_and_clean_up(struct trial *trial)
{
    struct outcome expected;
    run_reference(&trial->plan, job_size(), job_rank(), &expected);
    OK(skv_graph_destroy(trial->graph));
    for (int step = 0; step < EPOCHS * MOST_STEPS; step++)
        for (int i = 0; i < MOST_NODES; i++)
            if (trial->outcome.digests[step][i] != expected.digests[step][i])
                FAIL("node %d has read something else in step %d", i, step);
    for (int i = 0; i < trial->plan.parameter_count; i++) {
        double numbers[ROWS * WIDTH];
        for (int j = 0; j < ROWS * WIDTH; j++)
            numbers[j] = expected.keys[i][j];
        check_holds(HERE, pulled(trial->runtime, trial->store, skv_key_int(i)), 0, COUNT(numbers),
                    numbers);
        OK(skv_delete(trial->store, skv_key_int(i)));
    }
    for (int i = 0; i < trial->plan.variable_count; i++)
        OK(skv_tensor_destroy(trial->tensors[i]));
}

static void random_graphs_match_the_reference(skv_runtime *runtime)
{
    long first = number_from_environment("STARKV_TEST_SEED", 1);
    long count = number_from_environment("STARKV_TEST_PROGRAMS", job_size() == 1 ? 100 : 15);
    skv_store *store = open_store(runtime, "dist_sync", 16);
    const skv_optimizer sgd = skv_sgd(1);
    OK(skv_store_set_optimizer(store, &sgd));
    for (long seed = first; seed < first + count; seed++) {
        set_context("STARKV_TEST_SEED=%ld", seed);
        struct trial trial = {.runtime = runtime, .store = store};
        generate_graph((uint64_t)seed, job_size(), &trial.plan);
        OK(skv_runtime_set_schedule(runtime, trial.plan.schedule));
        build(&trial);
        for (int i = 0; i < EPOCHS; i++)
            run_epoch(&trial, i);
        compare_and_clean_up(&trial);
    }
    OK(skv_store_destroy(store));
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(random_graphs_match_the_reference, ALONE | RANKS(3)),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
