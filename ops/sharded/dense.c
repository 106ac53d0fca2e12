/* The arithmetic on dense slices: from requests and tensors to kernel calls. */
#include "ops/sharded/engine.h"

#include "runtime/tensor.h"

#include <inttypes.h>

void *skv__dense_address(const skv_tensor *tensor, int64_t offset)
{
    return offset ? (char *)tensor->data + offset * skv_dtype_size(tensor->shape.dtype)
                  : tensor->data;
}

size_t skv__dense_bytes(const struct sharded_key *key, int64_t slice, skv_dtype dtype)
{
    return (size_t)skv__region_of(&key->front->slicing, slice).elements * skv_dtype_size(dtype);
}

static bool allocate(struct skv__pool *pool, struct payload *payload, skv_dtype dtype, size_t count)
{
    size_t bytes = count * skv_dtype_size(dtype);
    void *data = skv__pool_alloc(pool, bytes);
    if (data)
        *payload = (struct payload){data, bytes, dtype};
    return data != NULL;
}

static size_t list_inputs(const struct skv__op *op, int64_t offset, struct skv__source *sources)
{
    for (size_t i = 0; i < op->spec.input_count; i++)
        sources[i] = (struct skv__source){skv__dense_address(op->spec.inputs[i], offset),
                                          op->spec.inputs[i]->shape.dtype};
    return op->spec.input_count;
}

static struct skv__target output_target(const struct skv__op *op, size_t index, int64_t offset)
{
    const skv_tensor *output = op->spec.outputs[index];
    return (struct skv__target){skv__dense_address(output, offset), output->shape.dtype};
}

bool skv__dense_stage(const struct skv__op *op, int64_t slice, struct payload *staged)
{
    struct skv__pool *pool = &op->store->runtime->pool;
    struct skv__region region = skv__region_of(&op->spec.key->slicing, slice);
    skv_dtype dtype = op->spec.key->shape.dtype;
    struct skv__source *sources = skv__pool_alloc(pool, op->spec.input_count * sizeof *sources);
    /* A sum of half-precision values travels unrounded. */
    bool allocated =
        sources && allocate(pool, staged, op->spec.input_count > 1 ? skv__sum_type(dtype) : dtype,
                            (size_t)region.elements);
    if (allocated)
        skv__run_pass(&(struct skv__pass){.count = (size_t)region.elements,
                                          .sources = sources,
                                          .source_count = list_inputs(op, region.offset, sources),
                                          .value = {staged->data, staged->dtype}});
    skv__pool_free(sources);
    return allocated;
}

void skv__dense_deliver(const struct skv__op *op, int64_t slice, const void *value)
{
    struct skv__region region = skv__region_of(&op->spec.key->slicing, slice);
    for (size_t i = 0; i < op->spec.output_count; i++)
        skv__convert(output_target(op, i, region.offset),
                     (struct skv__source){value, op->spec.key->shape.dtype},
                     (size_t)region.elements);
}

/* One round's work on one slice. */
struct work {
    struct slice *slice;
    struct skv__pool *pool;
    struct skv__region region;
    skv_dtype sum_type;
    struct skv__source *sources; /* with room for one more */
    struct skv__pass pass;
};

static struct skv__error *out_of_memory(const struct slice *slice)
{
    return skv__error_new(SKV_ERR_NO_MEMORY, "update of %s on rank %d: out of memory",
                          skv__key_text(slice->key->name).text, slice->key->engine->rank);
}

/* Sets up a pass from the round's contributions to the value and to the outputs of `reader`. */
static bool begin_work(struct work *work, struct slice *slice, const struct skv__op *reader)
{
    const struct skv__key *front = slice->key->front;
    *work = (struct work){slice, &slice->key->engine->runtime->pool,
                          skv__region_of(&front->slicing, slice->index),
                          .sum_type = skv__sum_type(front->shape.dtype)};
    size_t most = 1;
    const struct request *request;
    TAILQ_FOREACH (request, &slice->round, link)
        most += request->reads_inputs ? request->op->spec.input_count : 1;
    size_t copy_count = reader ? reader->spec.output_count : 0;
    work->sources = skv__pool_alloc(work->pool, most * sizeof(struct skv__source) +
                                                    copy_count * sizeof(struct skv__target));
    if (!work->sources)
        return false;

    size_t count = 0;
    TAILQ_FOREACH (request, &slice->round, link) {
        if (request->reads_inputs)
            count += list_inputs(request->op, work->region.offset, work->sources + count);
        else if (request->payload.dtype)
            work->sources[count++] =
                (struct skv__source){request->payload.data, request->payload.dtype};
    }
    struct skv__target *copies = (struct skv__target *)(work->sources + most);
    for (size_t i = 0; i < copy_count; i++)
        copies[i] = output_target(reader, i, work->region.offset);
    work->pass = (struct skv__pass){.count = (size_t)work->region.elements,
                                    .sources = work->sources,
                                    .source_count = count,
                                    .value = {slice->contents.value, front->shape.dtype},
                                    .copies = copies,
                                    .copy_count = copy_count};
    return true;
}

