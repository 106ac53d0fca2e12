#include "tools/report/svg_row.h"

#include "tools/report/svg_text.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define LABEL_SIZE 10

enum paint {
    PAINT_NONE,
    PAINT_COMPUTE,
    PAINT_NO_KEY,
    PAINT_PHASE,
    PAINT_KEY = PAINT_PHASE + PHASE_COUNT,
    PAINT_COUNT = PAINT_KEY + KEY_COLOURS
};

static struct cell cell_of_bar(struct svg_row *row, const struct lane *lane, int32_t bar)
{
    const struct trace *trace = row->findings->trace;
    const int32_t item = row->timeline.bars[bar].item;
    if (lane->kind == LANE_STALLS)
        return (struct cell){PAINT_PHASE + row->findings->stalls[item].phase, bar,
                             phase_label(row->findings->stalls[item].phase)};
    if (lane->kind == LANE_COMPUTE)
        return (struct cell){PAINT_COMPUTE, bar,
                             item == NONE ? NULL : trace->texts[trace->events[item].name]};
    const int32_t key = trace->events[item].key;
    if (key == NONE)
        return (struct cell){.paint = PAINT_NO_KEY};
    row->has_shown_key[key] = true;
    return (struct cell){PAINT_KEY + key_colour(trace, key), 0, trace->keys[key].label};
}

static int cell_at(const struct svg_row *row, double time)
{
    const double share = (time - row->window.start) / (row->window.end - row->window.start);
    return (int)lrint(fmin(fmax(share, 0), 1) * CELLS);
}

void svg_row_add(struct svg_row *row, const struct lane *lane)
{
    for (int32_t bar = lane->first; bar < lane->first + lane->count; bar++) {
        const int end = cell_at(row, row->timeline.bars[bar].end);
        for (int i = cell_at(row, row->timeline.bars[bar].start); i < end; i++)
            row->cells[i] = cell_of_bar(row, lane, bar);
    }
}

static int end_of_block(const struct svg_row *row, int first)
{
    const struct cell *cell = &row->cells[first];
    int end = first + 1;
    while (end < CELLS && row->cells[end].paint == cell->paint &&
           row->cells[end].bar == cell->bar && row->cells[end].label == cell->label)
        end++;
    return end;
}

static void write_paint_name(FILE *stream, int paint)
{
    if (paint >= PAINT_KEY)
        fprintf(stream, "key%d", paint - PAINT_KEY);
    else if (paint >= PAINT_PHASE)
        fprintf(stream, "phase%d", paint - PAINT_PHASE);
    else
        fputs(paint == PAINT_COMPUTE ? "compute" : "no-key", stream);
}

/* One path has all blocks of a paint, as strokes that are as thick as the row. */
static void write_blocks(FILE *stream, const struct svg_row *row, int paint)
{
    bool is_open = false;
    for (int first = 0, end; first < CELLS; first = end) {
        end = end_of_block(row, first);
        if (row->cells[first].paint != paint)
            continue;
        if (!is_open) {
            fputs("<path class=\"", stream);
            write_paint_name(stream, paint);
            fputs("\" d=\"", stream);
            is_open = true;
        }
        const bool has_gap = row->cells[first].bar != 0 && end - first > 4 * CELLS_PER_PIXEL;
        fprintf(stream, "M%d 0h%d", first, end - first - (has_gap ? CELLS_PER_PIXEL : 0));
    }
    if (is_open)
        fputs("\"/>\n", stream);
}

/* "forward 3" becomes "f3", and the key "layer3" "3". A label with no such number becomes "". */
static void abbreviate(const struct cell *cell, char *text, size_t size)
{
    const char *number = cell->label + strlen(cell->label);
    while (number > cell->label && isdigit((unsigned char)number[-1]))
        number--;
    const bool has_initial = cell->paint == PAINT_COMPUTE && isalpha((unsigned char)*cell->label);
    const int length = snprintf(text, size, "%.*s%s", has_initial, cell->label, number);
    if (*number == '\0' || (size_t)length >= size)
        *text = '\0';
}

static bool fits(const char *label, double width)
{
    return *label && svg_text_width(label, LABEL_SIZE) + 4 <= width;
}

static void write_labels(FILE *stream, const struct svg_row *row, double middle)
{
    for (int first = 0, end; first < CELLS; first = end) {
        end = end_of_block(row, first);
        const struct cell *cell = &row->cells[first];
        const double width = (double)(end - first) / CELLS_PER_PIXEL;
        if (!cell->label)
            continue;
        char brief[8];
        abbreviate(cell, brief, sizeof brief);
        const char *label = fits(cell->label, width) ? cell->label : brief;
        if (!fits(label, width))
            continue;
        const bool is_dark = cell->paint == PAINT_KEY || cell->paint == PAINT_KEY + 1 ||
                             cell->paint == PAINT_PHASE + PHASE_SLOWER_RANK ||
                             cell->paint == PAINT_PHASE + PHASE_UPDATING;
        const char *style = cell->paint == PAINT_COMPUTE ? "middle ink"
                            : is_dark                    ? "middle on-dark"
                                                         : "middle on-light";
        svg_write_label(stream, style, PLOT_LEFT + (double)first / CELLS_PER_PIXEL + width / 2,
                        middle + 3.5, label, LABEL_SIZE, width);
    }
}

void svg_row_write(FILE *stream, struct svg_row *row, double top, double height)
{
    fprintf(stream, "<rect class=\"track\" x=\"%d\" y=\"%g\" width=\"%d\" height=\"%g\"/>\n",
            PLOT_LEFT, top, PLOT_WIDTH, height);
    fprintf(stream, "<g transform=\"translate(%d %g) scale(%g 1)\" stroke-width=\"%g\">\n",
            PLOT_LEFT, top + height / 2, 1.0 / CELLS_PER_PIXEL, height);
    for (int paint = PAINT_NONE + 1; paint < PAINT_COUNT; paint++)
        write_blocks(stream, row, paint);
    fputs("</g>\n", stream);
    if (height > LABEL_SIZE + 2)
        write_labels(stream, row, top + height / 2);
    memset(row->cells, 0, sizeof row->cells);
}
