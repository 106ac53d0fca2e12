#include "runtime/heap.h"

#include <stdlib.h>

static bool goes_before(const struct skv__heap_entry *a, const struct skv__heap_entry *b)
{
    return a->priority != b->priority ? a->priority > b->priority : a->order < b->order;
}

/* Puts `entry` where it belongs, given a hole at `index`. */
static void settle(struct skv__heap *heap, size_t index, struct skv__heap_entry entry)
{
    struct skv__heap_entry *entries = heap->entries;
    while (index > 0 && goes_before(&entry, &entries[(index - 1) / 2])) {
        entries[index] = entries[(index - 1) / 2];
        index = (index - 1) / 2;
    }
    for (size_t child; (child = 2 * index + 1) < heap->count; index = child) {
        if (child + 1 < heap->count && goes_before(&entries[child + 1], &entries[child]))
            child++;
        if (!goes_before(&entries[child], &entry))
            break;
        entries[index] = entries[child];
    }
    entries[index] = entry;
}

static void *remove_at(struct skv__heap *heap, size_t index)
{
    void *item = heap->entries[index].item;
    if (index != --heap->count)
        settle(heap, index, heap->entries[heap->count]);
    return item;
}

bool skv__heap_push(struct skv__heap *heap, void *item, int priority)
{
    if (heap->count == heap->capacity) {
        size_t capacity = heap->capacity ? 2 * heap->capacity : 64;
        struct skv__heap_entry *entries = realloc(heap->entries, capacity * sizeof *entries);
        if (!entries)
            return false;
        heap->entries = entries;
        heap->capacity = capacity;
    }
    size_t hole = heap->count++;
    settle(heap, hole, (struct skv__heap_entry){item, heap->inserted++, priority});
    return true;
}

void *skv__heap_first(const struct skv__heap *heap)
{
    return heap->count ? heap->entries[0].item : NULL;
}

void *skv__heap_pop(struct skv__heap *heap)
{
    return heap->count ? remove_at(heap, 0) : NULL;
}

void *skv__heap_pop_if(struct skv__heap *heap, bool (*accept)(void *item))
{
    if (heap->count && accept(heap->entries[0].item))
        return remove_at(heap, 0);
    size_t best = 0;
    for (size_t i = 1; i < heap->count; i++)
        if ((!best || goes_before(&heap->entries[i], &heap->entries[best])) &&
            accept(heap->entries[i].item))
            best = i;
    return best ? remove_at(heap, best) : NULL;
}

void skv__heap_free(struct skv__heap *heap)
{
    free(heap->entries);
    *heap = (struct skv__heap){0};
}
