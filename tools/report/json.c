/* The report as JSON. Scripts rely on the names in docs/report.md: add to them, but change none. */
#include "examples/common/try.h"
#include "tools/json_out.h"
#include "tools/report/output.h"
#include "tools/report/path_summary.h"

#include <math.h>
#include <stdlib.h>

#define REPORT_FORMAT 1

static void put_ms(struct json_out *out, const char *name, double microseconds)
{
    json_number(out, name, microseconds / 1000);
}

static void put_rank(struct json_out *out, const char *name, int32_t rank)
{
    json_number(out, name, rank == NONE ? NAN : (double)rank);
}

static void put_key(struct json_out *out, const char *name, const struct trace *trace, int32_t key)
{
    json_text(out, name, key == NONE ? NULL : trace->keys[key].label);
}

static void put_phases(struct json_out *out, const char *name, const double *phases, double unit)
{
    json_begin_object(out, name);
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        json_number(out, phase_id(phase), phases[phase] / unit);
    json_end_object(out);
}

static void put_blame(struct json_out *out, const char *name, const struct blame *blame)
{
    put_ms(out, name, blame->total);
    put_phases(out, "phases_ms", blame->phases, 1000);
}

static void put_steps(struct json_out *out, const struct steps *steps)
{
    static const char *const sources[] = {[STEPS_MARKED] = "marked",
                                          [STEPS_COMMITTED] = "committed",
                                          [STEPS_INFERRED] = "inferred",
                                          [STEPS_NONE] = "none"};
    json_begin_object(out, "steps");
    json_text(out, "source", sources[steps->source]);
    json_integer(out, "count", steps->count);
    put_ms(out, "shortest_ms", steps->shortest);
    put_ms(out, "longest_ms", steps->longest);
    json_end_object(out);
}

static void put_verdicts(struct json_out *out, const struct findings *findings)
{
    json_begin_array(out, "verdicts");
    for (int32_t i = 0; i < findings->verdict_count; i++) {
        const struct verdict *verdict = &findings->verdicts[i];
        json_begin_object(out, NULL);
        json_text(out, "cause", cause_id(verdict->cause));
        put_ms(out, "cost_ms", verdict->cost);
        put_rank(out, "rank", verdict->rank);
        put_rank(out, "peer", verdict->peer);
        put_key(out, "key", findings->trace, verdict->key);
        json_text(out, "headline", verdict->headline);
        json_text(out, "advice", verdict->advice);
        json_end_object(out);
    }
    json_end_array(out);
}

static void put_keys(struct json_out *out, const struct findings *findings)
{
    json_begin_array(out, "keys");
    for (int32_t i = 0; i < findings->key_count; i++) {
        const struct key_cost *cost = &findings->keys[i];
        const struct key *key = &findings->trace->keys[cost->key];
        json_begin_object(out, NULL);
        json_text(out, "key", key->label);
        json_text(out, "name", key->name);
        json_boolean(out, "is_integer", key->is_integer);
        json_text(out, "store", key->store);
        put_blame(out, "waiting_ms", &cost->blame);
        json_number(out, "bytes", cost->bytes);
        json_integer(out, "priority", cost->priority);
        json_end_object(out);
    }
    json_end_array(out);
}

static void put_ranks(struct json_out *out, const struct findings *findings,
                      const struct path_summary *path)
{
    json_begin_array(out, "ranks");
    for (int32_t i = 0; i < findings->trace->rank_count; i++) {
        const struct rank *rank = &findings->trace->ranks[i];
        const struct rank_cost *cost = &findings->ranks[i];
        double if_present = rank->is_present ? 1 : NAN;
        double if_stepped = findings->steps.of_rank[i].count > 0 ? 1 : NAN;
        json_begin_object(out, NULL);
        json_integer(out, "rank", i);
        json_boolean(out, "present", rank->is_present);
        json_text(out, "host", rank->is_present ? rank->host : NULL);
        json_text(out, "schedule", rank->is_present ? rank->schedule : NULL);
        json_number(out, "workers", if_present * rank->workers);
        json_number(out, "dropped", if_present * (double)rank->dropped);
        put_ms(out, "clock_error_ms", if_present * rank->clock_error);
        put_ms(out, "step_ms", if_stepped * cost->step);
        put_ms(out, "compute_ms", if_stepped * cost->compute);
        put_ms(out, "waiting_ms", if_stepped * cost->stalled);
        put_blame(out, "blamed_ms", &cost->blamed);
        json_number(out, "critical_share", path->ranks[i]);
        json_end_object(out);
    }
    json_end_array(out);
}

