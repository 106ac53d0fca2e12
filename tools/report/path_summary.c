#include "tools/report/path_summary.h"

#include <math.h>
#include <stdlib.h>

static struct interval analysed_time(const struct findings *findings)
{
    struct interval whole = {INFINITY, -INFINITY};
    for (int32_t rank = 0; rank < findings->trace->rank_count; rank++) {
        const struct step_list *steps = &findings->steps.of_rank[rank];
        if (steps->count > 0) {
            whole.start = fmin(whole.start, steps->items[0].start);
            whole.end = fmax(whole.end, steps->items[steps->count - 1].end);
        }
    }
    return whole;
}

skv_status path_summarize(const struct findings *findings, struct path_summary *summary)
{
    int32_t rank_count = findings->trace->rank_count;
    *summary = (struct path_summary){.ranks = calloc(rank_count, sizeof *summary->ranks)};
    if (!summary->ranks)
        return skv_fail(SKV_ERR_NO_MEMORY, "out of memory");
    struct interval whole = analysed_time(findings);
    double total = 0;
    for (int32_t i = 0; i < findings->path_length; i++) {
        const struct path_segment *segment = &findings->path[i];
        double length =
            fmax(0, fmin(segment->when.end, whole.end) - fmax(segment->when.start, whole.start));
        *(segment->is_compute ? &summary->compute : &summary->phases[segment->phase]) += length;
        summary->ranks[segment->rank] += length;
        total += length;
    }
    double scale = total > 0 ? 1 / total : NAN;
    summary->compute *= scale;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        summary->phases[phase] *= scale;
    for (int32_t rank = 0; rank < rank_count; rank++)
        summary->ranks[rank] *= scale;
    return SKV_OK;
}
