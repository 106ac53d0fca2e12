/* One row of the SVG's timeline. Bars are sampled into a fixed number of cells, which bounds the
 * file's size whatever the trace. */
#ifndef TOOLS_REPORT_SVG_ROW_H
#define TOOLS_REPORT_SVG_ROW_H

#include "tools/report/timeline.h"

#include <stdio.h>

#define PLOT_LEFT 132
#define PLOT_WIDTH 744
#define CELLS_PER_PIXEL 2
#define CELLS (PLOT_WIDTH * CELLS_PER_PIXEL)

struct svg_row {
    const struct findings *findings;
    struct timeline timeline;
    struct interval window;
    bool *has_shown_key; /* for each of the trace's */
    struct cell {
        int paint;   /* 0 is none */
        int32_t bar; /* where neighbours of one paint are to be told apart; else 0 */
        const char *label;
    } cells[CELLS];
};

/* Paints over what the row has. */
void svg_row_add(struct svg_row *row, const struct lane *lane);

/* Also empties the row. */
void svg_row_write(FILE *stream, struct svg_row *row, double top, double height);

#endif