/* Goes last, so that a round's own total is formed first. */
static void add_held_source(struct work *work)
{
    const struct payload *held = &work->slice->contents.held;
    if (held->dtype)
        work->sources[work->pass.source_count++] = (struct skv__source){held->data, held->dtype};
}

struct skv__error *skv__dense_hold(struct slice *slice)
{
    struct payload *held = &slice->contents.held;
    struct work work;
    bool allocated = begin_work(&work, slice, NULL);
    if (allocated && work.pass.source_count > 0) {
        add_held_source(&work);
        allocated = held->dtype || allocate(work.pool, held, work.sum_type, work.pass.count);
        work.pass.value = (struct skv__target){held->data, held->dtype};
        if (allocated)
            skv__run_pass(&work.pass);
    }
    skv__pool_free(work.sources);
    return allocated ? NULL : out_of_memory(slice);
}

static void drop_state(struct contents *contents)
{
    for (int i = 0; i < SKV__MAX_STATE_ARRAYS; i++) {
        skv__pool_free(contents->state[i]);
        contents->state[i] = NULL;
    }
    contents->updates = 0;
}

static struct skv__error *run_optimizer(struct work *work, const skv_optimizer *optimizer)
{
    struct contents *contents = &work->slice->contents;
    for (int i = 0; i < skv__state_arrays(optimizer); i++) {
        if (!contents->state[i])
            contents->state[i] = skv__pool_alloc_zeros(
                work->pool, work->pass.count * skv_dtype_size(work->sum_type));
        if (!contents->state[i])
            return out_of_memory(work->slice);
        work->pass.state[i] = contents->state[i];
    }
    work->pass.optimizer = optimizer;
    work->pass.step = ++contents->updates;
    skv__run_pass(&work->pass);
    return NULL;
}

static struct skv__error *call_updater(const struct work *work, const struct skv__rule *rule,
                                       const void *gradient, void *value)
{
    const struct sharded_key *key = work->slice->key;
    skv_update update = {
        .size = sizeof update,
        .key = key->name,
        .offset = work->region.offset,
        .count = work->region.elements,
        .gradient = gradient,
        .value = value,
        .dtype = work->sum_type,
        .rank = key->engine->rank,
    };
    skv__forget_message();
    skv_status status = rule->updater(&update, rule->user);
    if (status == SKV_OK)
        return NULL;
    return skv__error_new(skv__known_failure((int)status),
                          "push of %s, round %" PRIu64 ": the updater failed on rank %d: %s",
                          skv__key_text(key->name).text, work->slice->rounds, update.rank,
                          skv__message_or_status(status));
}

/* The updater works on a copy, so one that fails leaves the slice as it was. */
static struct skv__error *run_updater(struct work *work, const struct skv__rule *rule)
{
    struct skv__pass *pass = &work->pass;
    struct payload gradient = {0};
    struct payload value = {0};
    struct skv__error *failure;
    if (allocate(work->pool, &gradient, work->sum_type, pass->count) &&
        allocate(work->pool, &value, work->sum_type, pass->count)) {
        skv__run_pass(&(struct skv__pass){pass->count, pass->sources, pass->source_count,
                                          .value = {gradient.data, gradient.dtype}});
        skv__convert((struct skv__target){value.data, value.dtype},
                     (struct skv__source){pass->value.data, pass->value.dtype}, pass->count);
        failure = call_updater(work, rule, gradient.data, value.data);
    } else {
        failure = out_of_memory(work->slice);
    }
    if (!failure) {
        work->sources[0] = (struct skv__source){value.data, value.dtype};
        pass->source_count = 1;
        skv__run_pass(pass);
    }
    free_payload(&gradient);
    free_payload(&value);
    return failure;
}

struct skv__error *skv__dense_update(struct slice *slice, const struct skv__rule *rule,
                                     bool from_held, const struct skv__op *reader, bool *applied)
{
    struct contents *contents = &slice->contents;
    if (rule->recipe.installation > contents->installation) {
        drop_state(contents);
        contents->installation = rule->recipe.installation;
    }
    struct work work;
    if (!begin_work(&work, slice, reader))
        return out_of_memory(slice);
    if (from_held)
        add_held_source(&work);

    struct skv__error *failure = NULL;
    if (work.pass.source_count > 0) {
        if (rule->recipe.kind == SKV__OPTIMIZER)
            failure = run_optimizer(&work, &rule->recipe.optimizer);
        else if (rule->recipe.kind == SKV__UPDATER)
            failure = run_updater(&work, rule);
        else
            skv__run_pass(&work.pass);
        *applied = !failure;
    }
    skv__pool_free(work.sources);
    return failure;
}

void skv__contents_free(struct contents *contents)
{
    drop_state(contents);
    free_payload(&contents->held);
    skv__error_release(contents->failure);
    skv__error_release(contents->held_failure);
}
