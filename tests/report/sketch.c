#include "tests/report/sketch.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TOLERANCE 0.01 /* microseconds */

struct sketch *sketch_create(int ranks)
{
    struct sketch *sketch = calloc(1, sizeof *sketch);
    CHECK(sketch);
    sketch->ranks = ranks;
    sketch->schedule = "priority";
    return sketch;
}

void sketch_free(struct sketch *sketch)
{
    findings_free(&sketch->findings);
    trace_free(&sketch->trace);
    free(sketch);
}

int sketch_add(struct sketch *sketch, struct sketched_event event)
{
    CHECK(sketch->count < MOST_SKETCHED_EVENTS);
    sketch->events[++sketch->count] = event;
    return sketch->count;
}

int sketch_message(struct sketch *sketch, struct sketched_event send)
{
    send.category = "send";
    return sketch_add(sketch, (struct sketched_event){"receive", send.peer, send.start, send.end,
                                                      .after = sketch_add(sketch, send),
                                                      .peer = send.rank, .bytes = send.bytes});
}

static void write_event(FILE *file, int id, const struct sketched_event *event)
{
    fprintf(file,
            ",\n{\"ph\":\"%s\",\"cat\":\"%s\",\"name\":\"%s\",\"pid\":%d,\"tid\":1,\"ts\":%.3f,"
            "\"dur\":%.3f,\"args\":{\"id\":%d,\"submitted\":0,\"thread\":0,\"ready\":%.3f,"
            "\"end\":%.3f,\"peer\":%d,\"priority\":%d,\"bytes\":%lld",
            strcmp(event->category, "operation") == 0 ? "b" : "X", event->category,
            event->name ? event->name : event->category, event->rank, 1000 * event->start,
            1000 * (event->end - event->start), id, 1000 * (event->start - event->queued),
            1000 * event->end, event->peer, event->priority, (long long)event->bytes);
    if (event->kind)
        fprintf(file, ",\"kind\":\"%s\"", event->kind);
    if (event->key || event->store)
        fprintf(file, ",\"store\":\"%s\"", event->store ? event->store : "dist_sync#1");
    if (event->key)
        fprintf(file, ",\"key\":\"%s\"", event->key);
    if (event->after)
        fprintf(file, ",\"after\":%d", event->after);
    if (event->ended_by)
        fprintf(file, ",\"ended_by\":%d", event->ended_by);
    if (event->need)
        fprintf(file, ",\"needs\":[%d]", event->need);
    fputs("}}", file);
}

static void write_trace(const struct sketch *sketch, const char *path)
{
    FILE *file = fopen(path, "w");
    CHECK(file);
    fprintf(file,
            "{\"traceEvents\":[{\"ph\":\"M\",\"pid\":0,\"name\":\"starkv_trace\","
            "\"args\":{\"format\":1,\"library\":\"0\",\"ranks\":%d}}",
            sketch->ranks);
    const int present = sketch->ranks - sketch->missing_ranks;
    for (int rank = 0; rank < present; rank++) {
        const double complete_from = rank == 0 ? 1000 * sketch->complete_from : 0;
        fprintf(
            file,
            ",\n{\"ph\":\"M\",\"pid\":%d,\"name\":\"starkv_rank\",\"args\":{\"host\":\"host%d\","
            "\"workers\":1,\"schedule\":\"%s\",\"dropped\":%d,\"complete_from\":%.3f,"
            "\"clock_error\":0}}",
            rank, rank, sketch->schedule, complete_from > 0 ? 7 : 0, complete_from);
    }
    for (int id = 1; id <= sketch->count; id++)
        if (sketch->events[id].rank < present)
            write_event(file, id, &sketch->events[id]);
    fputs("]}\n", file);
    CHECK(fclose(file) == 0);
}

static void check_stalls(const struct findings *findings)
{
    double reached[MAX_RANKS] = {0};
    for (int32_t i = 0; i < findings->stall_count; i++) {
        const struct stall *stall = &findings->stalls[i];
        CHECK(stall->when.start >= reached[stall->rank] && stall->when.end > stall->when.start);
        reached[stall->rank] = stall->when.end;
        CHECK(stall->blamed_rank >= 0 && stall->blamed_rank < findings->trace->rank_count);
        double left = stall->when.end - stall->when.start;
        for (int phase = 0; phase < PHASE_COUNT; phase++) {
            CHECK(stall->phases[phase] >= 0 && stall->phases[phase] <= stall->phases[stall->phase]);
            left -= stall->phases[phase];
        }
        CHECK(fabs(left) < TOLERANCE);
    }
}

/* The time that ranks were stalled is the time that ranks are blamed for. */
static void check_totals(const struct findings *findings)
{
    double stalled = 0;
    double blamed = 0;
    int stepping = 0;
    for (int32_t rank = 0; rank < findings->trace->rank_count; rank++) {
        stalled += findings->ranks[rank].stalled;
        blamed += findings->ranks[rank].blamed.total;
        stepping += findings->steps.of_rank[rank].count > 0;
    }
    CHECK(fabs(stalled - stepping * findings->waiting.total) < TOLERANCE);
    CHECK(fabs(blamed - findings->waiting.total) < TOLERANCE);
}

const struct findings *sketch_analyse(struct sketch *sketch)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/trace.json", job_folder());
    write_trace(sketch, path);
    OK(trace_read(path, &sketch->trace));
    const struct findings *findings = &sketch->findings;
    OK(findings_make(&sketch->trace, &sketch->findings));

    check_stalls(findings);
    check_totals(findings);
    for (int32_t i = 0; i < findings->path_length; i++) {
        CHECK(findings->path[i].when.start == (i > 0 ? findings->path[i - 1].when.end : 0));
        CHECK(findings->path[i].when.end > findings->path[i].when.start);
    }
    CHECK(findings->verdict_count > 0);
    for (int32_t i = 0; i < findings->verdict_count; i++) {
        const struct verdict *verdict = &findings->verdicts[i];
        CHECK(verdict->cost >= 0 && (i == 0 || verdict->cost <= verdict[-1].cost));
        CHECK(verdict->headline && verdict->advice);
        if (strstr(verdict->headline, "nan") || strstr(verdict->headline, "inf"))
            FAIL("a verdict is: %s", verdict->headline);
    }
    return findings;
}

const char *key_name(const struct findings *findings, int32_t key)
{
    return key == NONE ? "" : findings->trace->keys[key].name;
}

void check_ms(struct place place, const char *text, double time, double expected)
{
    if (!(fabs(time - 1000 * expected) < TOLERANCE))
        fail_at(place, "%s is %g ms, not %g", text, time / 1000, expected);
}

void check_mentions(struct place place, const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_at(place, "'%s' lacks '%s'", text, part);
}
