/* A step in the caller's own thread, with every pull, push, wait and priority written out. */
#include "examples/common/try.h"
#include "examples/sparse/step.h"

/* The linear part is the smaller, and is needed first. */
static int priority_of(int table)
{
    return -table;
}

static skv_status create_keys(struct step_state *state)
{
    const struct tables *tables = &state->tables;
    for (int t = 0; t < tables->count; t++) {
        const struct table *table = &tables->at[t];
        TRY(skv_init(tables->store, table->key, table->value, &table->key_options));
        TRY(skv_key_set_optimizer(tables->store, table->key, &table->optimizer));
    }
    return SKV_OK;
}

static skv_status pull_and_wait(const struct tables *tables, const struct batch *batch)
{
    const struct table *bias = &tables->at[TABLE_BIAS];
    TRY(skv_pull(tables->store, bias->key, bias->value, priority_of(TABLE_BIAS)));
    for (int t = TABLE_WEIGHTS; t < tables->count; t++) {
        /* One tensor names the rows and receives them. */
        skv_tensor *rows = tables->at[t].value;
        TRY(skv_wait_write(rows));
        TRY(list_batch_rows(rows, batch));
        TRY(skv_row_sparse_pull(tables->store, tables->at[t].key, rows, rows, priority_of(t)));
    }
    for (int t = 0; t < tables->count; t++)
        TRY(skv_wait_read(tables->at[t].value));
    return SKV_OK;
}

/* The gradients travel while the trainer fills the next batch. */
static skv_status backward_and_push(struct step_state *state, const struct batch *batch)
{
    const struct tables *tables = &state->tables;
    for (int t = 0; t < tables->count; t++)
        TRY(skv_wait_write(tables->at[t].gradient));
    TRY(step_backward(state, batch));
    for (int t = 0; t < tables->count; t++)
        TRY(skv_push(tables->store, tables->at[t].key, tables->at[t].gradient, priority_of(t)));
    return SKV_OK;
}

static skv_status run_step(struct step_state *state, enum purpose purpose, int64_t step)
{
    const struct batch *batch = batch_of_step(state, step);
    skv_trace_step(state->job->runtime, purpose_name(purpose));
    TRY(pull_and_wait(&state->tables, batch));
    TRY(step_forward(state, batch));
    if (purpose == TESTING) {
        step_keep_test_scores(state, batch);
        return SKV_OK;
    }
    step_loss(state, batch);
    return backward_and_push(state, batch);
}

static skv_status wait_for_steps(struct step_state *state, enum purpose purpose)
{
    (void)purpose;
    return skv_store_wait(state->tables.store);
}

const struct scheduler by_hand = {create_keys, run_step, wait_for_steps};
