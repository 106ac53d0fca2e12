#include "tests/graph/random_graph.h"

#include "tests/random.h"

#include <string.h>

/* ---- What nodes compute ---- */

static uint64_t hash(uint64_t digest, int64_t value)
{
    return random_bits(&(struct random){digest + (uint64_t)value});
}

struct contents made_up(enum form form, uint64_t seed, int purpose, int rank, int64_t step)
{
    struct random random = {hash(hash(hash(seed, purpose), rank), step)};
    struct contents contents = {.id_count = form == ID_LIST ? BATCH : 0};
    if (form == SPARSE)
        contents.id_count = random_below(&random, ROWS);
    for (int64_t i = 0; i < contents.id_count; i++)
        contents.ids[i] = random_below(&random, ROWS);
    int64_t rows = form == DENSE ? ROWS : form == SPARSE ? contents.id_count : 0;
    for (int64_t i = 0; i < rows * WIDTH; i++)
        contents.numbers[i] = (float)(1 + random_below(&random, 100));
    return contents;
}

uint64_t compute_node(const struct random_graph *graph, int number, int rank, int64_t step,
                      struct contents *const *uses)
{
    const struct node *node = &graph->nodes[number];
    uint64_t digest = hash(graph->seed, number);
    for (int i = 0; i < node->use_count; i++) {
        if (!(node->accesses[i] & SKV_READ))
            continue;
        for (int64_t j = 0; j < uses[i]->id_count; j++)
            digest = hash(digest, uses[i]->ids[j]);
        for (int j = 0; j < ROWS * WIDTH; j++)
            digest = hash(digest, (int64_t)uses[i]->numbers[j]);
    }
    for (int i = 0; i < node->use_count; i++)
        if (node->accesses[i] & SKV_WRITE)
            *uses[i] = made_up(graph->variables[node->variables[i]].form, digest, i, rank, step);
    return digest;
}

/* ---- Generating ---- */

static int add_variable(struct random_graph *graph, struct variable variable)
{
    graph->variables[graph->variable_count] = variable;
    return graph->variable_count++;
}

static enum form writable_form(struct random *random)
{
    static const enum form forms[] = {DENSE, DENSE, SPARSE, ID_LIST};
    return RANDOM_ITEM(random, forms);
}

static int add_input(struct random_graph *graph, struct random *random)
{
    return add_variable(graph, (struct variable){writable_form(random), .is_input = true,
                                                 .is_refilled = one_in(random, 4)});
}

/* NONE if there is none. */
static int pick(const struct random_graph *graph, struct random *random,
                bool (*suits)(const struct variable *))
{
    int picked = NONE;
    for (int i = 0, seen = 0; i < graph->variable_count; i++)
        if (suits(&graph->variables[i]) && one_in(random, ++seen))
            picked = i;
    return picked;
}

static bool is_id_list(const struct variable *variable)
{
    return variable->form == ID_LIST;
}

static bool may_change(const struct variable *variable)
{
    return !variable->is_final;
}

static bool may_be_gradient(const struct variable *variable)
{
    return variable->is_written && variable->form != ID_LIST;
}

static void add_parameter(struct random_graph *graph, struct random *random)
{
    static const enum form forms[] = {DENSE, DENSE, SPARSE, LOOK_UP};
    enum form form = RANDOM_ITEM(random, forms);
    int ids = form == DENSE || one_in(random, 3) ? NONE : pick(graph, random, is_id_list);
    if (ids != NONE)
        graph->variables[ids].is_final = true;
    graph->parameters[graph->parameter_count++] =
        (struct parameter){.value = add_variable(graph, (struct variable){form, .is_final = true}),
                           .ids = ids,
                           .before_node = graph->node_count,
                           .has_sparse_key = one_in(random, 2)};
}

static void add_use(struct random_graph *graph, struct node *node, int variable, skv_access access)
{
    node->variables[node->use_count] = variable;
    node->accesses[node->use_count++] = access;
    node->changes |= access == SKV_READ_WRITE;
    graph->variables[variable].is_written |= access != SKV_READ;
    graph->variables[variable].is_final |= access == SKV_READ;
}

static void add_node(struct random_graph *graph, struct random *random)
{
    struct node *node = &graph->nodes[graph->node_count++];
    int changed = one_in(random, 3) ? pick(graph, random, may_change) : NONE;
    if (changed != NONE)
        add_use(graph, node, changed, SKV_READ_WRITE);
    /* Mostly the newest, for long paths. */
    for (int reads = random_below(random, 4); reads > 0; reads--)
        add_use(graph, node,
                one_in(random, 2) ? graph->variable_count - 1
                                  : random_below(random, graph->variable_count),
                SKV_READ);
    for (int writes = random_below(random, 3); writes > 0; writes--)
        add_use(graph, node, add_variable(graph, (struct variable){.form = writable_form(random)}),
                SKV_WRITE);
}

static void choose_gradients(struct random_graph *graph, struct random *random)
{
    for (int i = 0; i < graph->parameter_count; i++) {
        struct parameter *parameter = &graph->parameters[i];
        for (int tries = random_below(random, MOST_GRADIENTS + 1); tries > 0; tries--) {
            int gradient = pick(graph, random, may_be_gradient);
            if (gradient != NONE)
                parameter->gradients[parameter->gradient_count++] = gradient;
        }
    }
}

/* Nodes that change a tensor keep their order among themselves, since it has a meaning. */
static void shuffle_declarations(struct random_graph *graph, struct random *random)
{
    random_order(random, graph->declared, graph->node_count);
    int next = 0;
    for (int i = 0; i < graph->node_count; i++) {
        if (!graph->nodes[graph->declared[i]].changes)
            continue;
        while (!graph->nodes[next].changes)
            next++;
        graph->declared[i] = next++;
    }
}

/* Only an epoch in which all ranks run the same steps has other calls. */
static struct epoch plan_epoch(const struct random_graph *graph, struct random *random, int ranks)
{
    struct epoch epoch = {.overwritten = NONE};
    bool is_uneven = one_in(random, 3);
    for (int rank = 0; rank < ranks; rank++)
        epoch.steps[rank] = is_uneven ? random_below(random, MOST_STEPS + 1) : MOST_STEPS;
    if (!is_uneven && one_in(random, 2))
        epoch.overwritten = random_below(random, graph->parameter_count);
    epoch.accumulates = !is_uneven && one_in(random, 4);
    return epoch;
}

void generate_graph(uint64_t seed, int ranks, struct random_graph *graph)
{
    static const skv_schedule schedules[] = {SKV_SCHEDULE_PRIORITY, SKV_SCHEDULE_PRIORITY,
                                             SKV_SCHEDULE_FIFO, SKV_SCHEDULE_SERIAL};
    struct random random = {seed};
    memset(graph, 0, sizeof *graph);
    graph->seed = seed;
    add_input(graph, &random);
    add_parameter(graph, &random);
    for (int nodes = 1 + random_below(&random, MOST_NODES); nodes > 0; nodes--) {
        if (one_in(&random, 5))
            add_input(graph, &random);
        if (graph->parameter_count < MOST_PARAMETERS && one_in(&random, 2))
            add_parameter(graph, &random);
        add_node(graph, &random);
    }
    choose_gradients(graph, &random);
    shuffle_declarations(graph, &random);
    for (int i = 0; i < EPOCHS; i++)
        graph->epochs[i] = plan_epoch(graph, &random, ranks);
    graph->steps_in_flight = 1 + random_below(&random, 4);
    graph->schedule = RANDOM_ITEM(&random, schedules);
}
