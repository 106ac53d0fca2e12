#include "ops/plan.h"

#include "ops/store.h"
#include "runtime/tensor.h"

STAILQ_HEAD(op_list, skv__op);

skv_status skv__plan_begin(struct skv__plan *plan, const char *call, skv_store *store,
                           size_t entries)
{
    size_t entry_bytes = sizeof *plan->groups + 2 * sizeof *plan->inputs + sizeof *plan->written +
                         2 * sizeof *plan->lists;
    *plan = (struct skv__plan){.call = call, .store = store};
    if (entries <= SIZE_MAX / entry_bytes)
        plan->groups = skv__pool_alloc(&store->runtime->pool, entries * entry_bytes);
    if (!plan->groups)
        return SKV__FAIL(SKV_ERR_NO_MEMORY, "%s: out of memory for %zu entries", call, entries);
    plan->inputs = (struct skv__plan_item *)(plan->groups + entries);
    plan->outputs = plan->inputs + entries;
    plan->written = (skv_use *)(plan->outputs + entries);
    plan->lists = (skv_tensor **)(plan->written + entries);
    return SKV_OK;
}

static struct skv__group *latest_group(const struct skv__plan *plan, const struct skv__key *key)
{
    bool found = key->slot < plan->group_count && plan->groups[key->slot].spec.key == key;
    return found ? &plan->groups[key->slot] : NULL;
}

static struct skv__group *add_group(struct skv__plan *plan, struct skv__key *key, int priority)
{
    struct skv__group *group = &plan->groups[plan->group_count];
    *group = (struct skv__group){
        .spec = {SKV__PULL, plan->call, skv__key_retain(key), .priority = priority},
        .earlier = latest_group(plan, key)};
    key->slot = plan->group_count++;
    return group;
}

struct skv__group *skv__plan_group(struct skv__plan *plan, struct skv__key *key, int priority)
{
    struct skv__group *group = latest_group(plan, key);
    return group ? group : add_group(plan, key, priority);
}

struct skv__group *skv__plan_fetch(struct skv__plan *plan, struct skv__key *key, skv_tensor *ids,
                                   int priority)
{
    struct skv__group *group = latest_group(plan, key);
    while (group && group->ids != ids)
        group = group->earlier;
    if (!group) {
        group = add_group(plan, key, priority);
        group->ids = ids;
        group->spec.by_id = true;
        skv__plan_input(plan, group, ids);
    }
    return group;
}

void skv__plan_input(struct skv__plan *plan, struct skv__group *group, skv_tensor *tensor)
{
    plan->inputs[plan->input_count++] = (struct skv__plan_item){group, tensor};
}

void skv__plan_output(struct skv__plan *plan, struct skv__group *group, skv_tensor *tensor)
{
    group->names_output = true;
    plan->outputs[plan->output_count++] = (struct skv__plan_item){group, tensor};
}

/* Leaves one item for each tensor: its last. Item i is then that of plan->written[i]. */
static void drop_superseded_outputs(struct skv__plan *plan)
{
    size_t distinct = 0;
    for (size_t i = 0; i < plan->output_count; i++) {
        struct skv__plan_item item = plan->outputs[i];
        plan->outputs[skv__uses_add(plan->written, &distinct, (skv_use){item.tensor, SKV_WRITE})] =
            item;
    }
    plan->output_count = distinct;
}

/* Whether one key's output is another key's input, which must then be read first. */
static bool keys_are_entangled(const struct skv__plan *plan)
{
    for (size_t i = 0; i < plan->input_count; i++) {
        const struct skv__plan_item *input = &plan->inputs[i];
        size_t slot = input->tensor->slot;
        if (slot < plan->output_count && plan->outputs[slot].tensor == input->tensor &&
            plan->outputs[slot].group != input->group)
            return true;
    }
    return false;
}

