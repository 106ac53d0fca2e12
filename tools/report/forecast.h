/* The bound on a trace's step time, and predictions for other links and rank counts. Times are
 * microseconds. */
#ifndef TOOLS_REPORT_FORECAST_H
#define TOOLS_REPORT_FORECAST_H

#include "tools/report/findings.h"

#define MOST_PREDICTED_RANKS 1024

struct prediction {
    double link_mbit; /* nominal: 1000 for gigabit Ethernet. NaN in `as_run` if unknown */
    int32_t ranks;
    double step;
    double bound;
};

struct forecast {
    double bound;             /* that no schedule beats, for the run as it was; NaN if unknown */
    const char *why_not;      /* a sentence if the trace allows no prediction; else null */
    struct prediction as_run; /* the model's answer for the run itself, as a check on it */
    struct prediction asked;  /* `ranks` is 0 if nothing was asked */
    /* For each of some rank counts, a row of ascending rates. Both include the run's and the asked.
     */
    struct prediction *grid;
    int32_t grid_rows;
    int32_t grid_columns;
    double payload_share; /* of a nominal rate; the findings' rates count payload alone */
    const char *assumed;  /* a sentence if the trace lacks something that had to be assumed */
    char *uneven_owners;  /* a sentence if too few slices make larger jobs slow; else null */
};

/* A `link_mbit` of NaN, or `ranks` of 0, stands for the run's own; both, for no question. */
skv_status forecast_make(const struct findings *findings, double link_mbit, int32_t ranks,
                         struct forecast *forecast);
void forecast_free(struct forecast *forecast);

#endif
