#include "examples/sparse/step.h"

#include "examples/common/try.h"
#include "examples/sparse/metrics.h"

#include <math.h>
#include <stdlib.h>

skv_status step_state_create(struct step_state *state, const struct job *job,
                             const struct settings *settings, const struct data *data,
                             size_t examples)
{
    state->job = job;
    state->settings = settings;
    TRY(tables_create(&state->tables, job, settings, data));
    const int64_t shape[] = {(int64_t)examples, settings->factor_count};
    TRY(skv_tensor_create(job->runtime, SKV_FLOAT32, 1, shape, &state->scores));
    TRY(skv_tensor_create(job->runtime, SKV_FLOAT32, 1, shape, &state->deltas));
    TRY(skv_tensor_create(job->runtime, SKV_FLOAT32, 2, shape, &state->factor_sums));
    for (int positive = 0; positive < 2; positive++) {
        /* One more, since calloc() may answer a request for nothing with null. */
        state->test_scores[positive] = calloc(data->test.count + 1, sizeof(double));
        if (!state->test_scores[positive])
            return skv_fail(SKV_ERR_NO_MEMORY, "no memory for the examples' scores");
    }
    return SKV_OK;
}

void step_state_free(struct step_state *state)
{
    for (int64_t step = 0; step <= STEPS_IN_FLIGHT; step++)
        batch_free(batch_of_step(state, step));
    free(state->test_scores[false]);
    free(state->test_scores[true]);
}

struct batch *batch_of_step(struct step_state *state, int64_t step)
{
    return &state->batches[step % (STEPS_IN_FLIGHT + 1)];
}

static struct activations activations_of(const struct step_state *state)
{
    return (struct activations){.scores = skv_tensor_data(state->scores),
                                .factor_sums = skv_tensor_data(state->factor_sums),
                                .deltas = skv_tensor_data(state->deltas)};
}

skv_status step_forward(struct step_state *state, const struct batch *batch)
{
    const struct parameters values = tables_values(&state->tables);
    const struct activations activations = activations_of(state);
    state->settings->forward(batch, &values, &activations);
    for (size_t e = 0; e < batch->examples; e++)
        if (!isfinite(activations.scores[e]))
            return skv_fail(SKV_ERR_INVALID, "a score has overflowed; scale the features' values "
                                             "down, or lower the learning rate");
    return SKV_OK;
}

void step_loss(struct step_state *state, const struct batch *batch)
{
    state->loss += log_loss_backward(skv_tensor_data(state->scores), batch->positive,
                                     batch->examples, skv_tensor_data(state->deltas));
}

skv_status step_backward(struct step_state *state, const struct batch *batch)
{
    const struct tables *tables = &state->tables;
    for (int t = TABLE_WEIGHTS; t < tables->count; t++)
        TRY(list_batch_rows(tables->at[t].gradient, batch));
    const struct parameters values = tables_values(tables);
    const struct parameters gradients = tables_gradients(tables);
    const struct activations activations = activations_of(state);
    state->settings->backward(batch, &values, &activations, &gradients);
    return SKV_OK;
}

void step_keep_test_scores(struct step_state *state, const struct batch *batch)
{
    const float *scores = skv_tensor_data(state->scores);
    for (size_t e = 0; e < batch->examples; e++) {
        const bool positive = batch->positive[e];
        state->test_scores[positive][state->test_counts[positive]++] = scores[e];
    }
}
