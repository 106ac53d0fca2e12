/* One rank's calls in program order, cut into cycles of one step each. */
#ifndef TOOLS_REPORT_FORECAST_CYCLES_H
#define TOOLS_REPORT_FORECAST_CYCLES_H

#include "tools/report/findings.h"

#include <string.h>

struct call {
    double made;
    uint64_t signature; /* equal for the same call in another step */
    int32_t event;      /* a task, an operation or a wait */
    int32_t thread;     /* NONE if a task made it */
    double code_start;  /* the caller's own code that follows, until its thread's next call */
    double code_end;
};

struct cycles {
    struct call *calls;
    int32_t call_count;
    int32_t *cuts; /* cycle i is the calls from cuts[i] to before cuts[i + 1] */
    int32_t count;
    int32_t first_analysed; /* the cycles that begin in analysed steps */
    int32_t analysed_count;
    int32_t anchor; /* the operation whose like begins each cycle; NONE if there is no cycle */
};

/* With an `anchor` of NONE it chooses one. On failure there is nothing to free. */
skv_status cycles_make(const struct findings *findings, int32_t rank, int32_t anchor,
                       struct cycles *cycles);
void cycles_free(struct cycles *cycles);

static inline int32_t cycle_length(const struct cycles *cycles, int32_t cycle)
{
    return cycles->cuts[cycle + 1] - cycles->cuts[cycle];
}

/* An analysed cycle of the usual length. There must be an analysed one. */
skv_status cycles_choose(const struct cycles *cycles, int32_t *cycle);

/* For each call of `cycle`, gives the place of its like in `pattern`, or NONE. */
skv_status cycles_match(const struct cycles *cycles, int32_t cycle, const struct call *pattern,
                        int32_t pattern_length, int32_t *places);

static inline bool is_kind(const struct trace *trace, const struct event *event, const char *kind)
{
    return strcmp(trace->texts[event->kind], kind) == 0;
}

static inline skv_status forecast_out_of_memory(void)
{
    skv_fail(SKV_ERR_NO_MEMORY, "out of memory while making the forecast");
    return SKV_ERR_NO_MEMORY;
}

#endif
