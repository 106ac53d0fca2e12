/* A priority queue for the simulation: the least `due` first, ties in order of insertion. */
#ifndef TOOLS_REPORT_FORECAST_AGENDA_H
#define TOOLS_REPORT_FORECAST_AGENDA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Something that a node of one step has to do on one side. */
struct errand {
    double time;       /* that it still takes */
    double not_before; /* its earliest end */
    int32_t instance;
    int32_t stage;
};

struct agenda_entry {
    double due;
    uint64_t order;
    struct errand errand;
};

/* All zeros is an empty one. */
struct agenda {
    struct agenda_entry *entries; /* the first is at 0 */
    size_t count;
    size_t capacity;
    uint64_t inserted;
};

/* False without memory. */
bool agenda_add(struct agenda *agenda, double due, struct errand errand);
struct errand agenda_take(struct agenda *agenda);
void agenda_free(struct agenda *agenda);

#endif
