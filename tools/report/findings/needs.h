/* When the key that a message carries was needed. */
#ifndef TOOLS_REPORT_FINDINGS_NEEDS_H
#define TOOLS_REPORT_FINDINGS_NEEDS_H

#include "tools/report/findings/analysis.h"

struct needs {
    const struct analysis *analysis;
    const struct event **operations; /* by rank, key and end */
    int32_t count;
    double *used_at; /* for each operation, by its index in the trace */
};

/* Call needs_free() whatever the result. */
skv_status needs_make(const struct analysis *analysis, struct needs *needs);
void needs_free(struct needs *needs);

/* How long the sender had computed, since the trace began, when it needed this round of the key.
 * NaN if that is unknown. */
double need_of(const struct needs *needs, const struct event *send);

#endif
