/* From this rank's clock to the trace's. */
#ifndef SKV_RUNTIME_TRACE_CLOCK_H
#define SKV_RUNTIME_TRACE_CLOCK_H

#include "runtime/error.h"

/* One comparison with rank 0's clock, in seconds. */
struct skv__clock_reading {
    double time;   /* ours */
    double offset; /* rank 0's minus ours */
    double error;  /* at most */
};

struct skv__clock {
    double origin; /* when the trace began, on rank 0's clock */
    struct skv__clock_reading first;
    struct skv__clock_reading last;
};

/* Nanoseconds since the trace began, and at least 0. Between the readings, drift is taken as even.
 */
int64_t skv__trace_time(const struct skv__clock *clock, double time);

/* What rank 0 tells all. */
struct skv__trace_terms {
    double origin;
    int64_t memory_bytes;
};

/* Waits for all ranks, for as long as their programs advance, reads the clocks and spreads rank 0's
 * terms. Takes over `failure`, which may be null, and gives all ranks the lowest rank's. */
struct skv__error *skv__trace_meet(const char *call, skv_runtime *runtime,
                                   struct skv__error *failure, struct skv__trace_terms *terms,
                                   struct skv__clock_reading *reading);

#endif
