/* The forms of a report. Each takes one run, or two to compare. */
#ifndef TOOLS_REPORT_OUTPUT_H
#define TOOLS_REPORT_OUTPUT_H

#include "tools/report/forecast.h"

#include <stdio.h>

#define MOST_RUNS 2

struct run {
    struct trace trace;
    struct findings findings;
    struct forecast forecast;
};

/* The caller checks the stream for errors. */
skv_status write_text(FILE *stream, const struct run *runs, int count);
skv_status write_json(FILE *stream, const struct run *runs, int count);
skv_status write_page(FILE *stream, const struct run *runs, int count);
skv_status write_svg(FILE *stream, const struct run *runs, int count);

#endif
