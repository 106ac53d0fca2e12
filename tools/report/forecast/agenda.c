#include "tools/report/forecast/agenda.h"

#include <stdlib.h>

static bool precedes(const struct agenda_entry *a, const struct agenda_entry *b)
{
    return a->due != b->due ? a->due < b->due : a->order < b->order;
}

bool agenda_add(struct agenda *agenda, double due, struct errand errand)
{
    if (agenda->count == agenda->capacity) {
        const size_t capacity = 2 * agenda->capacity + 64;
        struct agenda_entry *entries = realloc(agenda->entries, capacity * sizeof *entries);
        if (!entries)
            return false;
        agenda->entries = entries;
        agenda->capacity = capacity;
    }
    const struct agenda_entry added = {due, agenda->inserted++, errand};
    size_t hole = agenda->count++;
    for (; hole > 0 && precedes(&added, &agenda->entries[(hole - 1) / 2]); hole = (hole - 1) / 2)
        agenda->entries[hole] = agenda->entries[(hole - 1) / 2];
    agenda->entries[hole] = added;
    return true;
}

struct errand agenda_take(struct agenda *agenda)
{
    struct agenda_entry *entries = agenda->entries;
    const struct errand first = entries[0].errand;
    const struct agenda_entry *last = &entries[--agenda->count];
    size_t hole = 0;
    for (size_t child = 1; child < agenda->count; hole = child, child = 2 * child + 1) {
        child += child + 1 < agenda->count && precedes(&entries[child + 1], &entries[child]);
        if (!precedes(&entries[child], last))
            break;
        entries[hole] = entries[child];
    }
    entries[hole] = *last;
    return first;
}

void agenda_free(struct agenda *agenda)
{
    free(agenda->entries);
    *agenda = (struct agenda){0};
}
