/* Gives each rank its part of the training and test data. */
#ifndef EXAMPLES_SPARSE_DATA_H
#define EXAMPLES_SPARSE_DATA_H

#include "examples/common/job.h"
#include "examples/sparse/dataset.h"

/* In a file's name, this stands for the rank, which then takes all of its own file. */
#define RANK_PLACEHOLDER "{rank}"

struct data_source {
    const char *train_path; /* both null: generate a click log */
    const char *test_path;
    int64_t generated_examples; /* for training; a quarter as many more are for testing */
    const char *write_prefix;   /* if not null, the click log goes to PREFIX.train and .test */
};

struct data {
    struct dataset train; /* this rank's parts, which may be empty */
    struct dataset test;
    /* The rest is over all ranks. */
    int32_t positive_label;
    int64_t train_examples;
    int64_t test_examples;
    int64_t features; /* above every id, and at least 1 */
    bool folded;
};

/* All ranks call it, and all get the same failure. Call data_free() whatever the result. */
skv_status data_load(const struct job *job, const struct data_source *source, struct data *data);

void data_free(struct data *data);

#endif
