/* Labelled sparse examples in memory, as compressed rows. */
#ifndef EXAMPLES_SPARSE_DATASET_H
#define EXAMPLES_SPARSE_DATASET_H

#include <starkv.h>

/* Ids are below this, so that the bytes of a table of up to 255 floats a row fit in int64_t. */
#define FEATURE_LIMIT (INT64_C(1) << 53)

struct feature {
    int64_t id;
    float value;
};

struct example {
    size_t first; /* in the dataset's features; ids ascend, and no value is zero */
    size_t count;
    int32_t label;
};

/* Starts as zeros. */
struct dataset {
    struct example *examples;
    size_t count;
    struct feature *features;
    size_t feature_count;
    int64_t id_end; /* above every id */
    bool folded;    /* some index was FEATURE_LIMIT or more */
    size_t example_capacity;
    size_t feature_capacity;
};

/* One of `count` shares of the examples. */
struct part {
    int index;
    int count;
};

/* Each run of `part.count` examples gives one to every part, in a varying order, so the parts are
 * alike even if the data is sorted or periodic. */
bool part_holds(struct part part, uint64_t example_number);

/* Adds to the example being built. An index from FEATURE_LIMIT on is hashed to an id below it. */
skv_status dataset_add_feature(struct dataset *dataset, uint64_t index, float value);

/* Ends that example: sorts its features and adds up those with the same id. */
skv_status dataset_end_example(struct dataset *dataset, int32_t label);

void dataset_free(struct dataset *dataset);

#endif
