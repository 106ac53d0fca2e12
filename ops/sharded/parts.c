/* Reading and replacing the parts of a dense slice other than its value. Runs in the slice's jobs,
 * without the lock. */
#include "ops/sharded/engine.h"

#include <inttypes.h>

/* Optimizers take the count as a double, and checkpoints refuse one that is near an overflow. */
#define MOST_UPDATES (INT64_C(1) << 53)

/* Not a pass, whose sum would turn a weight of -0 into +0. */
static void read_master(const struct contents *contents, float *master)
{
    size_t count = (size_t)contents->region.elements;
    skv__transfer((struct skv__target){master, SKV_FLOAT32},
                  skv__as_source(contents_row(contents, 0)), count);
    const float *remainder = contents->state[REMAINDER];
    if (remainder)
        remainder = skv__bring_to_host(remainder, count * sizeof *remainder);
    for (size_t i = 0; remainder && i < count; i++)
        if (remainder[i] != 0)
            master[i] += remainder[i];
}

bool skv__part_read(const struct slice *slice, const struct skv__ask *ask, struct payload *result)
{
    const struct contents *contents = &slice->contents;
    *result = dense_payload(slice->key, ask->part, slice->index,
                            skv__part_type(contents->key, ask->part));
    if (!skv__payload_allocate(result, pool_of(slice->key)))
        return false;
    bool is_current = skv__contents_serve(contents, &ask->recipe);
    if (ask->part == SKV__MASTER_PART)
        read_master(contents, result->data);
    else if (ask->part == SKV__COUNT_PART)
        *(int64_t *)result->data = is_current ? contents->updates : 0;
    else if (is_current && contents->state[ask->part - SKV__FIRST_ARRAY_PART])
        skv__work_copy(result->data, contents->state[ask->part - SKV__FIRST_ARRAY_PART],
                       result->bytes);
    else
        memset(result->data, 0, result->bytes);
    return true;
}

static struct skv__error *replace_count(struct slice *slice, const struct skv__recipe *recipe,
                                        const void *given)
{
    const int64_t *count = skv__bring_to_host(given, sizeof *count);
    if (!count)
        return NULL; /* the work has failed */
    if (*count < 0 || *count > MOST_UPDATES)
        return skv__error_new(SKV_ERR_INVALID,
                              "skv_overwrite_state of %s: \"step\" is %" PRId64
                              "; it must be from 0 to 2^53",
                              skv__key_text(slice->key->name).text, *count);
    skv__contents_adopt(&slice->contents, recipe);
    slice->contents.updates = *count;
    return NULL;
}

struct skv__error *skv__part_replace(struct slice *slice)
{
    struct contents *contents = &slice->contents;
    const struct request *root = TAILQ_FIRST(&slice->round); /* it is rank 0 */
    enum skv__part part = root->ask.part;
    struct skv__region region = skv__part_region(contents->key, part, slice->index);
    const void *given = root->reads_inputs ? tensor_part(root->op->spec.inputs[0], &region).data
                                           : root->payload.data;
    if (part == SKV__COUNT_PART)
        return replace_count(slice, &root->ask.recipe, given);

    int array = (int)part - SKV__FIRST_ARRAY_PART;
    skv_dtype dtype = skv__part_type(contents->key, part);
    skv__contents_adopt(contents, &root->ask.recipe);
    if (!skv__contents_ensure_state(contents, array))
        return skv__slice_out_of_memory(slice);
    skv__transfer((struct skv__target){contents->state[array], dtype},
                  (struct skv__source){given, dtype}, (size_t)region.elements);
    return NULL;
}
