/* The trace and findings of a stack of layers that never had to wait, built in memory. Its link
 * has 1 Gbit/s, all of it payload. Times are milliseconds. */
#ifndef TESTS_REPORT_IDEAL_RUN_H
#define TESTS_REPORT_IDEAL_RUN_H

#include "tools/report/findings.h"

enum style {
    STYLE_PUSHPULL,
    STYLE_COMMIT,
    STYLE_ROWS /* each layer's rows are pulled just before its forward pass, and pushed */
};

struct workload {
    int ranks;
    int workers;
    int steps;
    int layers;
    double forward; /* these four of each layer */
    double backward;
    double update; /* on each rank */
    int64_t bytes;
    int64_t slices;
    double latency;
    double slowdown; /* of the last rank */
    const char *schedule;
    const char *store;
    enum style style;
    bool as_tasks;
    bool waits_for_all;
};

struct ideal_run {
    struct trace trace;
    struct findings findings;
};

struct ideal_run *ideal_run_create(const struct workload *workload);
void ideal_run_free(struct ideal_run *run);

#endif
