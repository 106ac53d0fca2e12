/* Walking back in time through whatever delayed an event. */
#ifndef TOOLS_REPORT_FINDINGS_CHAIN_H
#define TOOLS_REPORT_FINDINGS_CHAIN_H

#include "tools/report/findings/analysis.h"

struct chain {
    const struct analysis *analysis;
    double time;               /* all that is later has been explained */
    const struct event *event; /* null in the caller's own code */
    bool is_before_start;      /* of the event: it waits for a worker or the link */
    int32_t rank;
    double called_at;     /* where the caller's own code was entered */
    double last_wait_end; /* only earlier waits are followed from there */
    int idle_hops;        /* since `time` last moved */
};

/* Starts at `time`, which is the event's end, or its start to explain only what held it up. */
struct chain chain_from(const struct analysis *analysis, const struct event *event, double time);

/* Gives the stretch that ends where the last one began; false once time 0 is reached. It takes a
 * bounded number of hops, whatever cycles the trace has. */
bool chain_next(struct chain *chain, struct path_segment *segment);

#endif
