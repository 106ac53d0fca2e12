/* The two ends of a passage: from tensors into a parcel, and from the parcel into tensors. */
#include "ops/plugin/adapter.h"

#include "ops/compute/compute.h"
#include "runtime/tensor.h"

const char *skv__action_name(enum action action)
{
    static const char *const names[ACTIONS] = {[BROADCAST] = "broadcast",
                                               [PUSHPULL] = "pushpull",
                                               [PULL] = "pull",
                                               [REMOVE] = "delete",
                                               [CLEAR] = "clear_failure",
                                               [BARRIER] = "barrier",
                                               [SAVE] = "save",
                                               [LOAD] = "load",
                                               [SHARE_RESULT] = "the end of a save or load",
                                               [CLOSE] = "skv_store_destroy"};
    return names[action];
}

skv_request_function skv__action_function(const skv_backend *table, enum action action)
{
    const skv_request_function functions[ACTIONS] = {
        [BROADCAST] = table->broadcast, [PUSHPULL] = table->pushpull, [PULL] = table->pull,
        [REMOVE] = table->remove,       [BARRIER] = table->barrier,   [SAVE] = table->save,
        [LOAD] = table->load,
    };
    return functions[action];
}

/* ---- Parcels ---- */

/* Its requests are empty. `text` may be null. Null without memory. */
static struct skv__parcel *new_parcel(struct passage *passage, size_t count, const char *text)
{
    struct skv__parcel *parcel = skv__parcel_new(count);
    if (!parcel || (text && !(parcel->text = strdup(text)))) {
        skv__parcel_release(parcel);
        return NULL;
    }
    parcel->owner = passage;
    for (size_t i = 0; i < count; i++) {
        parcel->requests[i].parcel = parcel;
        parcel->requests[i].given.size = sizeof(skv_request);
    }
    return parcel;
}

static bool needs_input(const struct passage *passage)
{
    return passage->action == PUSHPULL || passage->op->spec.input_count > 0;
}

static bool allocate_arrays(const struct passage *passage, size_t bytes)
{
    struct skv__parcel *parcel = passage->parcel;
    parcel->output = malloc(SKV__MAX(bytes, 1));
    parcel->input = needs_input(passage) ? malloc(SKV__MAX(bytes, 1)) : NULL;
    return parcel->output && (parcel->input || !needs_input(passage));
}

/* False without memory. */
static bool make_requests(struct passage *passage)
{
    const struct skv__op *op = passage->op;
    const struct skv__key *key = op->spec.key;
    bool has_arrays = moves_data(passage->action);
    bool is_sliced = has_arrays && passage->lane->adapter->sequencer;
    skv_dtype dtype = skv__sum_type(key->shape.dtype);
    size_t item_bytes = skv_dtype_size(dtype);
    struct skv__parcel *parcel = passage->parcel =
        new_parcel(passage, is_sliced ? (size_t)key->slicing.count : 1, key->name.name);
    if (!parcel ||
        (has_arrays && !allocate_arrays(passage, (size_t)key->shape.elements * item_bytes)))
        return false;

    parcel->optimizer = op->rule.recipe.optimizer;
    bool has_optimizer = op->rule.recipe.kind == SKV__OPTIMIZER;
    for (size_t i = 0; i < parcel->count; i++) {
        struct skv__region region = {.elements = has_arrays ? key->shape.elements : 0};
        if (is_sliced)
            region = skv__region_of(&key->slicing, (int64_t)i);
        size_t start = (size_t)region.offset * item_bytes;
        parcel->requests[i].given = (skv_request){
            .size = sizeof(skv_request),
            .key = {parcel->text, key->name.number},
            .elements = key->shape.elements,
            .offset = region.offset,
            .count = region.elements,
            .input = parcel->input ? parcel->input + start : NULL,
            .output = parcel->output ? parcel->output + start : NULL,
            .dtype = dtype,
            .root = op->spec.root,
            .priority = op->spec.priority,
            .discards_output = op->spec.output_count == 0 && !relays_result(op),
            .optimizer = has_optimizer ? &parcel->optimizer : NULL,
        };
    }
    return true;
}

/* ---- The two jobs ---- */

static struct passage *passage_of(struct skv__job *job)
{
    return SKV__CONTAINER(job, struct passage, job);
}

static void start_job(struct passage *passage, const char *kind, struct skv__job_spec spec)
{
    const struct skv__op *op = passage->op;
    spec.label = (struct skv__label){SKV__JOB_EVENT, op->spec.priority, .kind = kind,
                                     .subject = skv__subject_of(op->store, op->spec.key->name),
                                     .bytes = (int64_t)skv__shape_bytes(&op->spec.key->shape)};
    skv__job_start(op->store->runtime, &passage->job, &spec);
}

/* A back end that keeps the sum must get it finished, so there each rank divides for the mean. */
static bool conditions_inputs(const struct skv__op *op)
{
    return op->store->type->table.pull != NULL;
}

static void sum_inputs(struct skv__job *job)
{
    const struct passage *passage = passage_of(job);
    const struct skv__op *op = passage->op;
    const struct skv__shape *shape = &op->spec.key->shape;
    struct skv__pass pass = {(size_t)shape->elements, .source_count = op->spec.input_count,
                             .value = {passage->parcel->input, skv__sum_type(shape->dtype)}};
    if (pass.source_count == 0) {
        memset(pass.value.data, 0, pass.count * skv_dtype_size(pass.value.dtype));
        return;
    }
    struct skv__source *sources = skv__work_scratch(NULL, pass.source_count * sizeof *sources);
    if (!sources)
        return;
    for (size_t i = 0; i < pass.source_count; i++)
        sources[i] =
            (struct skv__source){op->spec.inputs[i]->data, op->spec.inputs[i]->shape.dtype};
    pass.sources = sources;
    if (conditions_inputs(op))
        pass.conditioning = passage->conditioning;
    skv__compute(&pass);
}

