/* What the critical path is made of during the analysed steps. */
#ifndef TOOLS_REPORT_PATH_SUMMARY_H
#define TOOLS_REPORT_PATH_SUMMARY_H

#include "tools/report/findings.h"

/* Shares of the path's length, from 0 to 1; all NaN if it has none. */
struct path_summary {
    double compute;
    double phases[PHASE_COUNT];
    double *ranks; /* one for each of the trace's; the caller frees it */
};

skv_status path_summarize(const struct findings *findings, struct path_summary *summary);

#endif
