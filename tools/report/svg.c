/* A still picture of each run's typical step, on one time scale. */
#include "tools/report/output.h"
#include "tools/report/page_assets.h"
#include "tools/report/svg_legend.h"
#include "tools/report/svg_row.h"
#include "tools/report/svg_text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define WIDTH 900
#define MARGIN 24
#define RIGHT (WIDTH - MARGIN)
#define MOST_RANKS 4
#define MOST_WARNINGS 2
#define ROW_GAP 2
#define SEPARATOR "&#160; · &#160;"
#define ANY_INDEX INT32_MIN

/* The window, in lengths of the longest typical step. */
#define LEAD 0.04
#define SPAN 1.3

struct picture {
    FILE *stream;
    double y;    /* how far it is drawn */
    double step; /* the longest of the runs' typical steps */
    struct svg_row row;
};

static skv_status no_memory(void)
{
    return skv_fail(SKV_ERR_NO_MEMORY, "no memory for the SVG");
}

static double x_of(const struct picture *picture, double since_step_start)
{
    return PLOT_LEFT + (since_step_start / picture->step + LEAD) / SPAN * PLOT_WIDTH;
}

static const char *schedule_of(const struct run *run)
{
    return run->trace.rank_count > 0 ? run->trace.ranks[0].schedule : "";
}

/* Two runs go by their schedules if those differ. */
static const char *name_of(const struct run *runs, int count, int which)
{
    const struct run *run = &runs[which];
    if (count > 1 && *schedule_of(run) && strcmp(schedule_of(runs), schedule_of(runs + 1)) != 0)
        return schedule_of(run);
    const char *slash = strrchr(run->trace.path, '/');
    return slash ? slash + 1 : run->trace.path;
}

static void write_figure(FILE *stream, const char *before, double value, const char *after)
{
    if (isfinite(value))
        fprintf(stream, "%s<tspan class=\"strong ink\">%s</tspan>%s", before,
                svg_duration(value).text, after);
}

/* One line, with as many whole sentences as fit. */
static void write_sentences(struct picture *picture, const char *style, const char *text)
{
    const double size = 12.5;
    char line[1024]; /* more than fits, so a character that is cut is never written */
    snprintf(line, sizeof line, "%s", text);
    for (char *end = line + strlen(line); end > line; end--)
        if (end[-1] == '.' && *end == ' ' && svg_text_width(line, size) > RIGHT - MARGIN)
            *end = '\0';
    picture->y += 18;
    svg_write_label(picture->stream, style, MARGIN, picture->y, line, size, RIGHT - MARGIN);
}

static void write_heading(struct picture *picture, const struct run *run, const char *name)
{
    FILE *stream = picture->stream;
    const struct findings *findings = &run->findings;
    picture->y += 16;
    svg_write_label(stream, "strong ink", MARGIN, picture->y, name, 18, 280);
    fprintf(stream, "<text class=\"end muted\" x=\"%d\" y=\"%g\" font-size=\"14\">", RIGHT,
            picture->y);
    write_figure(stream, "", findings->steps.median,
                 findings->steps.source == STEPS_NONE ? " in all" : " per step");
    write_figure(stream, SEPARATOR, findings->waiting.total, " waiting for communication");
    write_figure(stream, SEPARATOR "bound ", run->forecast.bound, "");
    fputs("</text>\n", stream);
    picture->y += 3;
    for (int32_t i = 0; i < findings->verdict_count; i++)
        write_sentences(picture, "muted", findings->verdicts[i].headline);
    for (int32_t i = 0; i < findings->warning_count && i < MOST_WARNINGS; i++)
        write_sentences(picture, "phase1", findings->warnings[i]);
    picture->y += 10;
}

