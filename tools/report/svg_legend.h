/* The SVG's legend. */
#ifndef TOOLS_REPORT_SVG_LEGEND_H
#define TOOLS_REPORT_SVG_LEGEND_H

#include "tools/report/trace.h"

#include <stdio.h>

/* Lists the keys that are shown, as far as one line goes. Returns how far down it has drawn. */
double svg_write_legend(FILE *stream, double top, const struct trace *trace,
                        const bool *is_key_shown);

#endif
