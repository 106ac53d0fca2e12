/* Trains a 784-512-512-512-10 network on Fashion-MNIST, on any number of ranks:
 *
 *     mpirun -n 2 mlp
 *
 * Each rank takes its share of every batch. A layer's gradient leaves as soon as the backward pass
 * is done with the layer; the store sums the ranks' gradients, runs SGD and writes the new
 * parameters back, while the rank goes on computing. Earlier layers have the higher priority,
 * because the next forward pass needs them first. */
#include "config.h"

#include "examples/common/checksum.h"
#include "examples/common/job.h"
#include "examples/common/options.h"
#include "examples/common/random.h"
#include "examples/common/timing.h"
#include "examples/common/try.h"
#include "examples/fashion_mnist.h"

#include <starkv.h>

#include <cblas.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LAYERS = 4,
    STEPS_PER_PROGRESS_LINE = 50
};

static const int widths[LAYERS + 1] = {IMAGE_PIXELS, 512, 512, 512, CLASSES};

struct settings {
    const char *store;
    const char *data;
    int64_t epochs;
    int64_t steps; /* 0: as many as the epochs have */
    int64_t batch; /* over all ranks */
    int64_t seed;
    double learning_rate;
};

/* ---- The model ---- */

/* A layer is one key: its weights (outputs, inputs), followed by its biases (outputs). */
struct layer {
    int inputs;
    int outputs;
    float *parameters;
    float *gradients;
    skv_tensor *parameter_tensor; /* these two wrap the arrays above */
    skv_tensor *gradient_tensor;
};

struct model {
    struct layer layers[LAYERS];
    size_t max_rows;
    /* Both (max_rows, widths[i]). Layer i reads activations[i] and writes activations[i + 1];
     * deltas[i] is the loss's gradient with respect to activations[i], before the ReLU. */
    float *activations[LAYERS + 1];
    float *deltas[LAYERS + 1];
    uint8_t *labels; /* (max_rows) */
};

static size_t weight_count(const struct layer *layer)
{
    return (size_t)layer->outputs * (size_t)layer->inputs;
}

static size_t parameter_count(const struct layer *layer)
{
    return weight_count(layer) + (size_t)layer->outputs;
}

static skv_status model_allocate(struct model *model, size_t max_rows)
{
    model->max_rows = max_rows;
    model->labels = malloc(max_rows);
    bool complete = model->labels != NULL;
    for (int i = 0; i <= LAYERS; i++) {
        model->activations[i] = calloc(max_rows * (size_t)widths[i], sizeof(float));
        model->deltas[i] = calloc(max_rows * (size_t)widths[i], sizeof(float));
        complete = complete && model->activations[i] && model->deltas[i];
    }
    for (int depth = 0; depth < LAYERS; depth++) {
        struct layer *layer = &model->layers[depth];
        *layer = (struct layer){.inputs = widths[depth], .outputs = widths[depth + 1]};
        layer->parameters = calloc(parameter_count(layer), sizeof(float));
        layer->gradients = calloc(parameter_count(layer), sizeof(float));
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

/* Draws the first weights (He's uniform initialisation), and gives every rank those of rank 0. */
static skv_status model_initialise(struct model *model, const struct job *job,
                                   struct random *random)
{
    for (int depth = 0; depth < LAYERS; depth++) {
        struct layer *layer = &model->layers[depth];
        random_fill(random, layer->parameters, weight_count(layer),
                    sqrtf(6 / (float)layer->inputs));
        const int64_t shape[] = {(int64_t)parameter_count(layer)};
        TRY(skv_tensor_wrap(job->runtime, layer->parameters, SKV_FLOAT32, 1, shape,
                            &layer->parameter_tensor));
        TRY(skv_tensor_wrap(job->runtime, layer->gradients, SKV_FLOAT32, 1, shape,
                            &layer->gradient_tensor));
        TRY(skv_broadcast(job->store, skv_key_int(depth), layer->parameter_tensor, NULL, 0,
                          -depth));
    }
    return skv_store_wait(job->store);
}

/* Makes an image one row of the input, scaled to about zero mean and unit variance. */
static void model_set_row(struct model *model, size_t row, const struct images *images,
                          size_t index)
{
    const float mean = 73;
    const float deviation = 90;
    const uint8_t *pixels = images->pixels + index * IMAGE_PIXELS;
    float *input = model->activations[0] + row * IMAGE_PIXELS;
    for (size_t i = 0; i < IMAGE_PIXELS; i++)
        input[i] = ((float)pixels[i] - mean) / deviation;
    model->labels[row] = images->labels[index];
}

/* ---- The arithmetic ---- */

/* out (rows, outputs) = in (rows, inputs) * weights^T + biases */
static void linear_forward(const struct layer *layer, const float *in, float *out, size_t rows)
{
    const size_t outputs = (size_t)layer->outputs;
    for (size_t row = 0; row < rows; row++)
        memcpy(out + row * outputs, layer->parameters + weight_count(layer),
               outputs * sizeof(float));
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)rows, layer->outputs, layer->inputs,
                1, in, layer->inputs, layer->parameters, layer->inputs, 1, out, layer->outputs);
}

