#include "ops/accumulate.h"

#include "ops/compute/compute.h"
#include "ops/rows/addition.h"
#include "ops/store.h"
#include "runtime/task.h"
#include "runtime/tensor.h"

/* Of one form and place. A sum can thus begin while a push is still reading the last. */
#define MOST_ALIKE_TENSORS 2

/* ---- The tensors that hold a key's sums ---- */

bool skv__has_accumulated(const struct skv__key *key)
{
    return key->accumulator.sum != NULL;
}

void skv__accumulated_drop(struct skv__key *key)
{
    key->accumulator.sum = NULL;
}

void skv__accumulated_free(struct skv__key *key)
{
    struct skv__accumulator *accumulator = &key->accumulator;
    for (size_t i = 0; i < accumulator->tensor_count; i++)
        skv__tensor_discard(accumulator->tensors[i]);
    free(accumulator->tensors);
    *accumulator = (struct skv__accumulator){0};
}

/* The index of the tensor that a new sum should take, or `tensor_count` if it should get a new one.
 */
static size_t find_spare(const struct skv__accumulator *accumulator, bool is_sparse,
                         const struct skv__device *device)
{
    size_t oldest = accumulator->tensor_count;
    size_t alike = 0;
    for (size_t i = 0; i < accumulator->tensor_count; i++) {
        const skv_tensor *tensor = accumulator->tensors[i];
        if (tensor->shape.is_sparse != is_sparse || tensor->device != device)
            continue;
        if (tensor->read_holds == 0)
            return i;
        if (alike++ == 0)
            oldest = i;
    }
    return alike < MOST_ALIKE_TENSORS ? accumulator->tensor_count : oldest;
}

/* Moves the key's sum to a tensor of the value's form and place. */
static skv_status begin_sum(const char *call, struct skv__key *key, const skv_tensor *value)
{
    struct skv__accumulator *accumulator = &key->accumulator;
    struct skv__device *device = skv__if_it_computes(value->device);
    size_t index = find_spare(accumulator, value->shape.is_sparse, device);
    if (index == accumulator->tensor_count) {
        if (!skv__resize_array(&accumulator->tensors, index + 1, sizeof(skv_tensor *)))
            return SKV__NO_MEMORY(call);
        struct skv__shape shape = value->shape;
        shape.dtype = skv__sum_type(shape.dtype);
        skv_status status = skv__tensor_create_private(call, value->runtime, device, &shape,
                                                       &accumulator->tensors[index]);
        if (status != SKV_OK)
            return status;
        accumulator->tensor_count++;
    }
    accumulator->sum = accumulator->tensors[index];
    for (; index + 1 < accumulator->tensor_count; index++)
        accumulator->tensors[index] = accumulator->tensors[index + 1];
    accumulator->tensors[index] = accumulator->sum;
    return SKV_OK;
}

/* ---- Adding ---- */

/* A task's argument: sum = before + value. */
struct addition {
    skv_store *store;
    struct skv__key *key;
    skv_tensor *before; /* null, `sum`, or the row-sparse sum that a dense value ends */
    skv_tensor *value;
    skv_tensor *sum;
    struct skv__placed_task *task; /* until it is submitted */
};

static skv_status add(const struct addition *addition)
{
    skv_tensor *sum = addition->sum;
    bool continues = addition->before == sum;
    if (addition->value->shape.is_sparse) {
        if (!continues)
            sum->row_count = 0;
        return skv__add_rows(sum, addition->value);
    }
    const struct skv__source terms[] = {{sum->data, sum->shape.dtype},
                                        {addition->value->data, addition->value->shape.dtype}};
    skv__compute(&(struct skv__pass){(size_t)sum->shape.elements, terms + !continues, 1 + continues,
                                     .value = {sum->data, sum->shape.dtype}});
    /* A sum lists each row once, and two terms give the same bits in either order. */
    return addition->before && !continues ? skv__add_rows(sum, addition->before) : SKV_OK;
}

