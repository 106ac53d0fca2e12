/* A random graph on plain arrays: one node, one rank and one step after another. */
#include "tests/graph/random_graph.h"

#include <string.h>

struct simulation {
    const struct random_graph *graph;
    float keys[MOST_PARAMETERS][ROWS * WIDTH];
    float sums[MOST_PARAMETERS][ROWS * WIDTH];
    struct simulated_rank {
        int64_t step;
        struct contents variables[MOST_VARIABLES];
        struct outcome outcome;
    } ranks[MAX_RANKS];
};

static void copy_row(float *to, int64_t to_row, const float *from, int64_t from_row)
{
    memcpy(to + to_row * WIDTH, from + from_row * WIDTH, WIDTH * sizeof *to);
}

static struct contents value_of(const float *key, enum form form, const struct contents *ids)
{
    struct contents value = {0};
    for (int64_t i = 0; form == LOOK_UP && i < BATCH; i++)
        copy_row(value.numbers, i, key, ids->ids[i]);
    for (int64_t row = 0; form != LOOK_UP && row < ROWS; row++) {
        if (form == DENSE) {
            copy_row(value.numbers, row, key, row);
        } else if (ids->ids[0] == row || ids->ids[1] == row || ids->ids[2] == row) {
            copy_row(value.numbers, value.id_count, key, row);
            value.ids[value.id_count++] = row;
        }
    }
    return value;
}

static void pull_before(struct simulation *simulation, int rank, int node)
{
    const struct random_graph *graph = simulation->graph;
    struct simulated_rank *own = &simulation->ranks[rank];
    for (int i = 0; i < graph->parameter_count; i++) {
        const struct parameter *parameter = &graph->parameters[i];
        if (parameter->before_node != node)
            continue;
        struct contents ids = parameter->ids == NONE
                                  ? made_up(ID_LIST, graph->seed, parameter->value, rank, own->step)
                                  : own->variables[parameter->ids];
        own->variables[parameter->value] =
            value_of(simulation->keys[i], graph->variables[parameter->value].form, &ids);
    }
}

static void add_to_sum(float *sum, enum form form, const struct contents *gradient)
{
    for (int64_t i = 0; i < (form == DENSE ? ROWS : gradient->id_count); i++)
        for (int j = 0; j < WIDTH; j++)
            sum[(form == DENSE ? i : gradient->ids[i]) * WIDTH + j] +=
                gradient->numbers[i * WIDTH + j];
}

static void run_step(struct simulation *simulation, int rank)
{
    const struct random_graph *graph = simulation->graph;
    struct simulated_rank *own = &simulation->ranks[rank];
    for (int i = 0; i < graph->variable_count; i++) {
        const struct variable *variable = &graph->variables[i];
        if (variable->is_input && (variable->is_refilled || own->step == 0))
            own->variables[i] = made_up(variable->form, graph->seed, i, rank, own->step);
    }
    for (int i = 0; i < graph->node_count; i++) {
        pull_before(simulation, rank, i);
        struct contents *uses[MOST_USES];
        for (int j = 0; j < graph->nodes[i].use_count; j++)
            uses[j] = &own->variables[graph->nodes[i].variables[j]];
        own->outcome.digests[own->step][i] = compute_node(graph, i, rank, own->step, uses);
    }
    for (int i = 0; i < graph->parameter_count; i++) {
        for (int j = 0; j < graph->parameters[i].gradient_count; j++) {
            int gradient = graph->parameters[i].gradients[j];
            add_to_sum(simulation->sums[i], graph->variables[gradient].form,
                       &own->variables[gradient]);
        }
    }
    own->step++;
}

/* SGD with a learning rate of 1. */
static void update(struct simulation *simulation)
{
    for (int i = 0; i < MOST_PARAMETERS; i++)
        for (int j = 0; j < ROWS * WIDTH; j++)
            simulation->keys[i][j] -= simulation->sums[i][j];
    memset(simulation->sums, 0, sizeof simulation->sums);
}

/* To what rank 0 has made up. */
static void set_key(struct simulation *simulation, int parameter, enum form form, int occasion)
{
    struct contents value = made_up(form, simulation->graph->seed, -parameter - 1, 0, occasion);
    memset(simulation->keys[parameter], 0, sizeof simulation->keys[parameter]);
    add_to_sum(simulation->keys[parameter], form, &value);
}

void run_reference(const struct random_graph *graph, int ranks, int rank, struct outcome *outcome)
{
    struct simulation simulation = {.graph = graph};
    for (int i = 0; i < graph->parameter_count; i++)
        set_key(&simulation, i, graph->parameters[i].has_sparse_key ? SPARSE : DENSE, 0);
    for (int i = 0; i < EPOCHS; i++) {
        const struct epoch *epoch = &graph->epochs[i];
        for (int step = 0; step < MOST_STEPS; step++) {
            for (int other = 0; other < ranks; other++)
                if (step < epoch->steps[other])
                    run_step(&simulation, other);
            if (step == 0 || step == MOST_STEPS - 1 || !epoch->accumulates)
                update(&simulation);
            if (step == 0 && epoch->overwritten != NONE)
                set_key(&simulation, epoch->overwritten, DENSE, i + 1);
        }
    }
    *outcome = simulation.ranks[rank].outcome;
    memcpy(outcome->keys, simulation.keys, sizeof outcome->keys);
}