/* in_delta (rows, inputs) = out_delta (rows, outputs) * weights */
static void linear_backward_input(const struct layer *layer, const float *out_delta,
                                  float *in_delta, size_t rows)
{
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)rows, layer->inputs, layer->outputs,
                1, out_delta, layer->outputs, layer->parameters, layer->inputs, 0, in_delta,
                layer->inputs);
}

/* The weights' gradient is out_delta^T * in; the biases' is the sum of out_delta's rows. */
static void linear_backward_parameters(const struct layer *layer, const float *in,
                                       const float *out_delta, size_t rows)
{
    cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, layer->outputs, layer->inputs, (int)rows,
                1, out_delta, layer->outputs, in, layer->inputs, 0, layer->gradients,
                layer->inputs);
    const size_t outputs = (size_t)layer->outputs;
    float *bias_gradients = layer->gradients + weight_count(layer);
    memset(bias_gradients, 0, outputs * sizeof(float));
    for (size_t row = 0; row < rows; row++)
        cblas_saxpy(layer->outputs, 1, out_delta + row * outputs, 1, bias_gradients, 1);
}

/* Indexed by "is positive": a branch on the sign would be mispredicted half the time. */
static const float relu_slope[] = {0, 1};

static void relu_forward(float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] *= relu_slope[values[i] > 0];
}

static void relu_backward(const float *values, float *deltas, size_t count)
{
    for (size_t i = 0; i < count; i++)
        deltas[i] *= relu_slope[values[i] > 0];
}

/* Sums over examples. */
struct score {
    double examples;
    double loss;
    double correct;
};

/* Softmax and cross-entropy: adds the rows to `score`, and sets the last deltas to the gradient of
 * `scale` times their summed loss. */
static void softmax_loss(struct model *model, size_t rows, float scale, struct score *score)
{
    for (size_t row = 0; row < rows; row++) {
        const float *logits = model->activations[LAYERS] + row * CLASSES;
        float *delta = model->deltas[LAYERS] + row * CLASSES;
        const int label = model->labels[row];
        int best = 0;
        for (int c = 1; c < CLASSES; c++)
            if (logits[c] > logits[best])
                best = c;
        float total = 0;
        for (int c = 0; c < CLASSES; c++) {
            delta[c] = expf(logits[c] - logits[best]);
            total += delta[c];
        }
        for (int c = 0; c < CLASSES; c++)
            delta[c] = scale * (delta[c] / total - (float)(c == label));
        score->examples += 1;
        score->loss += logf(total) + logits[best] - logits[label];
        score->correct += best == label;
    }
}

/* ---- The two passes, and all the communication of a step ---- */

static skv_status forward(struct model *model, size_t rows)
{
    for (int depth = 0; depth < LAYERS; depth++) {
        const struct layer *layer = &model->layers[depth];
        /* Wait for this layer alone; the later ones may still be on their way. */
        TRY(skv_wait_read(layer->parameter_tensor));
        linear_forward(layer, model->activations[depth], model->activations[depth + 1], rows);
        if (depth + 1 < LAYERS)
            relu_forward(model->activations[depth + 1], rows * (size_t)layer->outputs);
    }
    return SKV_OK;
}

static skv_status backward(struct model *model, size_t rows, skv_store *store)
{
    for (int depth = LAYERS - 1; depth >= 0; depth--) {
        const struct layer *layer = &model->layers[depth];
        const float *in = model->activations[depth];
        const float *out_delta = model->deltas[depth + 1];
        /* This reads the weights, so it comes before the pushpull that will overwrite them. */
        if (depth > 0) {
            linear_backward_input(layer, out_delta, model->deltas[depth], rows);
            relu_backward(in, model->deltas[depth], rows * (size_t)layer->inputs);
        }
        TRY(skv_wait_write(layer->gradient_tensor));
        linear_backward_parameters(layer, in, out_delta, rows);
        TRY(skv_pushpull(store, skv_key_int(depth), layer->gradient_tensor, layer->parameter_tensor,
                         -depth));
    }
    return SKV_OK;
}

