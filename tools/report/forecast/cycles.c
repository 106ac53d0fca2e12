/* Steps are told apart by the order of the calls and not by time, because a caller may submit
 * steps long before they run. A cycle begins at an operation that comes once in a step. */
#include "tools/report/forecast/cycles.h"

#include "tools/statistics.h"

#include <math.h>
#include <stdlib.h>

static bool is_call(const struct event *event)
{
    return event->category == CATEGORY_TASK || event->category == CATEGORY_OPERATION ||
           event->category == CATEGORY_WAIT;
}

/* A task's name may hold the number of its step, so tasks are known by their order alone. */
static uint64_t signature_of(const struct event *event)
{
    const int32_t text = event->category == CATEGORY_WAIT        ? event->name
                         : event->category == CATEGORY_OPERATION ? event->kind
                                                                 : 0;
    const int32_t key = event->category == CATEGORY_OPERATION ? event->key : NONE;
    return (uint64_t)event->category << 60 ^ (uint64_t)text << 32 ^ (uint32_t)key;
}

static struct call call_of(const struct trace *trace, int32_t index)
{
    const struct event *event = &trace->events[index];
    struct call call = {.made = event->submitted,
                        .signature = signature_of(event),
                        .event = index,
                        .thread = event->thread,
                        .code_start = event->submitted};
    if (event->category == CATEGORY_WAIT) {
        const bool blocked = event->after != NONE || event->need_count == 0;
        call.made = event->start;
        call.thread = event->track == NONE ? 0 : trace->tracks[event->track].index;
        call.code_start = blocked ? event->end : event->start;
    }
    call.code_end = call.code_start;
    return call;
}

static int by_time(const void *left, const void *right)
{
    const struct call *a = left;
    const struct call *b = right;
    if (a->made != b->made)
        return a->made < b->made ? -1 : 1;
    return a->event - b->event;
}

static int by_thread(const void *left, const void *right)
{
    const struct call *a = left;
    const struct call *b = right;
    if (a->thread != b->thread)
        return a->thread < b->thread ? -1 : 1;
    return by_time(left, right);
}

static skv_status list_calls(const struct trace *trace, int32_t rank, struct cycles *cycles)
{
    size_t count = 0;
    for (int32_t i = 0; i < trace->event_count; i++)
        count += trace->events[i].rank == rank && is_call(&trace->events[i]);
    struct call *calls = cycles->calls = calloc(count + 1, sizeof *calls);
    cycles->cuts = calloc(count + 1, sizeof *cycles->cuts);
    if (!calls || !cycles->cuts)
        return forecast_out_of_memory();
    for (int32_t i = 0; i < trace->event_count; i++)
        if (trace->events[i].rank == rank && is_call(&trace->events[i]))
            calls[cycles->call_count++] = call_of(trace, i);

    qsort(calls, count, sizeof *calls, by_thread);
    for (size_t i = 0; i + 1 < count; i++)
        if (calls[i].thread != NONE && calls[i].thread == calls[i + 1].thread)
            calls[i].code_end = fmax(calls[i].code_start, calls[i + 1].made);
    qsort(calls, count, sizeof *calls, by_time);
    return SKV_OK;
}

/* A call's signature and its place in some list. */
struct signed_place {
    uint64_t signature;
    int32_t place;
};

static int by_signature(const void *left, const void *right)
{
    const struct signed_place *a = left;
    const struct signed_place *b = right;
    if (a->signature != b->signature)
        return a->signature < b->signature ? -1 : 1;
    return a->place - b->place;
}

static bool is_analysed(const struct event *event, const struct step_list *steps)
{
    return event->category == CATEGORY_OPERATION && event->key != NONE &&
           event->start >= steps->items[0].start &&
           event->start < steps->items[steps->count - 1].end;
}

/* Takes the operation that comes most nearly once in a step; of equals, the first. */
static skv_status choose_anchor(const struct trace *trace, const struct step_list *steps,
                                struct cycles *cycles)
{
    struct signed_place *list = calloc((size_t)cycles->call_count + 1, sizeof *list);
    if (!list)
        return forecast_out_of_memory();
    int32_t count = 0;
    for (int32_t i = 0; i < cycles->call_count; i++)
        if (is_analysed(&trace->events[cycles->calls[i].event], steps))
            list[count++] = (struct signed_place){cycles->calls[i].signature, i};
    qsort(list, (size_t)count, sizeof *list, by_signature);

