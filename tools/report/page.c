/* The page: its fixed files, and each run's tables for its script. */
#include "tools/report/output.h"
#include "tools/report/page_assets.h"
#include "tools/report/page_pack.h"
#include "tools/report/timeline.h"

#include <string.h>

/* A column of the struct that ROW names. */
#define NAMED(name, encoding, member)                                                              \
    {                                                                                              \
        name, ENCODE_##encoding, offsetof(ROW, member), sizeof(((ROW *)0)->member)                 \
    }
#define FIELD(encoding, member) NAMED(#member, encoding, member)
#define PHASE(number, encoding, array)                                                             \
    {                                                                                              \
        "phase" #number, ENCODE_##encoding, offsetof(ROW, array) + (number) * sizeof(double),      \
            sizeof(double)                                                                         \
    }
#define PHASES(encoding, array)                                                                    \
    PHASE(0, encoding, array), PHASE(1, encoding, array), PHASE(2, encoding, array),               \
        PHASE(3, encoding, array)
_Static_assert(PHASE_COUNT == 4, "PHASES() and page/palette.css have an entry for each phase");

#define TABLE(name, rows, count, ...)                                                              \
    pack_table(pack, name, (const struct column[]){__VA_ARGS__, {0}}, rows, sizeof *(rows), count)
