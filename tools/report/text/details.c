#include "tools/report/text/details.h"

#include "examples/common/try.h"
#include "tools/report/path_summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    USUAL_MBIT = 10000,
    LISTED = 8 /* rows of a list; --json has them all */
};

struct phrase as_ms(double microseconds)
{
    return number_phrase("%.2f", fabs(microseconds) < LEAST_SHOWN ? 0 : microseconds / 1000);
}

struct phrase as_percent(double part, double whole)
{
    return number_phrase("%.0f%%", 100 * part / whole);
}

static struct phrase as_bytes(double bytes)
{
    if (bytes < 1e3)
        return number_phrase("%.0f B", bytes);
    if (bytes < 1e6)
        return number_phrase("%.1f kB", bytes / 1e3);
    return bytes < 1e9 ? number_phrase("%.1f MB", bytes / 1e6)
                       : number_phrase("%.1f GB", bytes / 1e9);
}

void section(struct terminal *terminal, const char *title)
{
    blank_line(terminal);
    paragraph(terminal, "", "%s", title);
}

void headings(struct terminal *terminal, const char *const *names)
{
    for (; *names; names++)
        cell(terminal, "%s", *names);
    end_row(terminal);
}

static void end_list(struct terminal *terminal, const char *alignments, int32_t count)
{
    end_table(terminal, alignments);
    if (count > LISTED)
        paragraph(terminal, "  ", "and %d more; --json lists them all", count - LISTED);
}

static const char *key_label(const struct findings *findings, int32_t key)
{
    return key == NONE ? "-" : findings->trace->keys[key].label;
}

/* The items to list, where there are more than LISTED. */
struct shortlist {
    int32_t items[LISTED];
    double scores[LISTED];
    int count;
};

/* Keeps the highest scores; of equals, the earliest. What is kept stays in the order given. */
static void consider(struct shortlist *list, int32_t item, double score)
{
    if (list->count == LISTED) {
        int lowest = 0;
        for (int i = 1; i < LISTED; i++)
            if (list->scores[i] <= list->scores[lowest])
                lowest = i;
        if (!(score > list->scores[lowest]))
            return;
        for (list->count--; lowest < list->count; lowest++) {
            list->items[lowest] = list->items[lowest + 1];
            list->scores[lowest] = list->scores[lowest + 1];
        }
    }
    list->items[list->count] = item;
    list->scores[list->count++] = score;
}

static void print_phases(struct terminal *terminal, const struct blame *waiting)
{
    if (!(waiting->total > 0))
        return;
    section(terminal, "Waiting, by phase (ms per step)");
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        cell(terminal, "%s", phase_label(phase));
        cell(terminal, "%s", as_ms(waiting->phases[phase]).text);
        cell(terminal, "%s", as_percent(waiting->phases[phase], waiting->total).text);
        end_row(terminal);
    }
    end_table(terminal, "lr");
}

static void print_keys(struct terminal *terminal, const struct findings *findings)
{
    _Static_assert(PHASE_COUNT == 4, "each phase has a heading");
    if (findings->key_count == 0)
        return;
    section(terminal, "Waiting, by key (ms per step)");
    headings(terminal, (const char *[]){"key", "waiting", "queued", "wire", "slower rank",
                                        "updating", "sent", "priority", NULL});
    for (int32_t i = 0; i < findings->key_count && i < LISTED; i++) {
        const struct key_cost *cost = &findings->keys[i];
        cell(terminal, "%s", key_label(findings, cost->key));
        cell(terminal, "%s", as_ms(cost->blame.total).text);
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            cell(terminal, "%s", as_ms(cost->blame.phases[phase]).text);
        cell(terminal, "%s", as_bytes(cost->bytes).text);
        cell(terminal, "%d", cost->priority);
        end_row(terminal);
    }
    end_list(terminal, "lr", findings->key_count);
}

