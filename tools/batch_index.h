/* The distinct ids of a batch, and which example uses which of them. */
#ifndef TOOLS_BATCH_INDEX_H
#define TOOLS_BATCH_INDEX_H

#include <starkv.h>

#define BATCH_EXAMPLE_BITS 16
#define BATCH_MAX_EXAMPLES (1 << BATCH_EXAMPLE_BITS)

struct batch_index {
    size_t examples;
    size_t ids_per_example;
    size_t use_count;
    uint64_t *uses; /* one for each id of the batch, by row; read them with the functions below */
    uint64_t *scratch;
    int64_t *distinct_ids; /* ascending */
    size_t distinct_count;
};

/* Call batch_index_free() whatever the result. */
skv_status batch_index_create(size_t examples, size_t ids_per_example, struct batch_index *index);
void batch_index_free(struct batch_index *index);

/* `ids` holds one example after another. Each id is below 2^48. */
void batch_index_build(struct batch_index *index, const int64_t *ids);

/* A position in `distinct_ids`. */
static inline size_t row_of_use(uint64_t use)
{
    return use >> BATCH_EXAMPLE_BITS;
}

static inline size_t example_of_use(uint64_t use)
{
    return use % BATCH_MAX_EXAMPLES;
}

#endif