static void prepared(struct skv__job *job, struct skv__error *failure)
{
    struct passage *passage = passage_of(job);
    struct adapter *adapter = passage->op->store->backend_state;
    skv__adapter_lock(adapter);
    passage->failure = failure;
    passage->state = PREPARED;
    skv__op_inputs_done(passage->op);
    skv__plugin_lane_advance(passage->lane);
    skv__adapter_unlock(adapter);
}

/* Outputs of any type get the value as the key's own type holds it. */
static void fill_outputs(struct skv__job *job)
{
    const struct passage *passage = passage_of(job);
    const struct skv__op *op = passage->op;
    const struct skv__shape *shape = &op->spec.key->shape;
    struct skv__source result = {passage->parcel->output, skv__sum_type(shape->dtype)};
    struct skv__pass pass = {(size_t)shape->elements, &result, 1,
                             .value = {passage->parcel->output, shape->dtype}};
    if (!conditions_inputs(op))
        pass.conditioning = passage->conditioning;
    bool narrows = result.dtype != shape->dtype;
    if (narrows && !(pass.value.data = skv__work_scratch(NULL, skv__shape_bytes(shape))))
        return;
    if (narrows || pass.conditioning.divisor != 0 || pass.conditioning.limit != 0)
        skv__run_pass(&pass);
    for (size_t i = 0; i < op->spec.output_count; i++) {
        const skv_tensor *out = op->spec.outputs[i];
        skv__transfer((struct skv__target){out->data, out->shape.dtype},
                      (struct skv__source){pass.value.data, shape->dtype}, pass.count);
    }
}

static void finish(struct passage *passage, struct skv__error *failure)
{
    skv__parcel_release(passage->parcel);
    skv__op_finish(passage->op, failure);
}

static void delivered(struct skv__job *job, struct skv__error *failure)
{
    finish(passage_of(job), failure);
    skv__run_deferred();
}

void skv__passage_conclude(struct passage *passage)
{
    if (!passage->op)
        skv__counter_done(passage->lane->adapter->runtime, passage->waiting);
    else if (!passage->outputs_are_ready)
        return;
    else if (passage->failure || passage->op->spec.output_count == 0)
        finish(passage, passage->failure);
    else
        start_job(passage, "deliver", (struct skv__job_spec){fill_outputs, .finish = delivered});
}

/* ---- Operations ---- */

void skv__plugin_enqueue(struct skv__op *op)
{
    /* The store's capabilities keep all other kinds away. */
    static const enum action actions[SKV__OP_KINDS] = {[SKV__SET] = BROADCAST,
                                                       [SKV__PUSH] = PUSHPULL,
                                                       [SKV__PULL] = PULL,
                                                       [SKV__DELETE] = REMOVE,
                                                       [SKV__CLEAR] = CLEAR};
    struct adapter *adapter = op->store->backend_state;
    struct passage *passage = op->backend_state;
    *passage = (struct passage){op->spec.key->backend_state, op, .action = actions[op->spec.kind],
                                .conditioning = op->rule.recipe.conditioning};
    skv__adapter_lock(adapter);
    STAILQ_INSERT_TAIL(&passage->lane->passages, passage, link);
    skv__adapter_unlock(adapter);
}

static void prepare(struct passage *passage)
{
    const struct skv__op *op = passage->op;
    struct skv__error *failure = skv__error_retain(op->input_failure);
    if (!failure && !make_requests(passage))
        failure =
            skv__error_new(SKV_ERR_NO_MEMORY, "%s of %s on rank %d: out of memory", op->spec.call,
                           skv__key_text(op->spec.key->name).text, op->store->rank);
    if (!failure && needs_input(passage))
        start_job(passage, "stage", (struct skv__job_spec){sum_inputs, .finish = prepared});
    else
        prepared(&passage->job, failure);
}

void skv__plugin_ready(struct skv__op *op, unsigned flags)
{
    struct adapter *adapter = op->store->backend_state;
    struct passage *passage = op->backend_state;
    if (flags & SKV__OUTPUTS_READY) {
        skv__adapter_lock(adapter);
        passage->outputs_are_ready = true;
        if (passage->state == THROUGH)
            skv__passage_conclude(passage);
        skv__adapter_unlock(adapter);
    }
    if (flags & SKV__INPUTS_READY)
        prepare(passage);
}

/* ---- Blocking calls ---- */

struct skv__error *skv__adapter_do(const char *call, struct adapter *adapter, enum action action,
                                   const char *path, struct skv__error *failure)
{
    struct skv__counter waiting = {.value = 1};
    struct passage passage = {action == CLOSE ? adapter->closing_lane : adapter->store_lane,
                              .action = action, .state = PREPARED, .failure = failure,
                              .waiting = &waiting};
    passage.parcel = new_parcel(&passage, 1, path);
    if (passage.parcel)
        passage.parcel->requests[0].given.path = passage.parcel->text;
    else
        skv__error_keep_first(&passage.failure,
                              skv__error_new(SKV_ERR_NO_MEMORY, "%s on rank %d: out of memory",
                                             call, adapter->store->rank));
    uint64_t cause = skv__set_cause(adapter->store->drained_by);
    skv__adapter_lock(adapter);
    STAILQ_INSERT_TAIL(&passage.lane->passages, &passage, link);
    skv__plugin_lane_advance(passage.lane);
    skv__adapter_unlock(adapter);
    skv__set_cause(cause);
    skv__counter_wait(call, adapter->runtime, &waiting, 0);
    skv__parcel_release(passage.parcel);
    return passage.failure;
}
