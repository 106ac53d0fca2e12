/* What a step computes, and two ways to schedule it that give the same bits. */
#ifndef EXAMPLES_SPARSE_STEP_H
#define EXAMPLES_SPARSE_STEP_H

#include "examples/sparse/tables.h"

enum purpose {
    TRAINING,
    TESTING,
    PURPOSES
};

static inline const char *purpose_name(enum purpose purpose)
{
    return purpose == TRAINING ? "training" : "testing";
}

enum {
    STEPS_IN_FLIGHT = 2
};

/* Starts as zeros. The runtime owns the tensors and the graphs. */
struct step_state {
    const struct job *job;
    const struct settings *settings;
    struct tables tables;
    struct batch batches[STEPS_IN_FLIGHT + 1]; /* the trainer fills one while the others are used */
    skv_tensor *scores, *factor_sums, *deltas; /* the activations */
    skv_graph *graphs[PURPOSES];

    /* What the steps add up. Wait for them before using it. */
    double loss;
    double *test_scores[2]; /* of this rank's negative and positive examples */
    size_t test_counts[2];
};

/* A batch will have at most `examples`. Call step_state_free() whatever the result, and after the
 * runtime has gone. */
skv_status step_state_create(struct step_state *state, const struct job *job,
                             const struct settings *settings, const struct data *data,
                             size_t examples);
void step_state_free(struct step_state *state);

/* Steps are numbered from 0 for each purpose. */
struct batch *batch_of_step(struct step_state *state, int64_t step);

/* ---- The parts of a step. None waits, and none uses the store. ---- */

skv_status step_forward(struct step_state *state, const struct batch *batch);
void step_loss(struct step_state *state, const struct batch *batch);
skv_status step_backward(struct step_state *state, const struct batch *batch);
void step_keep_test_scores(struct step_state *state, const struct batch *batch);

/* ---- Scheduling ---- */

struct scheduler {
    /* Creates the keys. All ranks call it. */
    skv_status (*start)(struct step_state *state);
    /* Begins a step whose batch is filled. Wait before changing to the other purpose. */
    skv_status (*run)(struct step_state *state, enum purpose purpose, int64_t step);
    skv_status (*wait)(struct step_state *state, enum purpose purpose);
};

extern const struct scheduler by_hand;
extern const struct scheduler by_graph; /* for a model with factors */

#endif
