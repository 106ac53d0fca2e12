#include "config.h"

#include "examples/dense/course.h"

#include "examples/common/timing.h"
#include "examples/common/try.h"

#include <cblas.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    STEPS_PER_PROGRESS_LINE = 50
};

/* Gradients are pushed in units of this, which suits the 2-bit and 1-bit codes and the range of
 * float16. It is a power of two, and so rounds nothing. */
static const double gradient_unit = 0x1p-8;

enum {
    SGD,
    ADAM,
    ADAMW,
    ADAGRAD,
    RMSPROP
};

static const char *const optimizer_names[] = {"sgd", "adam", "adamw", "adagrad", "rmsprop", NULL};

/* With a learning rate that suits these networks. */
static skv_optimizer optimizer_of(int64_t choice)
{
    skv_optimizer optimizers[] = {[SGD] = skv_sgd(0.05),
                                  [ADAM] = skv_adam(0.002),
                                  [ADAMW] = skv_adamw(0.002),
                                  [ADAGRAD] = skv_adagrad(0.02),
                                  [RMSPROP] = skv_rmsprop(0.001)};
    optimizers[SGD].momentum = 0.9;
    optimizers[SGD].weight_decay = 1e-4;
    optimizers[choice].gradient_scale = gradient_unit;
    return optimizers[choice];
}

struct settings course_parse(const char *program, const char *summary,
                             const struct option_spec *extra, int argc, char **argv)
{
    struct settings settings = {.program = program,
                                .store = "dist_sync",
                                .data = FASHION_MNIST_DIR,
                                .epochs = 3,
                                .batch = 256,
                                .seed = 1,
                                .learning_rate = NAN};
    struct option_spec options[MAX_OPTIONS + 1] = {
        {"store", "TYPE", "the store's type", .text = &settings.store},
        {"data", "DIR", "the four IDX files", .text = &settings.data},
        {"epochs", "N", "passes over the data", .integer = &settings.epochs, .min = 1, .max = 1e6},
        {"steps", "N", "train for N steps, in place of --epochs", .integer = &settings.steps,
         .min = 1, .max = 1e12},
        {"batch", "N", "images in a step, over all ranks", .integer = &settings.batch, .min = 1,
         .max = 1e6},
        {"optimizer", "NAME", "on the store", .integer = &settings.optimizer,
         .choices = optimizer_names},
        {"learning-rate", "RATE", "the learning rate at its peak (default: 0.05 for sgd)",
         .number = &settings.learning_rate, .min = 0, .max = 1e3},
        {"max-norm", "NORM", "clip each step's gradient to this 2-norm",
         .number = &settings.max_norm, .min = 1e-9, .max = 1e9},
        {"seed", "N", "seeds the weights and the order of images", .integer = &settings.seed,
         .min = 0, .max = 1e12},
        RUN_OPTIONS(&settings.run),
    };
    for (size_t row = 0; row < MAX_OPTIONS && extra && extra->name; row++)
        if (!options[row].name)
            options[row] = *extra++;
    options_parse(program, summary, options, argc, argv);
    if (isnan(settings.learning_rate))
        settings.learning_rate = optimizer_of(settings.optimizer).learning_rate;
    run_identify(&settings.run, "%s --seed %" PRId64 " --batch %" PRId64 " --optimizer %s", program,
                 settings.seed, settings.batch, optimizer_names[settings.optimizer]);
    return settings;
}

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

static int64_t steps_per_epoch(const struct course *course)
{
    return (int64_t)course->train.count / course->settings.batch;
}

/* All that can fail on one rank alone. */
static skv_status prepare(struct course *course)
{
    const size_t batch = (size_t)course->settings.batch;
    const size_t ranks = (size_t)course->job.ranks;
    TRY(images_load(course->settings.data, "train", &course->train));
    TRY(images_load(course->settings.data, "t10k", &course->test));
    if (batch < ranks || batch > course->train.count)
        return skv_fail(SKV_ERR_INVALID,
                        "--batch %zu is not between the number of ranks (%zu) and of training "
                        "images (%zu)",
                        batch, ranks, course->train.count);
    course->order = calloc(course->train.count, sizeof *course->order);
    if (!course->order)
        return skv_fail(SKV_ERR_NO_MEMORY, "no memory for the order of images");
    return SKV_OK;
}

skv_status course_start(struct course *course, struct settings settings)
{
    /* Use one rank per core. OpenBLAS's own threads spin between calls, on cores that other ranks
     * and the store need. */
    openblas_set_num_threads(1);

    *course = (struct course){.settings = settings,
                              .random = {(uint64_t)settings.seed},
                              .loss_scale = 1 / (float)(gradient_unit * (double)settings.batch)};
    struct job *job = &course->job;
    TRY(job_start(job, settings.program, settings.store));
    TRY(run_prepare(&settings.run, job));
    TRY(job_agree(job, prepare(course)));
    TRY(job_require_same(job, images_checksum(images_checksum(0, &course->train), &course->test),
                         "data files"));
    course->steps = settings.steps ? settings.steps : settings.epochs * steps_per_epoch(course);
    course->end_step = settings.run.stop_after * steps_per_epoch(course);
    if (course->end_step == 0 || course->end_step > course->steps)
        course->end_step = course->steps;
    course->rows = share_of_rank(job, (size_t)settings.batch).count;
    if (job->rank == 0)
        printf("training on %zu images: batch %" PRId64 ", %d rank%s, store %s\n",
               course->train.count, settings.batch, job->ranks, job->ranks > 1 ? "s" : "",
               skv_store_type(job->store));
    return SKV_OK;
}

