#include "examples/sparse/dataset.h"

#include "examples/common/random.h"
#include "examples/common/try.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    FIRST_CAPACITY = 1024
};

bool part_holds(struct part part, uint64_t example_number)
{
    const uint64_t parts = (uint64_t)part.count;
    const uint64_t rotation = random_hash(example_number / parts) % parts;
    return (example_number + rotation) % parts == (uint64_t)part.index;
}

/* Null, with the array unchanged, if there is no memory. */
static void *with_room_for_one_more(void *array, size_t count, size_t *capacity, size_t item_bytes)
{
    if (count < *capacity)
        return array;
    const size_t larger = count ? 2 * count : FIRST_CAPACITY;
    void *grown = realloc(array, larger * item_bytes);
    if (grown)
        *capacity = larger;
    return grown;
}

static skv_status no_memory(const struct dataset *dataset)
{
    return skv_fail(SKV_ERR_NO_MEMORY, "no memory for more than %zu examples; use more hosts",
                    dataset->count);
}

skv_status dataset_add_feature(struct dataset *dataset, uint64_t index, float value)
{
    struct feature *features = with_room_for_one_more(dataset->features, dataset->feature_count,
                                                      &dataset->feature_capacity, sizeof *features);
    if (!features)
        return no_memory(dataset);
    dataset->features = features;
    if (index >= FEATURE_LIMIT) {
        index = random_hash(index) % FEATURE_LIMIT;
        dataset->folded = true;
    }
    const int64_t id = (int64_t)index;
    if (id >= dataset->id_end)
        dataset->id_end = id + 1;
    features[dataset->feature_count++] = (struct feature){id, value};
    return SKV_OK;
}

/* By value too, so that a sum does not depend on the order in which its terms came. */
static int compare_features(const void *left, const void *right)
{
    const struct feature *a = left;
    const struct feature *b = right;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

static skv_status sort_and_merge(struct feature *features, size_t *count)
{
    qsort(features, *count, sizeof *features, compare_features);
    size_t kept = 0;
    for (size_t next = 0; next < *count;) {
        struct feature sum = features[next++];
        while (next < *count && features[next].id == sum.id)
            sum.value += features[next++].value;
        if (!isfinite(sum.value))
            return skv_fail(SKV_ERR_INVALID,
                            "the values of the repeated index %" PRId64 " overflow float32",
                            sum.id);
        if (sum.value != 0)
            features[kept++] = sum;
    }
    *count = kept;
    return SKV_OK;
}

skv_status dataset_end_example(struct dataset *dataset, int32_t label)
{
    struct example *examples = with_room_for_one_more(dataset->examples, dataset->count,
                                                      &dataset->example_capacity, sizeof *examples);
    if (!examples)
        return no_memory(dataset);
    dataset->examples = examples;
    struct example example = {.label = label};
    if (dataset->count > 0)
        example.first = examples[dataset->count - 1].first + examples[dataset->count - 1].count;
    example.count = dataset->feature_count - example.first;
    if (example.count > 0)
        TRY(sort_and_merge(dataset->features + example.first, &example.count));
    dataset->feature_count = example.first + example.count;
    examples[dataset->count++] = example;
    return SKV_OK;
}

void dataset_free(struct dataset *dataset)
{
    free(dataset->examples);
    free(dataset->features);
    *dataset = (struct dataset){0};
}
