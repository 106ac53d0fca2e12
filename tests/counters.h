/* A dense and a row-sparse key that count the pushes they get, with slices on every rank. */
#ifndef SKV_TESTS_COUNTERS_H
#define SKV_TESTS_COUNTERS_H

#include "sparse_fixtures.h"

struct counters {
    skv_runtime *runtime;
    skv_store *store;
    skv_entry increments[2]; /* the dense key first */
};

struct counter_options {
    const char *store_type;
    int64_t max_staleness;
    double timeout_seconds;
    bool use_updater; /* and not SGD, whose learning rate of 1 is then the step of the count */
};

/* Starts a runtime with one worker, and returns after a barrier. */
struct counters start_counters(struct counter_options options);
void stop_counters(struct counters counters);

void count_up(struct counters counters, int pushes);

struct count_range {
    double lowest;
    double highest;
};

/* Over all elements of both keys, as this rank pulls them. */
struct count_range read_counters(struct counters counters);

#define COUNTED(counters, expected) check_counted(HERE, counters, expected)
void check_counted(struct place place, struct counters counters, double expected);

#endif
