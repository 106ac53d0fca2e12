/* Arranging a rank's events for the file: on the trace's clock, and on tracks where they nest. */
#ifndef SKV_RUNTIME_TRACE_LAYOUT_H
#define SKV_RUNTIME_TRACE_LAYOUT_H

#include "runtime/trace/clock.h"
#include "runtime/trace/event.h"

struct skv__placed_event {
    struct skv__event *event;
    int64_t start; /* nanoseconds, and less than `end` */
    int64_t end;
    int lane;
};

struct skv__sample {
    int64_t time;
    int64_t value;
};

struct skv__layout {
    struct skv__placed_event *events; /* by track, and then by start */
    size_t count;
    struct skv__sample *ready_samples; /* of the tasks and jobs that wait for a worker */
    size_t ready_sample_count;
};

/* Also turns each step's mark into the step that it begins. False without memory. */
bool skv__layout_make(struct skv__recording *recording, const struct skv__clock *clock,
                      struct skv__layout *layout);
void skv__layout_free(struct skv__layout *layout);

static inline bool skv__same_track(struct skv__track a, struct skv__track b)
{
    return a.kind == b.kind && a.index == b.index;
}

#endif
