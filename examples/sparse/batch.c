#include "examples/sparse/batch.h"

#include "examples/common/random.h"
#include "examples/common/try.h"

#include <stdlib.h>

enum {
    NO_ID = -1,
    SLOTS_PER_TERM = 2
};

struct row_slot {
    int64_t id;
    size_t row;
};

static size_t power_of_two_above(size_t count)
{
    size_t power = 1;
    while (power <= count)
        power *= 2;
    return power;
}

/* The contents are lost. */
static skv_status reserve(struct batch *batch, size_t examples, size_t terms)
{
    if (examples < batch->example_capacity && terms < batch->term_capacity)
        return SKV_OK;
    batch_free(batch);
    const size_t example_capacity = power_of_two_above(examples);
    const size_t term_capacity = power_of_two_above(terms);
    batch->starts = calloc(example_capacity, sizeof *batch->starts);
    batch->positive = calloc(example_capacity, sizeof *batch->positive);
    batch->terms = calloc(term_capacity, sizeof *batch->terms);
    batch->ids = calloc(term_capacity, sizeof *batch->ids);
    batch->slots = calloc(SLOTS_PER_TERM * term_capacity, sizeof *batch->slots);
    if (!batch->starts || !batch->positive || !batch->terms || !batch->ids || !batch->slots)
        return skv_fail(SKV_ERR_NO_MEMORY, "no memory for a batch of %zu values", terms);
    batch->example_capacity = example_capacity;
    batch->term_capacity = term_capacity;
    return SKV_OK;
}

/* The slot that holds `id`, or else the empty one where it belongs. */
static size_t find_slot(const struct row_slot *slots, size_t slot_count, int64_t id)
{
    size_t slot = random_hash((uint64_t)id) & (slot_count - 1);
    while (slots[slot].id != id && slots[slot].id != NO_ID)
        slot = (slot + 1) & (slot_count - 1);
    return slot;
}

static int compare_ids(const void *left, const void *right)
{
    const int64_t a = *(const int64_t *)left;
    const int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

skv_status batch_fill(struct batch *batch, const struct dataset *dataset, const size_t *chosen,
                      size_t count, int32_t positive_label)
{
    size_t terms = 0;
    for (size_t e = 0; e < count; e++)
        terms += dataset->examples[chosen[e]].count;
    TRY(reserve(batch, count, terms));
    struct row_slot *slots = batch->slots;
    const size_t slot_count = SLOTS_PER_TERM * power_of_two_above(terms);
    for (size_t slot = 0; slot < slot_count; slot++)
        slots[slot].id = NO_ID;

    /* Rows are known only once the ids are sorted. Until then a term names its slot. */
    batch->examples = count;
    batch->rows = 0;
    for (size_t e = 0; e < count; e++) {
        const struct example *example = &dataset->examples[chosen[e]];
        batch->positive[e] = example->label == positive_label;
        batch->starts[e + 1] = batch->starts[e] + example->count;
        for (size_t i = 0; i < example->count; i++) {
            const struct feature *feature = &dataset->features[example->first + i];
            const size_t slot = find_slot(slots, slot_count, feature->id);
            if (slots[slot].id == NO_ID)
                slots[slot].id = batch->ids[batch->rows++] = feature->id;
            batch->terms[batch->starts[e] + i] = (struct term){slot, feature->value};
        }
    }
    qsort(batch->ids, batch->rows, sizeof *batch->ids, compare_ids);
    for (size_t row = 0; row < batch->rows; row++)
        slots[find_slot(slots, slot_count, batch->ids[row])].row = row;
    for (size_t t = 0; t < terms; t++)
        batch->terms[t].row = slots[batch->terms[t].row].row;
    return SKV_OK;
}

void batch_free(struct batch *batch)
{
    free(batch->starts);
    free(batch->positive);
    free(batch->terms);
    free(batch->ids);
    free(batch->slots);
    *batch = (struct batch){0};
}
