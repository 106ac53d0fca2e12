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

struct settings course_parse(const char *program, const char *summary,
                             const struct option_spec *extra, int argc, char **argv)
{
    struct settings settings = {.program = program,
                                .store = "dist_sync",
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
        extra ? *extra : (struct option_spec){0},
        {0},
    };
    options_parse(program, summary, options, argc, argv);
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
                              .loss_scale = 1 / (float)settings.batch};
    struct job *job = &course->job;
    TRY(job_start(job, settings.program, settings.store));
    TRY(job_agree(job, prepare(course)));
    TRY(job_require_same(job, images_checksum(images_checksum(0, &course->train), &course->test),
                         "data files"));
    course->steps = settings.steps ? settings.steps : settings.epochs * steps_per_epoch(course);
    course->rows = share_of_rank(job, (size_t)settings.batch).count;
    if (job->rank == 0)
        printf("training on %zu images: batch %" PRId64 ", %d rank%s, store %s\n",
               course->train.count, settings.batch, job->ranks, job->ranks > 1 ? "s" : "",
               skv_store_type(job->store));

    skv_optimizer sgd = skv_sgd(settings.learning_rate);
    sgd.momentum = 0.9;
    sgd.weight_decay = 1e-4;
    return skv_store_set_optimizer(job->store, &sgd);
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
    if (step == 0)
        course->start_ms = wall_ms();
    const int64_t step_in_epoch = step % steps_per_epoch(course);
    if (step_in_epoch == 0)
        random_permutation(&course->random, course->order, course->train.count);
    const size_t *chosen = course->order + step_in_epoch * settings->batch +
                           share_of_rank(&course->job, (size_t)settings->batch).first;
    for (size_t row = 0; row < course->rows; row++)
        labels[row] = copy_image(&course->train, chosen[row], pixels + row * IMAGE_PIXELS);
    return skv_store_set_learning_rate(
        course->job.store, settings->learning_rate * learning_rate_factor(step, course->steps));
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

bool course_progress_is_due(const struct course *course, int64_t step)
{
    return (step + 1) % STEPS_PER_PROGRESS_LINE == 0 || step + 1 == course->steps;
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

skv_status course_end_training(struct course *course)
{
    TRY(skv_store_wait(course->job.store));
    course->step_ms = (wall_ms() - course->start_ms) / (double)course->steps;
    return job_max(&course->job, &course->step_ms, 1);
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
