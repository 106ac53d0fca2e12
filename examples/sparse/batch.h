/* A few examples, with their features renumbered as rows of the batch's own small tables. */
#ifndef EXAMPLES_SPARSE_BATCH_H
#define EXAMPLES_SPARSE_BATCH_H

#include "examples/sparse/dataset.h"

struct term {
    size_t row; /* an index into the batch's ids */
    float value;
};

/* Starts as zeros. */
struct batch {
    size_t examples;
    size_t *starts; /* (examples + 1): example e has the terms from starts[e] to starts[e + 1] */
    bool *positive; /* (examples) */
    struct term *terms;
    size_t rows;
    int64_t *ids; /* (rows): the distinct features, ascending, as a row-sparse pull lists them */

    struct row_slot *slots; /* a hash table from id to row */
    size_t example_capacity;
    size_t term_capacity;
};

/* Replaces the contents with the examples that `chosen` numbers. */
skv_status batch_fill(struct batch *batch, const struct dataset *dataset, const size_t *chosen,
                      size_t count, int32_t positive_label);

void batch_free(struct batch *batch);

#endif
