/* Trains a 784-512-512-512-10 network on Fashion-MNIST, on any number of ranks:
 *
 *     mpirun -n 2 mlp
 *
 * Each rank takes its share of every batch. A layer's gradient leaves as soon as the backward pass
 * is done with the layer; the store sums the ranks' gradients, runs SGD and writes the new
 * parameters back, while the rank goes on computing. Earlier layers have the higher priority,
 * because the next forward pass needs them first.
 *
 * A plug-in store may only be able to sum. Each rank then passes the sums on to a "local" store of
 * its own, which runs the optimizer.
 *
 * With STARKV_TRACE=FILE, the trace shows the steps and the spans that are marked here. */
#include "examples/common/checksum.h"
#include "examples/common/try.h"
#include "examples/dense/course.h"

#include <starkv.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    LAYERS = 4
};

static const int widths[LAYERS + 1] = {IMAGE_PIXELS, 512, 512, 512, CLASSES};

/* ---- The model ---- */

/* A layer is one key, with its weights and its biases. */
struct layer {
    struct linear linear;
    char name[16];
    char forward_name[32];
    char backward_name[32];
    float *parameters;
    float *gradients;
    skv_tensor *parameter_tensor; /* these two wrap the arrays above */
    skv_tensor *gradient_tensor;
};

struct model {
    const struct job *job;
    skv_store *store; /* that runs the optimizer: the job's, or a local one behind it */
    struct layer layers[LAYERS];
    /* Both (rows, widths[i]). Layer i reads activations[i] and writes activations[i + 1];
     * deltas[i] is the loss's gradient with respect to activations[i], before the ReLU. */
    float *activations[LAYERS + 1];
    float *deltas[LAYERS + 1];
    int32_t *labels; /* (rows) */
};

static skv_status model_allocate(struct model *model, size_t rows)
{
    model->labels = calloc(rows, sizeof *model->labels);
    bool complete = model->labels != NULL;
    for (int i = 0; i <= LAYERS; i++) {
        model->activations[i] = calloc(rows * (size_t)widths[i], sizeof(float));
        model->deltas[i] = calloc(rows * (size_t)widths[i], sizeof(float));
        complete = complete && model->activations[i] && model->deltas[i];
    }
    for (int depth = 0; depth < LAYERS; depth++) {
        struct layer *layer = &model->layers[depth];
        layer->linear = (struct linear){.inputs = widths[depth], .outputs = widths[depth + 1]};
        snprintf(layer->name, sizeof layer->name, "fc%d", depth + 1);
        snprintf(layer->forward_name, sizeof layer->forward_name, "forward fc%d", depth + 1);
        snprintf(layer->backward_name, sizeof layer->backward_name, "backward fc%d", depth + 1);
        layer->parameters = calloc(linear_parameter_count(layer->linear), sizeof(float));
        layer->gradients = calloc(linear_parameter_count(layer->linear), sizeof(float));
        complete = complete && layer->parameters && layer->gradients;
    }
    return complete ? SKV_OK : skv_fail(SKV_ERR_NO_MEMORY, "no memory for the model");
}

static void model_free(struct model *model)
{
    free(model->labels);
    for (int i = 0; i <= LAYERS; i++) {
        free(model->activations[i]);
        free(model->deltas[i]);
    }
    for (int depth = 0; depth < LAYERS; depth++) {
        free(model->layers[depth].parameters);
        free(model->layers[depth].gradients);
    }
}

/* Draws the first weights, and gives every rank those of rank 0. */
static skv_status model_initialise(struct model *model, struct random *random)
{
    const struct job *job = model->job;
    bool can_optimize = false;
    TRY(skv_store_is_capable(job->store, "optimizer", &can_optimize));
    model->store = job->store;
    if (!can_optimize)
        TRY(skv_store_create(job->runtime, "local", NULL, &model->store));
    for (int depth = 0; depth < LAYERS; depth++) {
        struct layer *layer = &model->layers[depth];
        linear_initialise(layer->linear, random, layer->parameters);
        const int64_t shape[] = {(int64_t)linear_parameter_count(layer->linear)};
        TRY(skv_tensor_wrap(job->runtime, layer->parameters, SKV_FLOAT32, 1, shape,
                            &layer->parameter_tensor));
        TRY(skv_tensor_wrap(job->runtime, layer->gradients, SKV_FLOAT32, 1, shape,
                            &layer->gradient_tensor));
        TRY(skv_broadcast(job->store, skv_key_str(layer->name), layer->parameter_tensor, NULL, 0,
                          -depth));
        if (model->store != job->store)
            TRY(skv_init(model->store, skv_key_str(layer->name), layer->parameter_tensor, NULL));
    }
    return skv_store_wait(job->store);
}

/* Fetches the weights, which a checkpoint may have replaced. */
static skv_status model_pull(const struct model *model)
{
    for (int depth = 0; depth < LAYERS; depth++) {
        const struct layer *layer = &model->layers[depth];
        TRY(skv_pull(model->store, skv_key_str(layer->name), layer->parameter_tensor, -depth));
    }
    return skv_store_wait(model->store);
}

