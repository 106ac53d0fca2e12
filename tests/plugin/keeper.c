#include "keeper.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_KEYS = 64,
    MOST_NAME_BYTES = SKV_MAX_KEY_LENGTH + 2
};

struct record {
    char name[MOST_NAME_BYTES]; /* empty if the record is free */
    size_t bytes;
    char *arrays; /* the value, and then its momentum */
};

static skv_status create(skv_backend_setup *setup, void **state)
{
    (void)setup;
    *state = calloc(MOST_KEYS, sizeof(struct record));
    return *state ? SKV_OK : SKV_ERR_NO_MEMORY;
}

static void clear(struct record *record)
{
    free(record->arrays);
    *record = (struct record){0};
}

static void destroy(void *state)
{
    for (int i = 0; i < MOST_KEYS; i++)
        clear((struct record *)state + i);
    free(state);
}

/* Makes one if the key has none. Null if there is no room. */
static struct record *record_for(void *state, const skv_request *request)
{
    char name[MOST_NAME_BYTES];
    if (request->key.name)
        snprintf(name, sizeof name, "'%s", request->key.name);
    else
        snprintf(name, sizeof name, "%lld", (long long)request->key.number);
    struct record *spare = NULL;
    for (struct record *record = state; record < (struct record *)state + MOST_KEYS; record++) {
        if (strcmp(record->name, name) == 0)
            return record;
        if (!record->name[0])
            spare = record;
    }
    size_t bytes = (size_t)request->elements * skv_dtype_size(request->dtype);
    if (!spare || !(spare->arrays = calloc(2, bytes + 1)))
        return NULL;
    memcpy(spare->name, name, sizeof name);
    spare->bytes = bytes;
    return spare;
}

static skv_status update(struct record *record, const skv_request *request)
{
    const skv_optimizer *sgd = request->optimizer;
    if (request->dtype != SKV_FLOAT32)
        return skv_fail(SKV_ERR_UNSUPPORTED, "only float32 can be updated");
    const float *gradient = request->input;
    float *value = (float *)(void *)record->arrays + request->offset;
    float *momentum = value + request->elements;
    if (request->resets_state)
        memset(momentum, 0, (size_t)request->count * sizeof *momentum);
    for (int64_t i = 0; i < request->count; i++) {
        momentum[i] = (float)(sgd->momentum * momentum[i] + sgd->gradient_scale * gradient[i] +
                              sgd->weight_decay * value[i]);
        value[i] -= (float)sgd->learning_rate * momentum[i];
    }
    return SKV_OK;
}

/* A broadcast, a pushpull or a pull. */
static skv_status serve(void *state, skv_request *request)
{
    struct record *record = record_for(state, request);
    if (!record)
        return SKV_ERR_NO_MEMORY;
    const size_t item_bytes = skv_dtype_size(request->dtype);
    if (record->bytes != (size_t)request->elements * item_bytes)
        return skv_fail(SKV_ERR_MISMATCH, "the key has another size");
    char *value = record->arrays + (size_t)request->offset * item_bytes;
    const size_t bytes = (size_t)request->count * item_bytes;
    skv_status status = SKV_OK;
    if (request->optimizer)
        status = update(record, request);
    else if (request->input)
        memcpy(value, request->input, bytes);
    if (!request->discards_output)
        memcpy(request->output, value, bytes);
    return status;
}

static skv_status remove_key(void *state, skv_request *request)
{
    struct record *record = record_for(state, request);
    if (record)
        clear(record);
    return SKV_OK;
}

/* The file holds the arrays alone, so it suits only a store whose keys were made in the same order.
 */
static skv_status use_file(struct record *records, const char *path, bool saves)
{
    FILE *file = fopen(path, saves ? "wb" : "rb");
    bool is_good = file != NULL;
    for (struct record *record = records; is_good && record < records + MOST_KEYS; record++)
        if (record->bytes > 0)
            is_good = (saves ? fwrite(record->arrays, record->bytes, 2, file)
                             : fread(record->arrays, record->bytes, 2, file)) == 2;
    if (file && fclose(file) != 0)
        is_good = false;
    return is_good ? SKV_OK : skv_fail(SKV_ERR_SYSTEM, "the keeper cannot use %s", path);
}

static skv_status save(void *state, skv_request *request)
{
    return use_file(state, request->path, true);
}

static skv_status load(void *state, skv_request *request)
{
    return use_file(state, request->path, false);
}

skv_backend keeper_table(void)
{
    return (skv_backend){.size = sizeof(skv_backend),
                         .description = "the keeper",
                         .optimizers = 1U << SKV_OPTIMIZER_SGD,
                         .create = create,
                         .destroy = destroy,
                         .broadcast = serve,
                         .pushpull = serve,
                         .pull = serve,
                         .remove = remove_key,
                         .save = save,
                         .load = load};
}
