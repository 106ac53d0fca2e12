#include "tools/report/svg_legend.h"

#include "tools/report/svg_row.h"
#include "tools/report/svg_text.h"

#include <math.h>

#define TEXT_SIZE 11
#define WIDEST_TEXT 160

/* Where the next entry goes. */
struct pen {
    FILE *stream;
    double x;
    double y;
};

static double width_of(const char *text)
{
    return fmin(svg_text_width(text, TEXT_SIZE), WIDEST_TEXT);
}

static void write_words(struct pen *pen, const char *text)
{
    svg_write_label(pen->stream, "muted", pen->x, pen->y, text, TEXT_SIZE, WIDEST_TEXT);
    pen->x += width_of(text) + 12;
}

static void write_entry(struct pen *pen, const char *paint, int number, const char *text)
{
    fprintf(pen->stream, "<rect class=\"%s", paint);
    if (number != NONE)
        fprintf(pen->stream, "%d", number);
    fprintf(pen->stream, "\" x=\"%.1f\" y=\"%g\" width=\"10\" height=\"10\" rx=\"2\"/>\n", pen->x,
            pen->y - 9);
    pen->x += 15;
    write_words(pen, text);
}

static void write_keys(struct pen *pen, const struct trace *trace, const bool *is_key_shown,
                       int32_t unlisted)
{
    write_words(pen, "links and updates, by key:");
    for (int32_t key = 0; unlisted > 0; key++) {
        const char *label = trace->keys[key].label;
        if (!is_key_shown[key])
            continue;
        if (pen->x + width_of(label) > PLOT_LEFT + PLOT_WIDTH - 100) {
            char rest[32];
            snprintf(rest, sizeof rest, "and %d more", unlisted);
            write_words(pen, rest);
            return;
        }
        write_entry(pen, "key", key_colour(trace, key), label);
        unlisted--;
    }
}

double svg_write_legend(FILE *stream, double top, const struct trace *trace,
                        const bool *is_key_shown)
{
    struct pen pen = {stream, PLOT_LEFT, top + 22};
    write_entry(&pen, "compute", NONE, "computing");
    pen.x += 12;
    write_words(&pen, "stalled:");
    for (int i = 0; i < PHASE_COUNT; i++)
        write_entry(&pen, "phase", i, phase_label((enum phase)i));

    int32_t shown = 0;
    for (int32_t key = 0; key < trace->key_count; key++)
        shown += is_key_shown[key];
    if (shown > 0) {
        pen = (struct pen){stream, PLOT_LEFT, pen.y + 19};
        write_keys(&pen, trace, is_key_shown, shown);
    }
    return pen.y;
}
