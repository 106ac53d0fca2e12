/* Puts a draft in an order that does not depend on the file's, and turns its ids into indices. */
#include "tools/report/reader/draft.h"

#include "examples/common/try.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Compares two items of one of the draft's arrays, given the addresses of their indices. */
typedef int comparison(const void *left, const void *right, void *draft);

static int index_at(const void *address)
{
    return *(const int32_t *)address;
}

static int compare_tracks(const void *left, const void *right, void *draft)
{
    const struct track *tracks = ((struct draft *)draft)->trace->tracks;
    struct track a = tracks[index_at(left)], b = tracks[index_at(right)];
    if (a.rank != b.rank)
        return COMPARE(a.rank, b.rank);
    if (a.kind != b.kind)
        return COMPARE(a.kind, b.kind);
    return a.index != b.index ? COMPARE(a.index, b.index) : COMPARE(a.lane, b.lane);
}

static int compare_keys(const void *left, const void *right, void *draft)
{
    const struct key *keys = ((struct draft *)draft)->trace->keys;
    struct key a = keys[index_at(left)], b = keys[index_at(right)];
    if (a.name != b.name)
        return strverscmp(a.name, b.name);
    return a.store != b.store ? strverscmp(a.store, b.store) : a.is_integer - b.is_integer;
}

static int compare_ids(const void *left, const void *right, void *draft)
{
    const struct event_ids *ids = ((struct draft *)draft)->ids;
    return COMPARE(ids[index_at(left)].own, ids[index_at(right)].own);
}

static int compare_events(const void *left, const void *right, void *draft)
{
    const struct event *events = ((struct draft *)draft)->trace->events;
    const struct event *a = &events[index_at(left)], *b = &events[index_at(right)];
    if (a->start != b->start)
        return COMPARE(a->start, b->start);
    return a->end != b->end ? COMPARE(b->end, a->end) : compare_ids(left, right, draft);
}

static int compare_samples(const void *left, const void *right)
{
    const struct sample *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->value, b->value);
}

/* The indices 0 to count - 1, sorted; null for want of memory. */
static int32_t *sorted_indices(struct draft *draft, int32_t count, comparison *compare)
{
    int32_t *order = calloc(count + 1, sizeof *order);
    if (!order)
        return NULL;
    for (int32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare, draft);
    return order;
}

/* For each item, its index once they are sorted; null for want of memory. */
static int32_t *sorted_places(struct draft *draft, int32_t count, comparison *compare)
{
    int32_t *order = sorted_indices(draft, count, compare);
    int32_t *places = order ? calloc(count + 1, sizeof *places) : NULL;
    for (int32_t i = 0; places && i < count; i++)
        places[order[i]] = i;
    free(order);
    return places;
}

/* Moves each item to its place without a second array, and uses up `places`. */
static void rearrange(void *items, int32_t count, size_t size, int32_t *places)
{
    union {
        struct event event;
        struct track track;
        struct key key;
    } spare;
    for (int32_t i = 0; i < count; i++) {
        while (places[i] != i) {
            int32_t place = places[i];
            char *here = (char *)items + i * size, *there = (char *)items + place * size;
            memcpy(&spare, there, size);
            memcpy(there, here, size);
            memcpy(here, &spare, size);
            places[i] = places[place];
            places[place] = place;
        }
    }
}

static skv_status sort_tracks_and_keys(struct draft *draft)
{
    struct trace *trace = draft->trace;
    int32_t *tracks = sorted_places(draft, trace->track_count, compare_tracks);
    int32_t *keys = sorted_places(draft, trace->key_count, compare_keys);
    skv_status status = tracks && keys ? SKV_OK : no_memory_to_read();
    if (tracks && keys) {
        for (int32_t i = 0; i < trace->event_count; i++) {
            struct event *event = &trace->events[i];
            event->track = event->track == NONE ? NONE : tracks[event->track];
            event->key = event->key == NONE ? NONE : keys[event->key];
        }
        rearrange(trace->tracks, trace->track_count, sizeof *trace->tracks, tracks);
        rearrange(trace->keys, trace->key_count, sizeof *trace->keys, keys);
    }
    free(tracks);
    free(keys);
    return status;
}

struct directory {
    const struct draft *draft;
    const int32_t *by_id; /* the events, in the order of their ids */
    const int32_t *places;
};