static skv_status run_addition(void *const *data, void *argument)
{
    (void)data;
    const struct addition *addition = argument;
    skv_status status = add(addition);
    if (status != SKV_OK)
        return skv_fail(status, "%s: %s", skv__key_text(addition->key->name).text,
                        skv_last_error());
    return SKV_OK;
}

/* To the caller it is one of the store's operations. */
static void addition_ended(void *argument, struct skv__error *failure)
{
    const struct addition *addition = argument;
    skv_runtime *runtime = addition->store->runtime;
    if (failure)
        skv__log_failure(runtime, failure, addition->store);
    struct skv__counter *counters[] = {&addition->key->backlog, &addition->store->pending};
    skv__counters_done(runtime, counters, SKV__COUNT(counters));
    skv__key_release(addition->key);
}

/* Also sets the key's sum to what the addition will leave. */
static skv_status prepare_addition(const struct skv__plan *plan, const struct skv__plan_item *input,
                                   struct addition *addition)
{
    const struct skv__op_spec *spec = &input->group->spec;
    struct skv__key *key = spec->key;
    skv_tensor *before = key->accumulator.sum;
    *addition = (struct addition){plan->store, key, before, .value = input->tensor};
    bool begins = !before || (before->shape.is_sparse && !input->tensor->shape.is_sparse);
    skv_status status = begins ? begin_sum(plan->call, key, input->tensor) : SKV_OK;
    if (status != SKV_OK)
        return status;
    addition->sum = key->accumulator.sum;

    const skv_use uses[] = {
        {addition->value, SKV_READ}, {addition->sum, SKV_WRITE}, {before, SKV_READ}};
    skv_task task = {sizeof task,    "skv_accumulate",          run_addition,
                     addition,       sizeof *addition,          uses,
                     before ? 3 : 2, .priority = spec->priority};
    struct skv__task_setting setting = {addition->sum->device,
                                        skv__subject_of(plan->store, key->name), spec->watch,
                                        addition_ended};
    return skv__placed_new(plan->call, plan->store->runtime, &task, &setting, &addition->task);
}

static void submit_addition(const struct addition *addition)
{
    skv__counter_add(&skv__key_retain(addition->key)->backlog);
    skv__counter_add(&addition->store->pending);
    skv__placed_submit(addition->task);
}

static void undo_addition(const struct addition *addition)
{
    if (addition->task)
        skv__placed_discard(addition->task);
    addition->key->accumulator.sum = addition->before;
}

skv_status skv__accumulations_submit(struct skv__plan *plan)
{
    skv_store *store = plan->store;
    if (plan->input_count == 0)
        return SKV_OK;
    if (store->has_left)
        return SKV__FAIL(SKV_ERR_STATE, "%s: this rank has left the store, until all ranks have",
                         plan->call);
    if (skv__check_not_busy(plan->call, store) != SKV_OK)
        return SKV_ERR_STATE;
    struct addition *additions =
        skv__pool_alloc(&store->runtime->pool, plan->input_count * sizeof *additions);
    skv_status status = additions ? SKV_OK : SKV__NO_MEMORY(plan->call);
    size_t count = 0;
    for (; status == SKV_OK && count < plan->input_count; count++)
        status = prepare_addition(plan, &plan->inputs[count], &additions[count]);
    for (size_t i = 0; i < count; i++) {
        if (status == SKV_OK)
            submit_addition(&additions[i]);
        else
            undo_addition(&additions[count - 1 - i]);
    }
    skv__pool_free(additions);
    return status;
}

/* ---- Pushing ---- */

void skv__plan_accumulated(struct skv__plan *plan, struct skv__group *push)
{
    if (skv__has_accumulated(push->spec.key))
        skv__plan_input(plan, push, push->spec.key->accumulator.sum);
}

skv_status skv__pushes_submit(struct skv__plan *plan)
{
    struct skv__step *step = &plan->store->step;
    skv_status status = step->is_open ? skv__step_submit(step, plan) : skv__plan_submit(plan);
    for (size_t i = 0; status == SKV_OK && i < plan->group_count; i++)
        if (skv__is_change(plan->groups[i].spec.kind))
            skv__accumulated_drop(plan->groups[i].spec.key);
    return status;
}
