/* A run as it is drawn, in the page and in the SVG: lanes of bars. Times are microseconds. */
#ifndef TOOLS_REPORT_TIMELINE_H
#define TOOLS_REPORT_TIMELINE_H

#include "tools/report/findings.h"

/* As many as page/palette.css has. */
#define KEY_COLOURS 8

/* With more ranks than this, one lane has a rank's messages to all the others. */
#define MOST_RANKS_WITH_OWN_LINKS 4

/* page/run.js has the same list. */
enum lane_kind {
    LANE_STEPS,
    LANE_STALLS,
    LANE_OUTER_SPANS, /* that hide behind inner ones in LANE_COMPUTE */
    LANE_COMPUTE,     /* tasks, spans, and a caller's time between its waits */
    LANE_WAITS,
    LANE_JOBS,
    LANE_MESSAGES,      /* from a send's start, or the arrival before it, to its receive's end */
    LANE_SMALL_MESSAGES /* kept apart, since they would take credit for the large ones' time */
};

struct bar {
    double start;
    double end;
    /* By the lane's kind, a step's number, or the index of a stall or an event. NONE is the
     * caller's code. */
    int32_t item;
};

/* Its bars are in order of time and do not overlap. No lane is empty. */
struct lane {
    int32_t rank;
    enum lane_kind kind;
    enum track_kind track; /* TRACK_STEPS for steps and stalls */
    int32_t index;         /* the thread, or the other rank; NONE for all */
    int32_t first;         /* into `bars` */
    int32_t count;
};

struct timeline {
    struct lane *lanes; /* by rank, track and index */
    int32_t lane_count;
    struct bar *bars;
    int32_t bar_count;
};

/* On failure there is nothing to free. */
skv_status timeline_make(const struct findings *findings, struct timeline *timeline);
void timeline_free(struct timeline *timeline);

/* The palette is a ramp, so numbered layers get their colours in order. As in page/run.js. */
int key_colour(const struct trace *trace, int32_t key);

#endif