/* Continues the faster run's bracket to where the slower one's ends. */
static void write_saving(struct picture *picture, double left, double share)
{
    const double right = x_of(picture, picture->step);
    char text[32];
    snprintf(text, sizeof text, "%.0f%% shorter", 100 * share);
    if (!(share >= 0.01) || right - left < 8)
        return;
    svg_write_label(picture->stream, "middle strong accent", (left + right) / 2, picture->y - 5,
                    text, 11, PLOT_WIDTH);
    fprintf(picture->stream, "<path class=\"accent dashed\" d=\"M%.1f %gH%.1fv5\"/>\n", left + 3,
            picture->y, right);
}

/* `other` is the other run's steps, or the same. */
static void write_step_bracket(struct picture *picture, const struct steps *steps,
                               const struct steps *other)
{
    const double length = steps->typical.end - steps->typical.start;
    const double left = x_of(picture, 0), right = x_of(picture, length);
    const char *text = steps->source == STEPS_NONE ? "the whole trace" : "a typical step";
    picture->y += 16;
    svg_write_label(picture->stream, "middle ink", fmax((left + right) / 2, left + 60),
                    picture->y - 5, text, 11, PLOT_WIDTH);
    fprintf(picture->stream, "<path class=\"muted\" d=\"M%.1f %gv-5H%.1fv5\"/>\n", left,
            picture->y + 5, right);
    write_saving(picture, right, 1 - steps->median / other->median);
    picture->y += 9;
}

/* Returns whether the rank has such lanes. */
static bool add_lanes(struct picture *picture, int32_t rank, enum lane_kind kind, int32_t index)
{
    const struct timeline *timeline = &picture->row.timeline;
    bool has_any = false;
    for (int32_t i = 0; i < timeline->lane_count; i++) {
        const struct lane *lane = &timeline->lanes[i];
        if (lane->rank == rank && lane->kind == kind &&
            (index == ANY_INDEX || lane->index == index)) {
            svg_row_add(&picture->row, lane);
            has_any = true;
        }
    }
    return has_any;
}

static void write_row(struct picture *picture, const char *label, double height)
{
    svg_write_label(picture->stream, "end muted", PLOT_LEFT - 8, picture->y + height / 2 + 3.5,
                    label, 10.5, PLOT_LEFT);
    svg_row_write(picture->stream, &picture->row, picture->y, height);
    picture->y += height + ROW_GAP;
}

static void write_link_row(struct picture *picture, int32_t rank, int32_t peer)
{
    char label[32] = "link";
    if (peer != ANY_INDEX)
        snprintf(label, sizeof label, "link to %d", peer);
    add_lanes(picture, rank, LANE_SMALL_MESSAGES, peer);
    if (add_lanes(picture, rank, LANE_MESSAGES, peer))
        write_row(picture, label, 18);
}

static void write_rank(struct picture *picture, int32_t rank)
{
    const int32_t rank_count = picture->row.findings->trace->rank_count;
    char label[32];
    snprintf(label, sizeof label, "rank %d", rank);
    svg_write_label(picture->stream, "strong ink", MARGIN, picture->y + 15, label, 11.5, PLOT_LEFT);
    add_lanes(picture, rank, LANE_COMPUTE, ANY_INDEX);
    add_lanes(picture, rank, LANE_STALLS, ANY_INDEX);
    write_row(picture, "compute", 22);
    if (rank_count > MOST_RANKS_WITH_OWN_LINKS)
        write_link_row(picture, rank, ANY_INDEX);
    else
        for (int32_t peer = 0; peer < rank_count; peer++)
            write_link_row(picture, rank, peer);
    if (add_lanes(picture, rank, LANE_JOBS, ANY_INDEX))
        write_row(picture, "updates", 9);
    picture->y += 8;
}

