/* A use packs an id above its example, so that one radix sort brings the uses of an id together.
 * The id is then replaced by its position among the distinct ones. */
#include "tools/batch_index.h"

#include <stdlib.h>

enum {
    DIGIT_BITS = 12,
    DIGIT_VALUES = 1 << DIGIT_BITS
};

skv_status batch_index_create(size_t examples, size_t ids_per_example, struct batch_index *index)
{
    const size_t count = examples * ids_per_example;
    *index = (struct batch_index){
        .examples = examples,
        .ids_per_example = ids_per_example,
        .use_count = count,
        .uses = calloc(count, sizeof *index->uses),
        .scratch = calloc(count, sizeof *index->scratch),
        .distinct_ids = calloc(count, sizeof *index->distinct_ids),
    };
    if (!index->uses || !index->scratch || !index->distinct_ids)
        return skv_fail(SKV_ERR_NO_MEMORY, "no memory for a batch of %zu ids", count);
    return SKV_OK;
}

void batch_index_free(struct batch_index *index)
{
    free(index->uses);
    free(index->scratch);
    free(index->distinct_ids);
}

static void sort_by_digit(struct batch_index *index, int shift)
{
    const size_t count = index->use_count;
    uint64_t *unsorted = index->uses;
    uint64_t *sorted = index->scratch;
    uint32_t starts[DIGIT_VALUES + 1] = {0};

    for (size_t i = 0; i < count; i++)
        starts[(unsorted[i] >> shift) % DIGIT_VALUES + 1]++;
    for (size_t digit = 1; digit < DIGIT_VALUES; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        sorted[starts[(unsorted[i] >> shift) % DIGIT_VALUES]++] = unsorted[i];
    index->uses = sorted;
    index->scratch = unsorted;
}

static void number_rows(struct batch_index *index)
{
    const size_t count = index->use_count;
    size_t distinct_count = 0;
    int64_t previous_id = -1;

    for (size_t i = 0; i < count; i++) {
        const uint64_t use = index->uses[i];
        const int64_t id = (int64_t)(use >> BATCH_EXAMPLE_BITS);
        distinct_count += id != previous_id;
        index->distinct_ids[distinct_count - 1] = previous_id = id;
        index->uses[i] = (distinct_count - 1) << BATCH_EXAMPLE_BITS | example_of_use(use);
    }
    index->distinct_count = distinct_count;
}

void batch_index_build(struct batch_index *index, const int64_t *ids)
{
    const size_t length = index->ids_per_example;
    uint64_t bits_in_use = 0;

    for (size_t example = 0; example < index->examples; example++) {
        for (size_t i = example * length; i < (example + 1) * length; i++) {
            const uint64_t use = (uint64_t)ids[i] << BATCH_EXAMPLE_BITS | example;
            index->uses[i] = use;
            bits_in_use |= use;
        }
    }
    for (int shift = BATCH_EXAMPLE_BITS; shift < 64 && bits_in_use >> shift; shift += DIGIT_BITS)
        sort_by_digit(index, shift);
    number_rows(index);
}
