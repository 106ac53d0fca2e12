/* Made-up data like an advertiser's click log. An example has one value of each of a few fields;
 * some values are popular and most are rare, and all are hashed into a million features. The chance
 * of a click depends on single features and on pairs, so a factorization machine has an edge. */
#ifndef EXAMPLES_SPARSE_CLICK_LOG_H
#define EXAMPLES_SPARSE_CLICK_LOG_H

#include "examples/sparse/dataset.h"

/* A stretch of the one endless log, which is the same on every rank and in every run. */
struct click_range {
    uint64_t first;
    uint64_t count;
};

/* Adds one part of the range to `dataset`, with labels 0 and 1. */
skv_status click_log_generate(struct click_range range, struct part part, struct dataset *dataset);

/* Writes the range as LIBSVM text. */
skv_status click_log_write(struct click_range range, const char *path);

#endif