/* ---- Training ---- */

struct trainer {
    struct settings settings;
    struct job job;
    struct images train;
    struct images test;
    size_t *order; /* (train.count): this epoch's order of images, the same on all ranks */
    struct model model;
    struct random random;
};

struct range {
    size_t first;
    size_t count;
};

static struct range share_of_rank(const struct job *job, size_t total)
{
    const size_t first = total * (size_t)job->rank / (size_t)job->ranks;
    const size_t end = total * (size_t)(job->rank + 1) / (size_t)job->ranks;
    return (struct range){first, end - first};
}

static skv_status sum_over_ranks(const struct job *job, struct score *score)
{
    double sums[] = {score->examples, score->loss, score->correct};
    TRY(job_sum(job, sums, 3));
    *score = (struct score){sums[0], sums[1], sums[2]};
    if (!isfinite(score->loss))
        return skv_fail(SKV_ERR_INVALID, "training has diverged; lower --learning-rate");
    return SKV_OK;
}

/* `batch` holds the image numbers of the whole batch. */
static skv_status train_step(struct trainer *trainer, const size_t *batch, struct score *score)
{
    struct model *model = &trainer->model;
    const struct range share = share_of_rank(&trainer->job, (size_t)trainer->settings.batch);
    for (size_t row = 0; row < share.count; row++)
        model_set_row(model, row, &trainer->train, batch[share.first + row]);
    TRY(forward(model, share.count));
    /* Divide by the whole batch, so that the store's sum over the ranks is the mean. */
    softmax_loss(model, share.count, 1 / (float)trainer->settings.batch, score);
    return backward(model, share.count, trainer->job.store);
}

/* The share of the peak learning rate: up over the first tenth of the steps, then down to zero. */
static double learning_rate_factor(int64_t step, int64_t steps)
{
    const double progress = ((double)step + 0.5) / (double)steps;
    return fmin(progress / 0.1, (1 - progress) / 0.9);
}

/* Prints the score since the last such line, and starts it afresh. */
static skv_status print_progress(const struct job *job, int64_t epoch, int64_t step, int64_t steps,
                                 struct score *score)
{
    TRY(sum_over_ranks(job, score));
    if (job->rank == 0) {
        printf("epoch %" PRId64 "  step %4" PRId64 "/%" PRId64 "  loss %.4f  accuracy %.1f%%\n",
               epoch, step, steps, score->loss / score->examples,
               100 * score->correct / score->examples);
        fflush(stdout);
    }
    *score = (struct score){0};
    return SKV_OK;
}

static skv_status train(struct trainer *trainer, double *step_ms)
{
    const struct settings *settings = &trainer->settings;
    const struct job *job = &trainer->job;
    const int64_t steps_per_epoch = (int64_t)trainer->train.count / settings->batch;
    const int64_t steps = settings->steps ? settings->steps : settings->epochs * steps_per_epoch;

    skv_optimizer sgd = skv_sgd(settings->learning_rate);
    sgd.momentum = 0.9;
    sgd.weight_decay = 1e-4;
    TRY(skv_store_set_optimizer(job->store, &sgd));

    struct score score = {0};
    const double start = wall_ms();
    for (int64_t step = 0; step < steps; step++) {
        const int64_t step_in_epoch = step % steps_per_epoch;
        if (step_in_epoch == 0)
            random_permutation(&trainer->random, trainer->order, trainer->train.count);
        TRY(skv_store_set_learning_rate(job->store, settings->learning_rate *
                                                        learning_rate_factor(step, steps)));
        TRY(train_step(trainer, trainer->order + step_in_epoch * settings->batch, &score));
        if ((step + 1) % STEPS_PER_PROGRESS_LINE == 0 || step + 1 == steps)
            TRY(print_progress(job, step / steps_per_epoch + 1, step + 1, steps, &score));
    }
    TRY(skv_store_wait(job->store));
    *step_ms = (wall_ms() - start) / (double)steps;
    return job_max(job, step_ms, 1);
}

static skv_status evaluate(struct trainer *trainer, struct score *score)
{
    struct model *model = &trainer->model;
    const struct range share = share_of_rank(&trainer->job, trainer->test.count);
    for (size_t done = 0; done < share.count;) {
        size_t rows = 0;
        for (; rows < model->max_rows && done < share.count; rows++, done++)
            model_set_row(model, rows, &trainer->test, share.first + done);
        TRY(forward(model, rows));
        softmax_loss(model, rows, 0, score);
    }
    return sum_over_ranks(&trainer->job, score);
}