static void print_ranks(struct terminal *terminal, const struct findings *findings,
                        const struct path_summary *path)
{
    const struct trace *trace = findings->trace;
    struct shortlist list = {0};
    for (int32_t i = 0; i < trace->rank_count; i++)
        consider(&list, i, findings->ranks[i].blamed.total);
    section(terminal, trace->rank_count > LISTED ? "The ranks with the most blame (ms per step)"
                                                 : "Ranks (ms per step)");
    headings(terminal, (const char *[]){"rank", "host", "step", "computing", "waiting",
                                        "blamed for", "of the critical path", NULL});
    for (int i = 0; i < list.count; i++) {
        int32_t rank = list.items[i];
        const struct rank_cost *cost = &findings->ranks[rank];
        double if_stepped = findings->steps.of_rank[rank].count > 0 ? 1 : NAN;
        cell(terminal, "%d", rank);
        cell(terminal, "%s", trace->ranks[rank].is_present ? trace->ranks[rank].host : "(missing)");
        cell(terminal, "%s", as_ms(if_stepped * cost->step).text);
        cell(terminal, "%s", as_ms(if_stepped * cost->compute).text);
        cell(terminal, "%s", as_ms(if_stepped * cost->stalled).text);
        cell(terminal, "%s", as_ms(cost->blamed.total).text);
        cell(terminal, "%s", as_percent(path->ranks[rank], 1).text);
        end_row(terminal);
    }
    end_list(terminal, "rlr", trace->rank_count);
}

static void print_links(struct terminal *terminal, const struct findings *findings)
{
    if (findings->link_count == 0)
        return;
    struct shortlist list = {0};
    for (int32_t i = 0; i < findings->link_count; i++)
        consider(&list, i, findings->links[i].busy_share);
    section(terminal, findings->link_count > LISTED ? "The busiest links" : "Links");
    headings(terminal, (const char *[]){"from", "to", "per step", "busy", "rate while busy", NULL});
    for (int i = 0; i < list.count; i++) {
        const struct link *link = &findings->links[list.items[i]];
        cell(terminal, "%d", link->from);
        cell(terminal, "%d", link->to);
        cell(terminal, "%s", as_bytes(link->bytes).text);
        cell(terminal, "%s", as_percent(link->busy_share, 1).text);
        if (isnan(link->mbit) && isfinite(link->least_mbit))
            cell(terminal, "at least %s", rate_phrase(link->least_mbit).text);
        else
            cell(terminal, "%s", rate_phrase(link->mbit).text);
        end_row(terminal);
    }
    end_list(terminal, "r", findings->link_count);
}

static void print_inversions(struct terminal *terminal, const struct findings *findings)
{
    if (findings->inversion_count == 0) {
        section(terminal, "Priority inversions: none");
        return;
    }
    section(terminal, "Priority inversions");
    headings(terminal, (const char *[]){"needed sooner", "priority", "waited behind", "priority",
                                        "times", "ms per step", NULL});
    for (int32_t i = 0; i < findings->inversion_count && i < LISTED; i++) {
        const struct inversion *inversion = &findings->inversions[i];
        cell(terminal, "%s", key_label(findings, inversion->victim));
        cell(terminal, "%d", inversion->victim_priority);
        cell(terminal, "%s", key_label(findings, inversion->blocker));
        cell(terminal, "%d", inversion->blocker_priority);
        cell(terminal, "%" PRId64, inversion->count);
        cell(terminal, "%s", as_ms(inversion->delay).text);
        end_row(terminal);
    }
    end_list(terminal, "lrlr", findings->inversion_count);
}

static void print_path(struct terminal *terminal, const struct path_summary *path)
{
    if (isnan(path->compute))
        return;
    section(terminal, "The critical path");
    for (int phase = -1; phase < PHASE_COUNT; phase++) {
        double share = phase < 0 ? path->compute : path->phases[phase];
        if (share < 0.005)
            continue;
        cell(terminal, "%s", phase < 0 ? "computing" : phase_label(phase));
        cell(terminal, "%s", as_percent(share, 1).text);
        end_row(terminal);
    }
    end_table(terminal, "lr");
}

