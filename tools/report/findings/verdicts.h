/* Writing verdicts, for the files that reach them. */
#ifndef TOOLS_REPORT_FINDINGS_VERDICTS_H
#define TOOLS_REPORT_FINDINGS_VERDICTS_H

#include "tools/report/findings/analysis.h"

struct phrase {
    char text[48];
};

/* Such as "12.3 ms" and "98 Mbit/s". */
struct phrase time_phrase(double time);
struct phrase rate_phrase(double mbit);

/* The mean step, and a time per step as a percentage of it. */
double mean_step(const struct findings *findings);
double percent_of_step(const struct findings *findings, double time);

/* Appends to a verdict's headline or advice. */
skv_status say(char **text, const char *format, ...) SKV_PRINTF(2);

/* Each fills in a verdict whose cause and cost are set. */
skv_status explain_link(const struct analysis *analysis, struct verdict *verdict);
skv_status explain_priorities(const struct analysis *analysis, struct verdict *verdict);
skv_status explain_no_overlap(const struct analysis *analysis, struct verdict *verdict);

/* Whether next to nothing travels while the ranks compute. */
bool nothing_overlaps(const struct analysis *analysis);

#endif