static void put_links(struct json_out *out, const struct findings *findings)
{
    json_begin_array(out, "links");
    for (int32_t i = 0; i < findings->link_count; i++) {
        const struct link *link = &findings->links[i];
        json_begin_object(out, NULL);
        put_rank(out, "from", link->from);
        put_rank(out, "to", link->to);
        json_number(out, "bytes", link->bytes);
        json_number(out, "mbit", link->mbit);
        json_number(out, "least_mbit", link->least_mbit);
        json_number(out, "busy_share", link->busy_share);
        json_end_object(out);
    }
    json_end_array(out);
}

static void put_inversions(struct json_out *out, const struct findings *findings)
{
    json_begin_array(out, "inversions");
    for (int32_t i = 0; i < findings->inversion_count; i++) {
        const struct inversion *inversion = &findings->inversions[i];
        json_begin_object(out, NULL);
        put_key(out, "victim", findings->trace, inversion->victim);
        json_integer(out, "victim_priority", inversion->victim_priority);
        put_key(out, "blocker", findings->trace, inversion->blocker);
        json_integer(out, "blocker_priority", inversion->blocker_priority);
        json_integer(out, "count", inversion->count);
        put_ms(out, "delay_ms", inversion->delay);
        json_end_object(out);
    }
    json_end_array(out);
}

static void put_prediction(struct json_out *out, const char *name, struct prediction prediction)
{
    if (prediction.ranks == 0) {
        json_null(out, name);
        return;
    }
    json_begin_object(out, name);
    json_integer(out, "ranks", prediction.ranks);
    json_number(out, "link_mbit", prediction.link_mbit);
    put_ms(out, "step_ms", prediction.step);
    put_ms(out, "bound_ms", prediction.bound);
    json_end_object(out);
}

static void put_predictions(struct json_out *out, const struct forecast *forecast)
{
    const struct prediction none = {0};
    json_begin_object(out, "predictions");
    json_text(out, "why_not", forecast->why_not);
    json_text(out, "assumed", forecast->assumed);
    json_text(out, "uneven_owners", forecast->uneven_owners);
    put_prediction(out, "as_run", forecast->why_not ? none : forecast->as_run);
    put_prediction(out, "asked", forecast->why_not ? none : forecast->asked);
    json_begin_array(out, "grid");
    for (int32_t i = 0; i < forecast->grid_rows * forecast->grid_columns; i++)
        put_prediction(out, NULL, forecast->grid[i]);
    json_end_array(out);
    json_end_object(out);
}

static void put_stalls(struct json_out *out, const struct findings *findings)
{
    json_begin_array(out, "stalls");
    for (int32_t i = 0; i < findings->stall_count; i++) {
        const struct stall *stall = &findings->stalls[i];
        json_begin_object(out, NULL);
        put_rank(out, "rank", stall->rank);
        put_ms(out, "start_ms", stall->when.start);
        put_ms(out, "length_ms", stall->when.end - stall->when.start);
        put_key(out, "key", findings->trace, stall->key);
        json_text(out, "phase", phase_id(stall->phase));
        put_rank(out, "blamed_rank", stall->blamed_rank);
        put_phases(out, "phases_ms", stall->phases, 1000);
        json_end_object(out);
    }
    json_end_array(out);
}

static skv_status put_run(struct json_out *out, const struct run *run)
{
    const struct findings *findings = &run->findings;
    struct path_summary path;
    TRY(path_summarize(findings, &path));
    json_begin_object(out, NULL);
    json_text(out, "trace", run->trace.path);
    json_text(out, "library", run->trace.library);
    json_integer(out, "events", run->trace.event_count);
    put_verdicts(out, findings);
    put_ms(out, "step_ms", findings->steps.median);
    put_ms(out, "bound_ms", run->forecast.bound);
    put_ms(out, "compute_ms", findings->compute);
    put_blame(out, "waiting_ms", &findings->waiting);
    json_number(out, "link_mbit", findings->link_mbit);
    put_steps(out, &findings->steps);
    put_keys(out, findings);
    put_ranks(out, findings, &path);
    put_links(out, findings);
    put_inversions(out, findings);

    json_begin_object(out, "critical_path");
    json_number(out, "compute_share", path.compute);
    put_phases(out, "phase_shares", path.phases, 1);
    json_end_object(out);

    put_predictions(out, &run->forecast);
    json_begin_array(out, "warnings");
    for (int32_t i = 0; i < findings->warning_count; i++)
        json_text(out, NULL, findings->warnings[i]);
    json_end_array(out);
    put_stalls(out, findings);
    json_end_object(out);
    free(path.ranks);
    return SKV_OK;
}

skv_status write_json(FILE *stream, const struct run *runs, int count)
{
    struct json_out out = {.stream = stream};
    json_begin_object(&out, NULL);
    json_integer(&out, "format", REPORT_FORMAT);
    json_begin_array(&out, "runs");
    for (int i = 0; i < count; i++)
        TRY(put_run(&out, &runs[i]));
    json_end_array(&out);
    json_end_object(&out);
    putc('\n', stream);
    return SKV_OK;
}