/* The sorted index of the event with that id. */
static int32_t look_up(const struct directory *directory, int64_t id)
{
    int32_t low = 0, high = id == 0 ? 0 : directory->draft->id_count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2, event = directory->by_id[middle];
        int64_t found = directory->draft->ids[event].own;
        if (found == id)
            return directory->places[event];
        if (found < id)
            low = middle + 1;
        else
            high = middle;
    }
    return NONE;
}

static skv_status resolve_ids(const struct directory *directory)
{
    const struct draft *draft = directory->draft;
    struct trace *trace = draft->trace;
    for (int32_t i = 1; i < trace->event_count; i++) {
        int64_t id = draft->ids[directory->by_id[i]].own;
        if (id != 0 && id == draft->ids[directory->by_id[i - 1]].own)
            return skv_fail(SKV_ERR_INVALID,
                            "the trace is damaged: two events have the id %" PRId64, id);
    }
    for (int32_t i = 0; i < trace->event_count; i++) {
        struct event *event = &trace->events[i];
        event->after = look_up(directory, draft->ids[i].after);
        event->ended_by = look_up(directory, draft->ids[i].ended_by);
        int32_t kept = 0;
        for (int32_t n = 0; n < event->need_count; n++) {
            int32_t need = look_up(directory, draft->need_ids[event->first_need + n]);
            if (need != NONE)
                trace->needs[event->first_need + kept++] = need;
        }
        event->need_count = kept;
    }
    return SKV_OK;
}

static skv_status sort_events(struct draft *draft)
{
    struct trace *trace = draft->trace;
    int32_t *by_id = sorted_indices(draft, trace->event_count, compare_ids);
    int32_t *places = sorted_places(draft, trace->event_count, compare_events);
    trace->needs = calloc(draft->need_count + 1, sizeof *trace->needs);
    skv_status status = by_id && places && trace->needs
                            ? resolve_ids(&(struct directory){draft, by_id, places})
                            : no_memory_to_read();
    if (status == SKV_OK && places)
        rearrange(trace->events, trace->event_count, sizeof *trace->events, places);
    free(by_id);
    free(places);
    return status;
}

static void join_messages(struct trace *trace)
{
    for (int32_t i = 0; i < trace->event_count; i++) {
        struct event *receive = &trace->events[i];
        if (receive->category != CATEGORY_RECEIVE || receive->after == NONE)
            continue;
        struct event *send = &trace->events[receive->after];
        if (send->category != CATEGORY_SEND) {
            receive->after = NONE;
            continue;
        }
        send->receive = i;
        receive->kind = send->kind;
        receive->key = send->key;
        receive->slice = send->slice;
        receive->priority = send->priority;
    }
}

/* Keys of one name are neighbours, and so are those of one name and store. */
static skv_status label_key(struct trace *trace, int32_t index)
{
    struct key *key = &trace->keys[index];
    bool needs_store = false, needs_quotes = key->name[0] == '\0';
    for (int32_t i = index - 2; i <= index + 2; i++) {
        if (i < 0 || i == index || i >= trace->key_count || trace->keys[i].name != key->name)
            continue;
        needs_store |= trace->keys[i].store != key->store;
        needs_quotes |= trace->keys[i].store == key->store && !key->is_integer;
    }
    const char *quote = needs_quotes ? "\"" : "";
    int length = needs_store
                     ? asprintf(&key->label, "%s%s%s (%s)", quote, key->name, quote, key->store)
                     : asprintf(&key->label, "%s%s%s", quote, key->name, quote);
    if (length >= 0)
        return SKV_OK;
    key->label = NULL;
    return no_memory_to_read();
}

skv_status draft_finish(struct draft *draft)
{
    struct trace *trace = draft->trace;
    if (trace->rank_count > draft->declared_ranks)
        return skv_fail(SKV_ERR_INVALID, "the trace is damaged: it has %d ranks, yet names rank %d",
                        draft->declared_ranks, trace->rank_count - 1);
    TRY(draft_add_ranks(draft, draft->declared_ranks));
    TRY(sort_tracks_and_keys(draft));
    TRY(sort_events(draft));
    join_messages(trace);
    for (int32_t i = 0; i < trace->key_count; i++)
        TRY(label_key(trace, i));
    for (int32_t i = 0; i < trace->event_count; i++)
        trace->end = fmax(trace->end, trace->events[i].end);
    for (struct rank *rank = trace->ranks; rank < trace->ranks + trace->rank_count; rank++)
        for (int i = 0; i < COUNTER_COUNT; i++)
            if (rank->counters[i].count > 0)
                qsort(rank->counters[i].samples, rank->counters[i].count, sizeof(struct sample),
                      compare_samples);
    return SKV_OK;
}
