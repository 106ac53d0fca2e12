#include "tools/report/findings/timeset.h"

#include "tools/report/findings/analysis.h"

skv_status timeset_create(struct timeset *set, size_t most)
{
    set->count = 0;
    return ALLOCATE(set->parts, most);
}

void timeset_free(struct timeset *set)
{
    free(set->parts);
    *set = (struct timeset){0};
}

void timeset_add(struct timeset *set, struct interval interval)
{
    if (interval.end <= interval.start)
        return;
    double before = 0;
    if (set->count > 0) {
        struct timeset_part *last = &set->parts[set->count - 1];
        if (interval.start <= last->when.end) {
            last->when.end = fmax(last->when.end, interval.end);
            return;
        }
        before = last->before + length_of(last->when);
    }
    set->parts[set->count++] = (struct timeset_part){interval, before};
}

/* The last part that starts at or before `time`, or null. */
static const struct timeset_part *part_at(const struct timeset *set, double time)
{
    int32_t low = 0;
    for (int32_t high = set->count; low < high;) {
        const int32_t middle = low + (high - low) / 2;
        if (set->parts[middle].when.start <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? &set->parts[low - 1] : NULL;
}

double timeset_before(const struct timeset *set, double time)
{
    const struct timeset_part *part = part_at(set, time);
    return part ? part->before + (fmin(time, part->when.end) - part->when.start) : 0;
}

double timeset_within(const struct timeset *set, struct interval interval)
{
    return fmax(0, timeset_before(set, interval.end) - timeset_before(set, interval.start));
}

bool timeset_has(const struct timeset *set, double time)
{
    const struct timeset_part *part = part_at(set, time);
    return part && time < part->when.end;
}

skv_status timeset_subtract(const struct timeset *set, const struct timeset *taken,
                            struct timeset *rest)
{
    TRY(timeset_create(rest, (size_t)set->count + (size_t)taken->count));
    int32_t next = 0;
    for (int32_t i = 0; i < set->count; i++) {
        struct interval left = set->parts[i].when;
        for (; next < taken->count && taken->parts[next].when.start < left.end; next++) {
            const struct interval hole = taken->parts[next].when;
            timeset_add(rest, (struct interval){left.start, hole.start});
            left.start = fmax(left.start, hole.end);
            if (hole.end > left.end)
                break;
        }
        timeset_add(rest, left);
    }
    return SKV_OK;
}

double timeset_overlap(const struct timeset *set, const struct timeset *other)
{
    double total = 0;
    for (int32_t i = 0; i < set->count; i++)
        total += timeset_within(other, set->parts[i].when);
    return total;
}
