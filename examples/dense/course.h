/* The course of a run on Fashion-MNIST, whatever the network: the command line, each step's images
 * and learning rate, and the output. All ranks make these calls. */
#ifndef EXAMPLES_DENSE_COURSE_H
#define EXAMPLES_DENSE_COURSE_H

#include "examples/common/options.h"
#include "examples/common/run_options.h"
#include "examples/dense/fashion_mnist.h"
#include "examples/dense/layers.h"

struct settings {
    const char *program;
    const char *store;
    const char *data;
    int64_t epochs;
    int64_t steps; /* 0: as many as the epochs have */
    int64_t batch; /* over all ranks */
    int64_t seed;
    int64_t optimizer; /* an index in course.c's list */
    double learning_rate;
    double max_norm; /* of a step's gradient; 0: no limit */
    struct run_options run;
};

/* `extra` is a table of the program's own options, or null. Exits after --help or a mistake. */
struct settings course_parse(const char *program, const char *summary,
                             const struct option_spec *extra, int argc, char **argv);

struct course {
    struct settings settings;
    struct job job;
    struct random random;   /* the same on all ranks */
    skv_store *model_store; /* has the weights and the optimizer; see course_set_optimizer() */
    int64_t steps;          /* of the whole run */
    int64_t first_step;     /* this process takes the steps from here up to `end_step` */
    int64_t end_step;
    size_t rows;      /* this rank's share of a batch */
    float loss_scale; /* the optimizer expects the gradient of this times the summed loss */

    struct images train;
    struct images test;
    size_t *order; /* (train.count): this epoch's order of images, the same on all ranks */
    double start_ms;
    double step_ms;
};

/* Starts the job and loads the images. Call course_finish() whatever the result; it is
 * job_finish(), and frees the images. */
skv_status course_start(struct course *course, struct settings settings);
int course_finish(struct course *course, skv_status status);

/* Makes `store` the model's, and gives it the optimizer. */
skv_status course_set_optimizer(struct course *course, skv_store *store);

/* Once that store has its keys: loads the checkpoint, if the run resumes one. Pull afterwards. */
skv_status course_resume(struct course *course);

/* Sets the store's learning rate for that step, and writes this rank's share of its batch: pixels
 * (rows, IMAGE_PIXELS) and labels (rows). Steps come in order. */
skv_status course_begin_step(struct course *course, int64_t step, float *pixels, int32_t *labels);

/* The line gives the score since the last one; printing it starts `score` afresh. */
bool course_progress_is_due(const struct course *course, int64_t step);
skv_status course_print_progress(const struct course *course, int64_t step, struct score *score);

/* Saves a checkpoint, if the run keeps one and the step ends an epoch or the run. */
skv_status course_end_step(struct course *course, int64_t step);

/* Waits for the store, stops the clock, and exports the weights if the run asks for that. */
skv_status course_end_training(struct course *course);

/* Writes at most `rows` of this rank's test images, after the first `done`. Returns how many. */
size_t course_test_images(const struct course *course, size_t done, float *pixels, int32_t *labels);

/* `test` is this rank's score, and `checksum` that of the weights, on which ranks must agree. */
skv_status course_print_result(const struct course *course, struct score test, uint32_t checksum);

#endif