static uint32_t model_checksum(const struct model *model)
{
    uint32_t checksum = 0;
    for (int depth = 0; depth < LAYERS; depth++) {
        const struct layer *layer = &model->layers[depth];
        checksum = checksum_add(checksum, layer->parameters,
                                linear_parameter_count(layer->linear) * sizeof(float));
    }
    return checksum;
}

/* ---- The two passes, and all the communication of a step ---- */

static skv_status forward(struct model *model, size_t rows)
{
    for (int depth = 0; depth < LAYERS; depth++) {
        const struct layer *layer = &model->layers[depth];
        float *out = model->activations[depth + 1];
        /* Wait for this layer alone; the later ones may still be on their way. */
        TRY(skv_wait_read(layer->parameter_tensor));
        const skv_span span = skv_span_begin(model->job->runtime, layer->forward_name);
        linear_output(layer->linear, rows, model->activations[depth], layer->parameters, out);
        if (depth + 1 < LAYERS)
            relu(rows * (size_t)layer->linear.outputs, out);
        skv_span_end(span);
    }
    return SKV_OK;
}

static skv_status backward(struct model *model, size_t rows)
{
    for (int depth = LAYERS - 1; depth >= 0; depth--) {
        const struct layer *layer = &model->layers[depth];
        const float *in = model->activations[depth];
        const float *out_delta = model->deltas[depth + 1];
        float *in_delta = model->deltas[depth];
        TRY(skv_wait_write(layer->gradient_tensor));
        const skv_span span = skv_span_begin(model->job->runtime, layer->backward_name);
        /* This reads the weights, so it comes before the pushpull that will overwrite them. */
        if (depth > 0) {
            linear_input_delta(layer->linear, rows, out_delta, layer->parameters, in_delta);
            relu_input_delta(rows * (size_t)layer->linear.inputs, in_delta, in, in_delta);
        }
        linear_gradient(layer->linear, rows, out_delta, in, layer->gradients);
        skv_span_end(span);
        const skv_key key = skv_key_str(layer->name);
        if (model->store != model->job->store)
            TRY(skv_pushpull(model->job->store, key, layer->gradient_tensor, NULL, -depth));
        TRY(skv_pushpull(model->store, key, layer->gradient_tensor, layer->parameter_tensor,
                         -depth));
    }
    return SKV_OK;
}

/* Gradients travel as before, but the updates wait for the commit, which knows their norm. */
static skv_status backward_and_clip(struct model *model, size_t rows, double max_norm)
{
    const skv_commit_options options = {sizeof options, .max_norm = max_norm};
    TRY(skv_step_begin(model->store));
    TRY(backward(model, rows));
    return skv_step_commit(model->store, &options);
}

/* ---- The program ---- */

static skv_status train(struct model *model, struct course *course)
{
    skv_runtime *runtime = course->job.runtime;
    const double max_norm = course->settings.max_norm;
    struct score score = {0};
    for (int64_t step = course->first_step; step < course->end_step; step++) {
        skv_trace_step(runtime, NULL);
        const skv_span loading = skv_span_begin(runtime, "load batch");
        TRY(course_begin_step(course, step, model->activations[0], model->labels));
        skv_span_end(loading);
        TRY(forward(model, course->rows));
        softmax_loss(course->rows, model->activations[LAYERS], model->labels, course->loss_scale,
                     model->deltas[LAYERS], &score);
        TRY(max_norm > 0 ? backward_and_clip(model, course->rows, max_norm)
                         : backward(model, course->rows));
        if (course_progress_is_due(course, step))
            TRY(course_print_progress(course, step, &score));
        TRY(course_end_step(course, step));
    }
    return course_end_training(course);
}

static skv_status evaluate(struct model *model, const struct course *course, struct score *score)
{
    const skv_span span = skv_span_begin(course->job.runtime, "evaluate");
    for (size_t done = 0, rows;
         (rows = course_test_images(course, done, model->activations[0], model->labels)) > 0;
         done += rows) {
        TRY(forward(model, rows));
        softmax_loss(rows, model->activations[LAYERS], model->labels, 0, NULL, score);
    }
    skv_span_end(span);
    return SKV_OK;
}

static skv_status run(struct model *model, struct course *course)
{
    struct score score = {0};
    TRY(job_agree(&course->job, model_allocate(model, course->rows)));
    TRY(model_initialise(model, &course->random));
    TRY(course_set_optimizer(course, model->store));
    TRY(course_resume(course));
    TRY(model_pull(model));
    TRY(train(model, course));
    TRY(evaluate(model, course, &score));
    return course_print_result(course, score, model_checksum(model));
}

int main(int argc, char **argv)
{
    const struct settings settings =
        course_parse("mlp", "Trains a deep network on Fashion-MNIST. Use mpirun for several ranks.",
                     NULL, argc, argv);
    struct course course;
    struct model model = {.job = &course.job};
    skv_status status = course_start(&course, settings);
    if (status == SKV_OK)
        status = run(&model, &course);
    const int exit_status = course_finish(&course, status);
    model_free(&model);
    return exit_status;
}
