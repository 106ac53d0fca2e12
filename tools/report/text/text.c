/* The report as text: the answer for one run, or two compared, and then the details. */
#include "tools/report/text/details.h"

#include <math.h>
#include <string.h>

enum {
    KEYS_IN_ANSWER = 3,
    KEYS_COMPARED = 4 /* of each run */
};

static const char *const run_leads[MOST_RUNS] = {"A: ", "B: "};

static const char *plural(int32_t count)
{
    return count == 1 ? "" : "s";
}

static void print_title(struct terminal *terminal, const char *lead, const struct run *run)
{
    const struct trace *trace = &run->trace;
    const char *schedule = trace->ranks[0].schedule;
    paragraph(terminal, lead, "%s (%d rank%s%s%s, %d event%s)", trace->path, trace->rank_count,
              plural(trace->rank_count), *schedule ? ", schedule " : "", schedule,
              trace->event_count, plural(trace->event_count));
}

static void print_verdicts(struct terminal *terminal, const struct findings *findings)
{
    for (int32_t i = 0; i < findings->verdict_count; i++) {
        const struct verdict *verdict = &findings->verdicts[i];
        paragraph(terminal, i == 0 ? "" : "Also: ", "%s", verdict->headline);
        if (verdict->advice && *verdict->advice)
            paragraph(terminal, "  ", "%s", verdict->advice);
    }
}

static void begin_figure(struct terminal *terminal, const char *label, double microseconds)
{
    cell(terminal, "%s", label);
    cell(terminal, isfinite(microseconds) ? "%s ms" : "%s", as_ms(microseconds).text);
}

static void print_share_of_step(struct terminal *terminal, const char *label, double time,
                                const struct findings *findings)
{
    begin_figure(terminal, label, time);
    cell(terminal, "%s of the mean step of %s ms", as_percent(time, mean_step(findings)).text,
         as_ms(mean_step(findings)).text);
    end_row(terminal);
}

/* How many of the costliest keys are worth naming, up to `most`. */
static int32_t count_costly(const struct findings *findings, int32_t most)
{
    const double least = fmax(LEAST_SHOWN, findings->waiting.total / 20);
    int32_t count = 0;
    while (count < most && count < findings->key_count &&
           findings->keys[count].blame.total >= least)
        count++;
    return count;
}

static void print_figures(struct terminal *terminal, const struct run *run)
{
    const struct findings *findings = &run->findings;
    const struct steps *steps = &findings->steps;
    const struct forecast *forecast = &run->forecast;
    begin_figure(terminal, "Step time", steps->median);
    if (steps->source == STEPS_NONE)
        cell(terminal, "the whole trace, which has no steps");
    else
        cell(terminal, "the median of %d step%s, from %s to %s ms", steps->count,
             plural(steps->count), as_ms(steps->shortest).text, as_ms(steps->longest).text);
    end_row(terminal);
    print_share_of_step(terminal, "Computing", findings->compute, findings);
    print_share_of_step(terminal, "Waiting for communication", findings->waiting.total, findings);
    begin_figure(terminal, "Bound", forecast->bound);
    cell(terminal, isfinite(forecast->bound) ? "no schedule's step is shorter" : "unknown");
    end_row(terminal);

    for (int32_t i = 0; i < count_costly(findings, KEYS_IN_ANSWER); i++) {
        const struct key_cost *cost = &findings->keys[i];
        begin_figure(terminal, i == 0 ? "Costliest keys" : "", cost->blame.total);
        cell(terminal, "%s", run->trace.keys[cost->key].label);
        end_row(terminal);
    }
    const struct prediction *asked = &forecast->asked;
    if (!forecast->why_not && asked->ranks > 0) {
        begin_figure(terminal, "Predicted step time", asked->step);
        cell(terminal, "on %d rank%s at %s; bound %s ms", asked->ranks, plural(asked->ranks),
             rate_phrase(asked->link_mbit).text, as_ms(asked->bound).text);
        end_row(terminal);
    }
    end_table(terminal, "lrl");
}

