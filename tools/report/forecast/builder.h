/* Between model.c and edges.c. */
#ifndef TOOLS_REPORT_FORECAST_BUILDER_H
#define TOOLS_REPORT_FORECAST_BUILDER_H

#include "tools/report/forecast/model.h"

/* The nodes of one call; NONE where it has none. */
struct call_nodes {
    int32_t first; /* waits for the call's inputs */
    int32_t exchange;
    int32_t last; /* writes its outputs */
    int32_t code;
};

/* A call of the pattern, some steps ago. */
struct origin {
    int32_t place; /* NONE if it has no like there */
    int32_t lag;
    int32_t event;
};

struct builder {
    const struct trace *trace;
    struct step_model *model;
    struct cycles cycles;
    const struct call *pattern;
    int32_t length;
    struct call_time *times[SIDE_COUNT];
    struct operation_cost *costs;
    struct call_nodes *nodes;
    struct origin *origins; /* of each call, and of each event that completed one */
    int32_t edge_capacity;
    bool lacks_memory;
};

static inline const struct event *call_at(const struct builder *builder, int32_t place)
{
    return &builder->trace->events[builder->pattern[place].event];
}

/* Whether the operation began while one of its outputs was still in use. */
bool needs_outputs_later(const struct trace *trace, const struct event *operation);

/* `cycle` is the pattern's. */
skv_status add_edges(struct builder *builder, int32_t cycle);

#endif