static void fill_lists(struct skv__plan *plan)
{
    for (size_t i = 0; i < plan->input_count; i++)
        plan->inputs[i].group->spec.input_count++;
    for (size_t i = 0; i < plan->output_count; i++)
        plan->outputs[i].group->spec.output_count++;
    skv_tensor **next = plan->lists;
    for (size_t i = 0; i < plan->group_count; i++) {
        struct skv__op_spec *spec = &plan->groups[i].spec;
        spec->inputs = next;
        spec->outputs = spec->inputs + spec->input_count;
        next = spec->outputs + spec->output_count;
        spec->input_count = spec->output_count = 0;
    }
    for (size_t i = 0; i < plan->input_count; i++) {
        struct skv__op_spec *spec = &plan->inputs[i].group->spec;
        spec->inputs[spec->input_count++] = plan->inputs[i].tensor;
    }
    for (size_t i = 0; i < plan->output_count; i++) {
        struct skv__op_spec *spec = &plan->outputs[i].group->spec;
        spec->outputs[spec->output_count++] = plan->outputs[i].tensor;
    }
}

static skv_status add_op(struct op_list *ops, skv_store *store, const struct skv__op_spec *spec)
{
    if (spec->kind == SKV__PULL && spec->output_count == 0)
        return SKV_OK;
    struct skv__op *op = skv__op_new(store, spec);
    if (!op)
        return SKV__NO_MEMORY(spec->call);
    STAILQ_INSERT_TAIL(ops, op, batch);
    return SKV_OK;
}

static skv_status make_ops(const struct skv__plan *plan, bool pull_separately, struct op_list *ops)
{
    skv_status status = SKV_OK;
    for (size_t i = 0; status == SKV_OK && i < plan->group_count; i++)
        status = skv__require_for_group(plan->store, &plan->groups[i]);
    for (size_t i = 0; status == SKV_OK && i < plan->group_count; i++) {
        struct skv__op_spec change = plan->groups[i].spec;
        change.is_half = pull_separately && change.output_count > 0;
        if (pull_separately)
            change.output_count = 0;
        status = add_op(ops, plan->store, &change);
    }
    for (size_t i = 0; status == SKV_OK && pull_separately && i < plan->group_count; i++) {
        struct skv__op_spec pull = plan->groups[i].spec;
        pull.kind = SKV__PULL;
        pull.input_count = 0;
        pull.is_half = true;
        status = add_op(ops, plan->store, &pull);
    }
    return status;
}

skv_status skv__plan_submit(struct skv__plan *plan)
{
    if (plan->store->has_left && plan->group_count > 0 && plan->groups[0].spec.kind != SKV__LEAVING)
        return SKV__FAIL(SKV_ERR_STATE, "%s: this rank has left the store, until all ranks have",
                         plan->call);
    if (skv__check_not_busy(plan->call, plan->store) != SKV_OK)
        return SKV_ERR_STATE;
    drop_superseded_outputs(plan);
    bool entangled = keys_are_entangled(plan);
    if (entangled && plan->groups[0].spec.by_id)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: the output of one fetch is the ids of another",
                         plan->call);
    fill_lists(plan);
    struct op_list ops = STAILQ_HEAD_INITIALIZER(ops);
    skv_status status = make_ops(plan, entangled, &ops);
    while (!STAILQ_EMPTY(&ops)) {
        struct skv__op *op = STAILQ_FIRST(&ops);
        STAILQ_REMOVE_HEAD(&ops, batch);
        if (status == SKV_OK)
            skv__op_submit(op);
        else
            skv__op_discard(op);
    }
    return status;
}

skv_status skv__plan_end(struct skv__plan *plan, skv_status status)
{
    skv_store *store = plan->store;
    for (size_t i = 0; status != SKV_OK && i < plan->group_count; i++) {
        if (plan->groups[i].is_new) {
            store->backend->abandon_key(store, plan->groups[i].spec.key);
            skv__key_unlist(store, plan->groups[i].spec.key);
        }
    }
    skv__store_unlock(store);

    /* The limit is for each key alone: a shared one would deadlock ranks that use different orders.
     */
    for (size_t i = 0; i < plan->group_count; i++) {
        struct skv__key *key = plan->groups[i].spec.key;
        if (status == SKV_OK && key->backlog.value > SKV__LONGEST_BACKLOG && !skv__inside_task())
            skv__counter_wait(plan->call, store->runtime, &key->backlog, key->backlog.low_water);
        skv__key_release(key);
    }
    skv__pool_free(plan->groups);
    return status;
}
