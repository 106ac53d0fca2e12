/* Sets of times, as sorted intervals that do not touch. */
#ifndef TOOLS_REPORT_FINDINGS_TIMESET_H
#define TOOLS_REPORT_FINDINGS_TIMESET_H

#include "tools/report/findings.h"

/* All zeros is the empty set. */
struct timeset {
    struct timeset_part {
        struct interval when;
        double before; /* the length of the earlier parts */
    } * parts;
    int32_t count;
};

static inline double length_of(struct interval interval)
{
    return interval.end - interval.start;
}

/* Makes an empty set with room for `most` additions. */
skv_status timeset_create(struct timeset *set, size_t most);
void timeset_free(struct timeset *set);

/* Add intervals in the order of their starts. */
void timeset_add(struct timeset *set, struct interval interval);

/* How much of the set lies before `time`, or within `interval`. */
double timeset_before(const struct timeset *set, double time);
double timeset_within(const struct timeset *set, struct interval interval);

bool timeset_has(const struct timeset *set, double time);

/* Creates `rest` from the times of `set` that `taken` lacks. */
skv_status timeset_subtract(const struct timeset *set, const struct timeset *taken,
                            struct timeset *rest);

/* The length of what two sets have in common. */
double timeset_overlap(const struct timeset *set, const struct timeset *other);

#endif