/* The first ranks, and among them the one that the verdict names. */
static void write_ranks(struct picture *picture, const struct findings *findings)
{
    const int32_t count = findings->trace->rank_count;
    const int32_t named = findings->verdicts[0].rank;
    for (int32_t rank = 0; rank < count && rank < MOST_RANKS; rank++)
        write_rank(picture, rank == MOST_RANKS - 1 && named > rank ? named : rank);
    if (count > MOST_RANKS) {
        char text[64];
        snprintf(text, sizeof text, "%d of %d ranks are shown.", MOST_RANKS, count);
        svg_write_label(picture->stream, "muted", PLOT_LEFT, picture->y + 6, text, 11, PLOT_WIDTH);
        picture->y += 16;
    }
}

static void write_axis(struct picture *picture)
{
    const double least = picture->step * SPAN / 12;
    double tick = pow(10, floor(log10(least)));
    tick *= least <= 2 * tick ? 2 : least <= 5 * tick ? 5 : 10;
    fprintf(picture->stream, "<path class=\"rule\" d=\"M%d %gh%d\"/>\n", PLOT_LEFT, picture->y,
            PLOT_WIDTH);
    for (int i = 0; x_of(picture, i * tick) < RIGHT - 10; i++) {
        const double x = x_of(picture, i * tick);
        fprintf(picture->stream, "<path class=\"rule\" d=\"M%.1f %gv4\"/>\n", x, picture->y);
        svg_write_label(picture->stream, "middle muted", x, picture->y + 16,
                        svg_duration(i * tick).text, 10.5, PLOT_WIDTH);
    }
    picture->y += 20;
}

/* The axis and the legend follow the last run. */
static skv_status write_run(struct picture *picture, const struct run *runs, int count, int which)
{
    const struct findings *findings = &runs[which].findings;
    const double start = findings->steps.typical.start - LEAD * picture->step;
    struct svg_row *row = &picture->row;
    row->findings = findings;
    row->window = (struct interval){start, start + SPAN * picture->step};
    row->has_shown_key = calloc((size_t)findings->trace->key_count + 1, sizeof(bool));
    if (!row->has_shown_key)
        return no_memory();
    const skv_status status = timeline_make(findings, &row->timeline);
    if (status == SKV_OK) {
        write_heading(picture, &runs[which], name_of(runs, count, which));
        write_step_bracket(picture, &findings->steps, &runs[count - 1 - which].findings.steps);
        write_ranks(picture, findings);
        if (which == count - 1) {
            write_axis(picture);
            picture->y =
                svg_write_legend(picture->stream, picture->y, findings->trace, row->has_shown_key);
        }
        timeline_free(&row->timeline);
    }
    free(row->has_shown_key);
    picture->y += MARGIN - 6;
    return status;
}

/* The body is drawn first, since the height comes before it. */
skv_status write_svg(FILE *stream, const struct run *runs, int count)
{
    char *body = NULL;
    size_t size = 0;
    struct picture picture = {.stream = open_memstream(&body, &size), .y = MARGIN - 4, .step = 1};
    if (!picture.stream)
        return no_memory();
    for (int i = 0; i < count; i++) {
        const struct interval typical = runs[i].findings.steps.typical;
        picture.step = fmax(picture.step, typical.end - typical.start);
    }
    skv_status status = SKV_OK;
    for (int i = 0; i < count && status == SKV_OK; i++)
        status = write_run(&picture, runs, count, i);
    const bool has_failed = ferror(picture.stream);
    if (fclose(picture.stream) != 0 || has_failed || !body)
        status = no_memory();
    if (status == SKV_OK)
        fprintf(stream,
                "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%g\" "
                "viewBox=\"0 0 %d %g\" role=\"img\">\n"
                "<title>The timeline of a typical training step</title>\n<style>\n%s</style>\n"
                "<rect class=\"card\" x=\"0.5\" y=\"0.5\" width=\"%d\" height=\"%g\" rx=\"8\"/>\n"
                "%s</svg>\n",
                WIDTH, picture.y, WIDTH, picture.y, svg_style, WIDTH - 1, picture.y - 1, body);
    free(body);
    return status;
}
