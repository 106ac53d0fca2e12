/* A step as a graph. StarKV creates the keys, pulls each batch's rows after the update of the step
 * before, pushes the gradients and picks the priorities. */
#include "examples/common/node.h"
#include "examples/common/try.h"
#include "examples/sparse/step.h"

/* ---- The nodes. They reach their tensors through the state, which is their argument. ---- */

static skv_status forward(void *const *data, void *state)
{
    (void)data;
    return step_forward(state, batch_of_step(state, skv_graph_step()));
}

static skv_status loss(void *const *data, void *state)
{
    (void)data;
    step_loss(state, batch_of_step(state, skv_graph_step()));
    return SKV_OK;
}

static skv_status backward(void *const *data, void *state)
{
    (void)data;
    return step_backward(state, batch_of_step(state, skv_graph_step()));
}

static skv_status keep_scores(void *const *data, void *state)
{
    (void)data;
    step_keep_test_scores(state, batch_of_step(state, skv_graph_step()));
    return SKV_OK;
}

static skv_status batch_ids(int64_t step, void *state, const int64_t **ids, int64_t *count)
{
    const struct batch *batch = batch_of_step(state, step);
    *ids = batch->ids;
    *count = (int64_t)batch->rows;
    return SKV_OK;
}

/* ---- The graphs ---- */

static skv_status add_tables(skv_graph *graph, struct step_state *state, enum purpose purpose)
{
    for (int t = 0; t < MAX_TABLES; t++) {
        const struct table *table = &state->tables.at[t];
        const skv_parameter parameter = {.size = sizeof parameter,
                                         .key = table->key,
                                         .value = table->value,
                                         .gradients = &table->gradient,
                                         .gradient_count = purpose == TRAINING ? 1 : 0,
                                         .ids_function = t == TABLE_BIAS ? NULL : batch_ids,
                                         .ids_argument = state,
                                         .key_options = &table->key_options,
                                         .optimizer = &table->optimizer};
        TRY(skv_graph_add_parameter(graph, &parameter));
    }
    return SKV_OK;
}

static skv_status add_nodes(skv_graph *graph, struct step_state *state, enum purpose purpose)
{
    const struct table *bias = &state->tables.at[TABLE_BIAS];
    const struct table *weights = &state->tables.at[TABLE_WEIGHTS];
    const struct table *factors = &state->tables.at[TABLE_FACTORS];
    TRY(ADD_NODE(graph, "forward", forward, state, {bias->value, SKV_READ},
                 {weights->value, SKV_READ}, {factors->value, SKV_READ}, {state->scores, SKV_WRITE},
                 {state->factor_sums, SKV_WRITE}));
    if (purpose == TESTING)
        return ADD_NODE(graph, "keep scores", keep_scores, state, {state->scores, SKV_READ});
    TRY(ADD_NODE(graph, "loss", loss, state, {state->scores, SKV_READ},
                 {state->deltas, SKV_WRITE}));
    return ADD_NODE(graph, "backward", backward, state, {state->deltas, SKV_READ},
                    {state->factor_sums, SKV_READ}, {bias->value, SKV_READ},
                    {weights->value, SKV_READ}, {factors->value, SKV_READ},
                    {bias->gradient, SKV_WRITE}, {weights->gradient, SKV_WRITE},
                    {factors->gradient, SKV_WRITE});
}

static skv_status compile_graphs(struct step_state *state)
{
    for (enum purpose purpose = TRAINING; purpose < PURPOSES; purpose++) {
        const skv_graph_options options = {.size = sizeof options,
                                           .name = purpose_name(purpose),
                                           .steps_in_flight = STEPS_IN_FLIGHT};
        TRY(skv_graph_create(state->tables.store, &options, &state->graphs[purpose]));
        TRY(add_tables(state->graphs[purpose], state, purpose));
        TRY(add_nodes(state->graphs[purpose], state, purpose));
        TRY(skv_graph_compile(state->graphs[purpose]));
    }
    return SKV_OK;
}

static skv_status run_step(struct step_state *state, enum purpose purpose, int64_t step)
{
    (void)step;
    return skv_graph_run(state->graphs[purpose]);
}

static skv_status wait_for_steps(struct step_state *state, enum purpose purpose)
{
    return skv_graph_wait(state->graphs[purpose]);
}

const struct scheduler by_graph = {compile_graphs, run_step, wait_for_steps};