skv_status course_set_optimizer(struct course *course, skv_store *store)
{
    const skv_optimizer optimizer = optimizer_of(course->settings.optimizer);
    course->model_store = store;
    return skv_store_set_optimizer(store, &optimizer);
}

skv_status course_resume(struct course *course)
{
    TRY(run_resume(&course->settings.run, &course->job, course->model_store, &course->first_step));
    if (course->settings.run.resume && course->job.rank == 0)
        printf("resuming after step %" PRId64 "%s\n", course->first_step,
               course->first_step >= course->end_step ? ", which leaves nothing to train" : "");
    if (course->first_step > course->end_step)
        course->first_step = course->end_step;
    /* Draws the orders of the epochs that have begun, as an unbroken run would have. */
    for (int64_t step = 0; step < course->first_step; step += steps_per_epoch(course))
        random_permutation(&course->random, course->order, course->train.count);
    return SKV_OK;
}

int course_finish(struct course *course, skv_status status)
{
    const int exit_status = job_finish(&course->job, status);
    free(course->order);
    images_free(&course->train);
    images_free(&course->test);
    return exit_status;
}

/* Scales the image to about zero mean and unit variance, and returns its label. */
static int32_t copy_image(const struct images *images, size_t index, float *pixels)
{
    const float mean = 73;
    const float deviation = 90;
    const uint8_t *bytes = images->pixels + index * IMAGE_PIXELS;
    for (size_t i = 0; i < IMAGE_PIXELS; i++)
        pixels[i] = ((float)bytes[i] - mean) / deviation;
    return images->labels[index];
}

/* The share of the peak learning rate: up over the first tenth of the steps, then down to zero. */
static double learning_rate_factor(int64_t step, int64_t steps)
{
    const double progress = ((double)step + 0.5) / (double)steps;
    return fmin(progress / 0.1, (1 - progress) / 0.9);
}

skv_status course_begin_step(struct course *course, int64_t step, float *pixels, int32_t *labels)
{
    const struct settings *settings = &course->settings;
    if (step == course->first_step)
        course->start_ms = wall_ms();
    const int64_t step_in_epoch = step % steps_per_epoch(course);
    if (step_in_epoch == 0)
        random_permutation(&course->random, course->order, course->train.count);
    const size_t *chosen = course->order + step_in_epoch * settings->batch +
                           share_of_rank(&course->job, (size_t)settings->batch).first;
    for (size_t row = 0; row < course->rows; row++)
        labels[row] = copy_image(&course->train, chosen[row], pixels + row * IMAGE_PIXELS);
    return skv_store_set_learning_rate(
        course->model_store, settings->learning_rate * learning_rate_factor(step, course->steps));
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

static bool checkpoint_is_due(const struct course *course, int64_t step)
{
    return course->settings.run.save &&
           ((step + 1) % steps_per_epoch(course) == 0 || step + 1 == course->end_step);
}

/* Also before a checkpoint, so that a run whose loss has diverged keeps its last good one. */
bool course_progress_is_due(const struct course *course, int64_t step)
{
    return (step + 1) % STEPS_PER_PROGRESS_LINE == 0 || step + 1 == course->end_step ||
           checkpoint_is_due(course, step);
}

skv_status course_print_progress(const struct course *course, int64_t step, struct score *score)
{
    TRY(sum_over_ranks(&course->job, score));
    if (course->job.rank == 0) {
        printf("epoch %" PRId64 "  step %4" PRId64 "/%" PRId64 "  loss %.4f  accuracy %.1f%%\n",
               step / steps_per_epoch(course) + 1, step + 1, course->steps,
               score->loss / score->examples, 100 * score->correct / score->examples);
        fflush(stdout);
    }
    *score = (struct score){0};
    return SKV_OK;
}

skv_status course_end_step(struct course *course, int64_t step)
{
    if (!checkpoint_is_due(course, step))
        return SKV_OK;
    TRY(skv_store_wait(course->model_store));
    const double start = wall_ms();
    TRY(run_save(&course->settings.run, &course->job, course->model_store, step + 1));
    course->start_ms += wall_ms() - start; /* the steps' clock stands still meanwhile */
    return SKV_OK;
}

skv_status course_end_training(struct course *course)
{
    TRY(skv_store_wait(course->model_store));
    const int64_t steps = course->end_step - course->first_step;
    course->step_ms = steps > 0 ? (wall_ms() - course->start_ms) / (double)steps : 0;
    TRY(job_max(&course->job, &course->step_ms, 1));
    return run_export(&course->settings.run, &course->job, course->model_store);
}

size_t course_test_images(const struct course *course, size_t done, float *pixels, int32_t *labels)
{
    const struct range share = share_of_rank(&course->job, course->test.count);
    size_t row = 0;
    for (; row < course->rows && done + row < share.count; row++)
        labels[row] =
            copy_image(&course->test, share.first + done + row, pixels + row * IMAGE_PIXELS);
    return row;
}

skv_status course_print_result(const struct course *course, struct score test, uint32_t checksum)
{
    TRY(sum_over_ranks(&course->job, &test));
    TRY(job_require_same(&course->job, checksum, "weights"));
    if (course->job.rank == 0) {
        printf("test loss %.6f on %zu images\n", test.loss / test.examples, course->test.count);
        printf("accuracy=%.4f step_ms=%.2f checksum=%08" PRIx32 "\n", test.correct / test.examples,
               course->step_ms, checksum);
    }
    return SKV_OK;
}