    double least_misfit = INFINITY;
    int32_t best = NONE;
    for (int32_t first = 0, end = 0; first < count; first = end) {
        while (end < count && list[end].signature == list[first].signature)
            end++;
        /* One that comes in every step, however often, is better than one that does not. */
        const double per_step = (double)(end - first) / steps->count;
        const double misfit = per_step >= 0.75 ? fmax(round(per_step), 1) : INT32_MAX / per_step;
        if (misfit < least_misfit || (misfit == least_misfit && list[first].place < best)) {
            least_misfit = misfit;
            best = list[first].place;
        }
    }
    cycles->anchor = best == NONE ? NONE : cycles->calls[best].event;
    free(list);
    return SKV_OK;
}

static void cut(const struct trace *trace, const struct step_list *steps, struct cycles *cycles)
{
    const uint64_t signature = signature_of(&trace->events[cycles->anchor]);
    int32_t earlier = 0;
    int32_t analysed = 0;
    for (int32_t i = 0; i < cycles->call_count; i++) {
        if (cycles->calls[i].signature != signature)
            continue;
        analysed += is_analysed(&trace->events[cycles->calls[i].event], steps);
        earlier += analysed == 0;
    }
    const int32_t per_step = (int32_t)fmax(round((double)analysed / steps->count), 1);
    int32_t seen = 0;
    int32_t cuts = 0;
    for (int32_t i = 0; i < cycles->call_count; i++)
        if (cycles->calls[i].signature == signature && (seen++ - earlier) % per_step == 0)
            cycles->cuts[cuts++] = i;
    cycles->count = cuts > 0 ? cuts - 1 : 0;
    cycles->first_analysed = earlier / per_step;
    cycles->analysed_count = (int32_t)fmax(
        fmin(ceil((double)analysed / per_step), cycles->count - cycles->first_analysed), 0);
}

skv_status cycles_make(const struct findings *findings, int32_t rank, int32_t anchor,
                       struct cycles *cycles)
{
    const struct step_list *steps = &findings->steps.of_rank[rank];
    *cycles = (struct cycles){.anchor = anchor};
    if (steps->count == 0)
        return SKV_OK;
    skv_status status = list_calls(findings->trace, rank, cycles);
    if (status == SKV_OK && anchor == NONE)
        status = choose_anchor(findings->trace, steps, cycles);
    if (status != SKV_OK)
        cycles_free(cycles);
    else if (cycles->anchor != NONE)
        cut(findings->trace, steps, cycles);
    return status;
}

void cycles_free(struct cycles *cycles)
{
    free(cycles->calls);
    free(cycles->cuts);
    *cycles = (struct cycles){.anchor = NONE};
}

skv_status cycles_choose(const struct cycles *cycles, int32_t *cycle)
{
    /* An odd count makes the median one of the lengths. */
    const int32_t count = cycles->analysed_count - (cycles->analysed_count + 1) % 2;
    double *lengths = calloc((size_t)count, sizeof *lengths);
    if (!lengths)
        return forecast_out_of_memory();
    for (int32_t i = 0; i < count; i++)
        lengths[i] = cycle_length(cycles, cycles->first_analysed + i);
    const int32_t usual = (int32_t)summarise(lengths, (size_t)count).median;
    free(lengths);

    /* The one with the most usual cycles before it, since it depends on those. */
    int32_t run = 0;
    int32_t longest_run = 0;
    for (int32_t i = 0; i < cycles->first_analysed + cycles->analysed_count; i++) {
        run = cycle_length(cycles, i) == usual ? run + 1 : 0;
        if (i >= cycles->first_analysed && run > longest_run) {
            longest_run = run;
            *cycle = i;
        }
    }
    return SKV_OK;
}

static struct signed_place *sort_signatures(const struct call *calls, int32_t count)
{
    struct signed_place *list = calloc((size_t)count, sizeof *list);
    if (!list)
        return NULL;
    for (int32_t i = 0; i < count; i++)
        list[i] = (struct signed_place){calls[i].signature, i};
    qsort(list, (size_t)count, sizeof *list, by_signature);
    return list;
}

/* The nth call of a signature goes with the nth. */
skv_status cycles_match(const struct cycles *cycles, int32_t cycle, const struct call *pattern,
                        int32_t pattern_length, int32_t *places)
{
    const int32_t length = cycle_length(cycles, cycle);
    struct signed_place *ours = sort_signatures(cycles->calls + cycles->cuts[cycle], length);
    struct signed_place *theirs = sort_signatures(pattern, pattern_length);
    const bool has_memory = ours && theirs;
    for (int32_t i = 0, j = 0; has_memory && i < length; i++) {
        while (j < pattern_length && theirs[j].signature < ours[i].signature)
            j++;
        const bool found = j < pattern_length && theirs[j].signature == ours[i].signature;
        places[ours[i].place] = found ? theirs[j++].place : NONE;
    }
    free(ours);
    free(theirs);
    return has_memory ? SKV_OK : forecast_out_of_memory();
}