/* With no more digits than a prediction deserves. */
static struct phrase as_rough(double value)
{
    return number_phrase(value < 1     ? "%.3g"
                         : value < 10  ? "%.2f"
                         : value < 100 ? "%.1f"
                                       : "%.0f",
                         value);
}

/* Of the rates, those nearest to the run's; of the rank counts, every other one at least. The
 * run's own and those that were asked for are always there. */
static void choose_from_grid(const struct forecast *forecast, struct shortlist *rows,
                             struct shortlist *columns)
{
    const struct prediction *as_run = &forecast->as_run, *asked = &forecast->asked;
    for (int32_t row = 0; row < forecast->grid_rows; row++) {
        int32_t ranks = forecast->grid[row * forecast->grid_columns].ranks;
        bool is_wanted = ranks == as_run->ranks || ranks == asked->ranks;
        consider(rows, row, is_wanted ? INFINITY : ranks > 1 && ilogb(ranks) % 2 == 0);
    }
    double centre = isnan(as_run->link_mbit) ? USUAL_MBIT : as_run->link_mbit;
    for (int32_t column = 0; column < forecast->grid_columns; column++) {
        double mbit = forecast->grid[column].link_mbit;
        consider(columns, column, mbit == asked->link_mbit ? INFINITY : -fabs(log(mbit / centre)));
    }
}

static void print_grid(struct terminal *terminal, const struct forecast *forecast)
{
    if (forecast->grid_rows == 0)
        return;
    struct shortlist rows = {0}, columns = {0};
    choose_from_grid(forecast, &rows, &columns);
    cell(terminal, "ranks \\ Mbit/s");
    for (int column = 0; column < columns.count; column++)
        cell(terminal, "%s", as_rough(forecast->grid[columns.items[column]].link_mbit).text);
    end_row(terminal);
    for (int row = 0; row < rows.count; row++) {
        const struct prediction *predictions =
            &forecast->grid[rows.items[row] * forecast->grid_columns];
        cell(terminal, "%d", predictions->ranks);
        for (int column = 0; column < columns.count; column++)
            cell(terminal, "%s", as_rough(predictions[columns.items[column]].step / 1000).text);
        end_row(terminal);
    }
    end_table(terminal, "r");
}

static void print_predictions(struct terminal *terminal, const struct run *run)
{
    const struct forecast *forecast = &run->forecast;
    if (forecast->why_not) {
        section(terminal, "No predictions");
        paragraph(terminal, "  ", "%s", forecast->why_not);
        return;
    }
    section(terminal, "Predicted step time (ms; from a model, not measured)");
    print_grid(terminal, forecast);
    double measured = run->findings.steps.median;
    paragraph(terminal, "  ",
              "As a check, the model gives %s ms for this run, which took %s ms: %s off.",
              as_ms(forecast->as_run.step).text, as_ms(measured).text,
              as_percent(fabs(forecast->as_run.step - measured), measured).text);
    if (forecast->assumed)
        paragraph(terminal, "  ", "%s", forecast->assumed);
    if (forecast->uneven_owners)
        paragraph(terminal, "  ", "%s", forecast->uneven_owners);
}

skv_status print_details(struct terminal *terminal, const struct run *run)
{
    const struct findings *findings = &run->findings;
    struct path_summary path;
    TRY(path_summarize(findings, &path));
    print_phases(terminal, &findings->waiting);
    print_keys(terminal, findings);
    print_ranks(terminal, findings, &path);
    print_links(terminal, findings);
    print_inversions(terminal, findings);
    print_path(terminal, &path);
    print_predictions(terminal, run);
    if (findings->warning_count > 0)
        section(terminal, "Warnings");
    for (int32_t i = 0; i < findings->warning_count; i++)
        paragraph(terminal, "  - ", "%s", findings->warnings[i]);
    free(path.ranks);
    return SKV_OK;
}