#define LIST(name, encoding, items, count)                                                         \
    TABLE(name, items, count, {"value", ENCODE_##encoding, 0, sizeof *(items)})

static void pack_trace(struct pack *pack, const struct trace *trace)
{
#define ROW struct event
    TABLE("events", trace->events, trace->event_count, FIELD(TIME, ready), FIELD(TIME, start),
          FIELD(TIME, end), FIELD(INTEGER, bytes), FIELD(INTEGER, slice), FIELD(INTEGER, category),
          FIELD(INTEGER, rank), FIELD(INTEGER, name), FIELD(INTEGER, kind), FIELD(INTEGER, key),
          FIELD(INTEGER, priority), FIELD(INTEGER, peer), FIELD(INDEX, after),
          FIELD(INDEX, ended_by));
#undef ROW
#define ROW struct key
    TABLE("keys", trace->keys, trace->key_count, FIELD(TEXT, label));
#undef ROW
#define ROW struct rank
    TABLE("ranks", trace->ranks, trace->rank_count, FIELD(INTEGER, is_present), FIELD(TEXT, host),
          FIELD(TEXT, schedule), FIELD(REAL, clock_error));
#undef ROW
#define ROW struct sample
    for (const struct rank *rank = trace->ranks; rank < trace->ranks + trace->rank_count; rank++)
        for (int i = 0; i < COUNTER_COUNT; i++)
            TABLE("counters", rank->counters[i].samples, rank->counters[i].count, FIELD(TIME, time),
                  FIELD(TIME, value));
#undef ROW
    LIST("texts", TEXT, trace->texts, trace->text_count);
}

static void pack_findings(struct pack *pack, const struct findings *findings)
{
#define ROW struct verdict
    TABLE("verdicts", findings->verdicts, findings->verdict_count, FIELD(TEXT, headline),
          FIELD(TEXT, advice));
#undef ROW
#define ROW struct key_cost
    TABLE("key_costs", findings->keys, findings->key_count, FIELD(INTEGER, key),
          NAMED("total", REAL, blame.total), PHASES(REAL, blame.phases), FIELD(REAL, bytes),
          FIELD(INTEGER, priority));
#undef ROW
#define ROW struct rank_cost
    TABLE("rank_costs", findings->ranks, findings->trace->rank_count, FIELD(REAL, step),
          FIELD(REAL, compute), FIELD(REAL, stalled), NAMED("total", REAL, blamed.total),
          PHASES(REAL, blamed.phases));
#undef ROW
#define ROW struct link
    TABLE("links", findings->links, findings->link_count, FIELD(INTEGER, from), FIELD(INTEGER, to),
          FIELD(REAL, bytes), FIELD(REAL, mbit), FIELD(REAL, least_mbit), FIELD(REAL, busy_share));
#undef ROW
#define ROW struct stall
    TABLE("stalls", findings->stalls, findings->stall_count, NAMED("start", TIME, when.start),
          NAMED("end", TIME, when.end), FIELD(INTEGER, rank), FIELD(INDEX, waiter),
          FIELD(INTEGER, key), FIELD(INTEGER, phase), FIELD(INTEGER, blamed_rank),
          PHASES(TIME, phases));
#undef ROW
#define ROW struct inversion
    TABLE("inversions", findings->inversions, findings->inversion_count, FIELD(INTEGER, victim),
          FIELD(INTEGER, blocker), FIELD(INTEGER, victim_priority),
          FIELD(INTEGER, blocker_priority), FIELD(INTEGER, count), FIELD(REAL, delay),
          FIELD(INTEGER, example));
#undef ROW
#define ROW struct path_segment
    TABLE("path", findings->path, findings->path_length, NAMED("start", TIME, when.start),
          NAMED("end", TIME, when.end), FIELD(INTEGER, rank), FIELD(INDEX, event),
          FIELD(INTEGER, is_compute), FIELD(INTEGER, phase));
#undef ROW
    LIST("warnings", TEXT, findings->warnings, findings->warning_count);
}

static void pack_timeline(struct pack *pack, const struct timeline *timeline)
{
#define ROW struct lane
    TABLE("lanes", timeline->lanes, timeline->lane_count, FIELD(INTEGER, rank),
          FIELD(INTEGER, kind), FIELD(INTEGER, track), FIELD(INTEGER, index), FIELD(INDEX, first),
          FIELD(INTEGER, count));
#undef ROW
#define ROW struct bar
    TABLE("bars", timeline->bars, timeline->bar_count, FIELD(TIME, start), FIELD(TIME, end),
          FIELD(INDEX, item));
#undef ROW
}

static void pack_summary(struct pack *pack, const struct run *run)
{
#define ROW struct run
    TABLE("summary", run, 1, NAMED("path", TEXT, trace.path), NAMED("library", TEXT, trace.library),
          NAMED("end", REAL, trace.end), NAMED("step_source", INTEGER, findings.steps.source),
          NAMED("steps", INTEGER, findings.steps.count), NAMED("step", REAL, findings.steps.median),
          NAMED("typical_start", REAL, findings.steps.typical.start),
          NAMED("typical_end", REAL, findings.steps.typical.end),
          NAMED("compute", REAL, findings.compute), NAMED("total", REAL, findings.waiting.total),
          PHASES(REAL, findings.waiting.phases), NAMED("bound", REAL, forecast.bound),
          NAMED("why_not", TEXT, forecast.why_not), NAMED("assumed", TEXT, forecast.assumed),
          NAMED("uneven_owners", TEXT, forecast.uneven_owners),
          NAMED("payload_share", REAL, forecast.payload_share));
#undef ROW
    const char *labels[PHASE_COUNT];
    for (int i = 0; i < PHASE_COUNT; i++)
        labels[i] = phase_label((enum phase)i);
    LIST("phases", TEXT, labels, PHASE_COUNT);
}

static void pack_predictions(struct pack *pack, const char *name,
                             const struct prediction *predictions, size_t count)
{
#define ROW struct prediction
    TABLE(name, predictions, count, FIELD(REAL, link_mbit), FIELD(INTEGER, ranks),
          FIELD(REAL, step), FIELD(REAL, bound));
#undef ROW
}

static skv_status write_run(FILE *stream, const struct run *run)
{
    const struct forecast *forecast = &run->forecast;
    struct timeline timeline;
    const skv_status status = timeline_make(&run->findings, &timeline);
    if (status != SKV_OK)
        return status;
    struct pack *pack = pack_begin(stream);
    if (!pack) {
        timeline_free(&timeline);
        return skv_fail(SKV_ERR_NO_MEMORY, "no memory for the page of %s", run->trace.path);
    }
    fputs("<script type=\"application/octet-stream\" class=\"run\">", stream);
    pack_summary(pack, run);
    pack_trace(pack, &run->trace);
    pack_findings(pack, &run->findings);
    pack_timeline(pack, &timeline);
    pack_predictions(pack, "as_run", &forecast->as_run, 1);
    pack_predictions(pack, "asked", &forecast->asked, 1);
    pack_predictions(pack, "grid", forecast->grid, forecast->grid_rows * forecast->grid_columns);
    pack_end(pack);
    fputs("</script>\n", stream);
    timeline_free(&timeline);
    return SKV_OK;
}

skv_status write_page(FILE *stream, const struct run *runs, int count)
{
    const char *head_end = strstr(page_markup, "</head>");
    const char *body_end = strstr(page_markup, "</body>");
    fprintf(stream, "%.*s<style>\n%s</style>\n%.*s", (int)(head_end - page_markup), page_markup,
            page_style, (int)(body_end - head_end), head_end);
    for (int i = 0; i < count; i++) {
        const skv_status status = write_run(stream, &runs[i]);
        if (status != SKV_OK)
            return status;
    }
    fprintf(stream, "<script type=\"module\">\n%s</script>\n%s", page_script, body_end);
    return SKV_OK;
}
