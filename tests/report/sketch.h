/* Traces made by hand, to test the analysis on known answers. Times are milliseconds. */
#ifndef TESTS_REPORT_SKETCH_H
#define TESTS_REPORT_SKETCH_H

#include "tests/harness.h"
#include "tools/report/findings.h"

enum {
    MOST_SKETCHED_EVENTS = 1000
};

/* As in docs/trace-format.md. An id of 0, or a null text, is left out. */
struct sketched_event {
    const char *category;
    int rank;
    double start;
    double end;
    double queued; /* how long it was ready before its start */
    const char *name;
    const char *kind;
    const char *key;
    const char *store; /* by default, the same for all keys */
    int after;
    int ended_by;
    int need;
    int peer;
    int priority;
    int64_t bytes;
};

/* Everything is submitted at time 0, by one thread. */
struct sketch {
    int ranks;
    int missing_ranks;    /* the last so many are not in the file */
    double complete_from; /* if not 0, rank 0 dropped events before it */
    const char *schedule;
    struct sketched_event events[1 + MOST_SKETCHED_EVENTS]; /* by id */
    int count;
    struct trace trace;
    struct findings findings;
};

struct sketch *sketch_create(int ranks);
void sketch_free(struct sketch *sketch);

/* Both give the event's id. The second adds a send, and its receive, whose id it gives. */
int sketch_add(struct sketch *sketch, struct sketched_event event);
int sketch_message(struct sketch *sketch, struct sketched_event send);

/* The same, for a variable named `sketch` and the fields of an event. */
#define ADD(...) sketch_add(sketch, (struct sketched_event){__VA_ARGS__})
#define MESSAGE(...) sketch_message(sketch, (struct sketched_event){__VA_ARGS__})

/* Writes the trace, reads and analyses it, and checks what must hold for any trace. */
const struct findings *sketch_analyse(struct sketch *sketch);

const char *key_name(const struct findings *findings, int32_t key);

/* Compares a time of the findings with one in milliseconds. */
#define IS_MS(time, expected) check_ms(HERE, #time, time, expected)
void check_ms(struct place place, const char *text, double time, double expected);

#define MENTIONS(text, part) check_mentions(HERE, text, part)
void check_mentions(struct place place, const char *text, const char *part);

#endif