/* ---- The program ---- */

/* All that can fail on one rank alone. */
static skv_status prepare(struct trainer *trainer)
{
    const size_t batch = (size_t)trainer->settings.batch;
    const size_t ranks = (size_t)trainer->job.ranks;
    TRY(images_load(trainer->settings.data, "train", &trainer->train));
    TRY(images_load(trainer->settings.data, "t10k", &trainer->test));
    if (batch < ranks || batch > trainer->train.count)
        return skv_fail(SKV_ERR_INVALID,
                        "--batch %zu is not between the number of ranks (%zu) and of training "
                        "images (%zu)",
                        batch, ranks, trainer->train.count);
    trainer->order = calloc(trainer->train.count, sizeof *trainer->order);
    if (!trainer->order)
        return skv_fail(SKV_ERR_NO_MEMORY, "no memory for the order of images");
    return model_allocate(&trainer->model, (batch + ranks - 1) / ranks);
}

static skv_status run(struct trainer *trainer)
{
    const struct job *job = &trainer->job;
    TRY(job_agree(job, prepare(trainer)));
    TRY(job_require_same(job, images_checksum(images_checksum(0, &trainer->train), &trainer->test),
                         "data files"));
    if (job->rank == 0)
        printf("training on %zu images: batch %" PRId64 ", %d rank%s, store %s\n",
               trainer->train.count, trainer->settings.batch, job->ranks, job->ranks > 1 ? "s" : "",
               skv_store_type(job->store));

    double step_ms = 0;
    struct score score = {0};
    trainer->random = (struct random){(uint64_t)trainer->settings.seed};
    TRY(model_initialise(&trainer->model, job, &trainer->random));
    TRY(train(trainer, &step_ms));
    TRY(evaluate(trainer, &score));

    uint32_t checksum = 0;
    for (int depth = 0; depth < LAYERS; depth++) {
        const struct layer *layer = &trainer->model.layers[depth];
        checksum =
            checksum_add(checksum, layer->parameters, parameter_count(layer) * sizeof(float));
    }
    TRY(job_require_same(job, checksum, "weights"));
    if (job->rank == 0) {
        printf("test loss %.6f on %zu images\n", score.loss / score.examples, trainer->test.count);
        printf("accuracy=%.4f step_ms=%.2f checksum=%08" PRIx32 "\n",
               score.correct / score.examples, step_ms, checksum);
    }
    return SKV_OK;
}

static struct settings parse_settings(int argc, char **argv)
{
    struct settings settings = {.store = "dist_sync",
                                .data = FASHION_MNIST_DIR,
                                .epochs = 3,
                                .batch = 256,
                                .seed = 1,
                                .learning_rate = 0.05};
    const struct option_spec options[] = {
        {"store", "TYPE", "the store's type", .text = &settings.store},
        {"data", "DIR", "the four IDX files", .text = &settings.data},
        {"epochs", "N", "passes over the data", .integer = &settings.epochs, .min = 1, .max = 1e6},
        {"steps", "N", "train for N steps, in place of --epochs", .integer = &settings.steps,
         .min = 1, .max = 1e12},
        {"batch", "N", "images in a step, over all ranks", .integer = &settings.batch, .min = 1,
         .max = 1e6},
        {"learning-rate", "RATE", "the learning rate at its peak",
         .number = &settings.learning_rate, .min = 0, .max = 1e3},
        {"seed", "N", "seeds the weights and the order of images", .integer = &settings.seed,
         .min = 0, .max = 1e12},
        {0},
    };
    options_parse("mlp", "Trains a deep network on Fashion-MNIST. Use mpirun for several ranks.",
                  options, argc, argv);
    return settings;
}

int main(int argc, char **argv)
{
    struct trainer trainer = {.settings = parse_settings(argc, argv)};

    /* Use one rank per core. OpenBLAS's own threads spin between calls, on cores that other ranks
     * and the store need. */
    openblas_set_num_threads(1);

    skv_status status = job_start(&trainer.job, "mlp", trainer.settings.store);
    if (status == SKV_OK)
        status = run(&trainer);
    int exit_status = job_finish(&trainer.job, status);

    model_free(&trainer.model);
    free(trainer.order);
    images_free(&trainer.train);
    images_free(&trainer.test);
    return exit_status;
}