static skv_status print_run(struct terminal *terminal, const char *lead, const struct run *run)
{
    print_title(terminal, lead, run);
    blank_line(terminal);
    print_verdicts(terminal, &run->findings);
    blank_line(terminal);
    print_figures(terminal, run);
    return print_details(terminal, run);
}

static void compare(struct terminal *terminal, const char *indent, const char *label, double a,
                    double b)
{
    cell(terminal, "%s%s", indent, label);
    cell(terminal, "%s", as_ms(a).text);
    cell(terminal, "%s", as_ms(b).text);
    cell(terminal, "%s%s", b - a >= LEAST_SHOWN ? "+" : "", as_ms(b - a).text);
    end_row(terminal);
}

/* The key's place among a run's costs, or NONE. */
static int32_t find_cost(const struct run *run, const char *label)
{
    for (int32_t i = 0; i < run->findings.key_count; i++)
        if (strcmp(run->trace.keys[run->findings.keys[i].key].label, label) == 0)
            return i;
    return NONE;
}

static void compare_keys(struct terminal *terminal, const struct run *runs)
{
    for (int side = 0; side < MOST_RUNS; side++) {
        const struct findings *findings = &runs[side].findings;
        for (int32_t i = 0; i < count_costly(findings, KEYS_COMPARED); i++) {
            const char *label = findings->trace->keys[findings->keys[i].key].label;
            int32_t a = find_cost(&runs[0], label), b = find_cost(&runs[1], label);
            if (side == 1 && a != NONE && a < count_costly(&runs[0].findings, KEYS_COMPARED))
                continue;
            compare(terminal, "  for key ", label,
                    a == NONE ? NAN : runs[0].findings.keys[a].blame.total,
                    b == NONE ? NAN : runs[1].findings.keys[b].blame.total);
        }
    }
}

static void print_difference(struct terminal *terminal, double a, double b)
{
    if (!(a > 0 && b > 0))
        paragraph(terminal, "", "The step times cannot be compared.");
    else if (fabs(b - a) < a / 100)
        paragraph(terminal, "", "The step times are within 1%% of each other.");
    else
        paragraph(terminal, "", "B's step is %s %s than A's: %s ms against %s.",
                  as_percent(fabs(b - a), a).text, b < a ? "shorter" : "longer", as_ms(b).text,
                  as_ms(a).text);
}

static void print_comparison(struct terminal *terminal, const struct run *runs)
{
    const struct findings *a = &runs[0].findings, *b = &runs[1].findings;
    for (int i = 0; i < MOST_RUNS; i++)
        print_title(terminal, run_leads[i], &runs[i]);
    blank_line(terminal);
    print_difference(terminal, a->steps.median, b->steps.median);
    for (int i = 0; i < MOST_RUNS; i++)
        for (int32_t j = 0; j < runs[i].findings.verdict_count; j++)
            paragraph(terminal, j == 0 ? run_leads[i] : "   Also: ", "%s",
                      runs[i].findings.verdicts[j].headline);
    blank_line(terminal);

    headings(terminal, (const char *[]){"ms per step", "A", "B", "change", NULL});
    compare(terminal, "", "Step time", a->steps.median, b->steps.median);
    compare(terminal, "", "Bound", runs[0].forecast.bound, runs[1].forecast.bound);
    compare(terminal, "", "Computing", a->compute, b->compute);
    compare(terminal, "", "Waiting for communication", a->waiting.total, b->waiting.total);
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        compare(terminal, "  ", phase_label(phase), a->waiting.phases[phase],
                b->waiting.phases[phase]);
    compare_keys(terminal, runs);
    end_table(terminal, "lr");
}

skv_status write_text(FILE *stream, const struct run *runs, int count)
{
    struct terminal terminal;
    terminal_open(&terminal, stream);
    if (count > 1)
        print_comparison(&terminal, runs);
    skv_status status = SKV_OK;
    for (int i = 0; i < count && i < MOST_RUNS && status == SKV_OK; i++) {
        if (count > 1)
            section(&terminal, "----------------------------------------");
        status = print_run(&terminal, count > 1 ? run_leads[i] : "", &runs[i]);
    }
    skv_status closed = terminal_close(&terminal);
    return status == SKV_OK ? closed : status;
}
