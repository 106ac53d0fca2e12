#include "graph/keys.h"

#include "graph/text.h"
#include "ops/rows/rows.h"
#include "runtime/tensor.h"

/* ---- Whether a parameter's tensors fit its key ---- */

static skv_status refuse_shape(const char *call, const struct skv__key *key, const char *role,
                               const struct skv__shape *shape, const char *advice)
{
    return SKV__FAIL(SKV_ERR_INVALID, "%s: %s is %s, but %s is %s%s", call,
                     skv__key_text(key->name).text, skv__shape_text(&key->shape).text, role,
                     skv__shape_text(shape).text, advice);
}

static bool fits_exactly(const struct skv__key *key, const struct skv__shape *shape)
{
    return skv__same_extents(&key->shape, shape) && key->shape.dtype == shape->dtype;
}

static skv_status check_value(const char *call, const struct skv__parameter *parameter,
                              const struct skv__key *key)
{
    const skv_tensor *value = parameter->value->tensor;
    bool had_initial = parameter->initial_shape.dtype != 0;
    if (had_initial && !fits_exactly(key, &parameter->initial_shape))
        return refuse_shape(call, key, "the initial value", &parameter->initial_shape, "");
    if (!had_initial && key->shape.dtype != value->shape.dtype)
        return refuse_shape(call, key, "the parameter's value", &value->shape,
                            "; to convert it, give an initial value of the key's type");
    if (skv__pulls_rows(parameter)) {
        /* A function's ids are kept in a row-sparse tensor. */
        static const skv_tensor any_list = {.shape.is_sparse = true};
        return skv__check_fetch(call, skv__key_text(key->name).text, &key->shape,
                                parameter->ids ? parameter->ids->tensor : &any_list, value);
    }
    if (!skv__same_extents(&key->shape, &value->shape))
        return refuse_shape(call, key, "the parameter's value", &value->shape, "");
    return SKV_OK;
}

static skv_status check_gradient(const char *call, const struct skv__key *key,
                                 const struct skv__variable *gradient)
{
    if (fits_exactly(key, &gradient->tensor->shape))
        return SKV_OK;
    struct skv__graph_text role = {"its gradient"};
    if (gradient->name)
        skv__append(role.text, sizeof role.text, " %s", skv__quoted(gradient->name).text);
    skv__append(role.text, sizeof role.text, " from %s",
                skv__node_text(gradient->last_writer).text);
    return refuse_shape(call, key, role.text, &gradient->tensor->shape, "");
}

static skv_status adopt_key(const char *call, struct skv__parameter *parameter,
                            struct skv__key *key)
{
    skv_status status = check_value(call, parameter, key);
    for (size_t i = 0; status == SKV_OK && i < parameter->gradient_count; i++)
        status = check_gradient(call, key, parameter->gradients[i]);
    if (status != SKV_OK)
        return status;
    skv__key_retain(key);
    if (parameter->key)
        skv__key_release(parameter->key);
    parameter->key = key;
    return SKV_OK;
}

/* The caller may have deleted the key, or made another of that name. Needs submit_lock. */
static skv_status find_key(const char *call, const skv_store *store,
                           struct skv__parameter *parameter)
{
    struct skv__key *key;
    skv_status status = skv__key_find(call, store, parameter->name, &key);
    if (status == SKV_OK && key != parameter->key)
        status = adopt_key(call, parameter, key);
    if (status == SKV_OK && parameter->gradient_count > 0)
        status = skv__push_check(call, store, key);
    return status;
}

skv_status skv__graph_check_keys(const char *call, skv_graph *graph)
{
    skv_status status = SKV_OK;
    skv__store_lock(graph->store);
    for (size_t i = 0; status == SKV_OK && i < graph->parameter_count; i++)
        status = find_key(call, graph->store, graph->parameters[i]);
    if (status == SKV_OK && graph->store->has_left)
        status = SKV__FAIL(SKV_ERR_STATE, "%s: this rank has left the store, until all ranks have",
                           call);
    skv__store_unlock(graph->store);
    return status;
}

/* ---- Creating keys ---- */

static skv_status plan_broadcast(struct skv__plan *plan, struct skv__parameter *parameter,
                                 struct skv__watch *watch, struct skv__key **key)
{
    skv_tensor *value = parameter->value->tensor;
    skv_tensor *first = parameter->initial ? parameter->initial : value;
    struct skv__graph_text context = {""};
    skv__append(context.text, sizeof context.text, "%s: %s", plan->call,
                skv__key_text(parameter->name).text);
    if (skv__pulls_rows(parameter) && !parameter->initial && !value->shape.is_sparse)
        return SKV__FAIL(SKV_ERR_INVALID,
                         "%s is new, and its value is a look-up, which does not give its shape; "
                         "give an initial value",
                         context.text);
    skv_status status = skv__key_add(context.text, plan->store, parameter->name, &first->shape,
                                     &parameter->key_options, key);
    if (status != SKV_OK)
        return status;

    struct skv__group *group = skv__plan_group(plan, *key, parameter->priority);
    group->is_new = true;
    group->spec.kind = SKV__SET;
    group->spec.watch = watch;
    if (plan->store->rank == 0)
        skv__plan_input(plan, group, first);
    if (!skv__pulls_rows(parameter))
        skv__plan_output(plan, group, value);
    return skv__key_install(plan->call, *key, &parameter->rule,
                            parameter->rule.recipe.kind == SKV__OPTIMIZER);
}

/* Whether the store can do all that the steps will ask of it. `key` is null if it is to be new. */
static skv_status check_store(const char *call, const skv_store *store,
                              const struct skv__parameter *parameter, const struct skv__key *key)
{
    bool uses_rows = skv__pulls_rows(parameter) || parameter->value->tensor->shape.is_sparse;
    for (size_t i = 0; i < parameter->gradient_count; i++)
        uses_rows |= parameter->gradients[i]->tensor->shape.is_sparse;
    skv_status status = uses_rows ? skv__require(call, store, SKV__CAN_USE_ROWS) : SKV_OK;
    if (status == SKV_OK && !key)
        status = skv__rule_require(call, store, &parameter->rule);
    if (status == SKV_OK && key && parameter->value->tensor->stamp != key->stamp)
        status = skv__require(call, store, SKV__CAN_PULL);
    return status;
}

skv_status skv__graph_create_keys(const char *call, skv_graph *graph)
{
    /* The broadcasts count as the step before the first. */
    struct skv__watch *watch = &graph->steps[graph->step_count - 1].operations;
    struct skv__plan plan;
    skv__store_lock(graph->store);
    skv_status status = skv__plan_begin(&plan, call, graph->store, graph->parameter_count);
    for (size_t i = 0; status == SKV_OK && i < graph->parameter_count; i++) {
        struct skv__parameter *parameter = graph->parameters[i];
        struct skv__key *key = skv__key_lookup(graph->store, parameter->name);
        parameter->is_broadcast = !key;
        status = check_store(call, graph->store, parameter, key);
        if (status == SKV_OK && !key)
            status = plan_broadcast(&plan, parameter, watch, &key);
        if (status == SKV_OK)
            status = adopt_key(call, parameter, key);
    }
    if (status == SKV_OK)
        status = skv__plan_submit(&plan);
    return skv__plan_end(&plan, status);
}

/* ---- A step's operations ---- */

/* Takes submit_lock. End the plan even if this fails. */
static skv_status begin_plan(struct skv__plan *plan, const char *call, skv_store *store,
                             struct skv__parameter *parameter)
{
    skv__store_lock(store);
    skv_status status = skv__plan_begin(plan, call, store, parameter->gradient_count + 1);
    return status == SKV_OK ? find_key(call, store, parameter) : status;
}

/* Other ranks change an asynchronous store's keys unseen. Only a push brings their changes along.
 */
static bool is_current(const skv_store *store, const struct skv__parameter *parameter)
{
    bool changes_unseen = store->type->asynchronous && store->size > 1;
    return parameter->value->tensor->stamp == parameter->key->stamp &&
           (!changes_unseen || parameter->gradient_count > 0);
}

skv_status skv__refresh_value(const char *call, skv_store *store, struct skv__parameter *parameter,
                              struct skv__watch *watch)
{
    struct skv__plan plan;
    skv_status status = begin_plan(&plan, call, store, parameter);
    if (status == SKV_OK && !is_current(store, parameter)) {
        struct skv__group *group = skv__plan_group(&plan, parameter->key, parameter->priority);
        group->spec.watch = watch;
        skv__plan_output(&plan, group, parameter->value->tensor);
        status = skv__plan_submit(&plan);
    }
    return skv__plan_end(&plan, status);
}

skv_status skv__pull_rows(const char *call, skv_store *store, struct skv__parameter *parameter,
                          skv_tensor *ids, struct skv__watch *watch)
{
    struct skv__plan plan;
    skv_status status = begin_plan(&plan, call, store, parameter);
    if (status == SKV_OK) {
        struct skv__group *group = skv__plan_fetch(&plan, parameter->key, ids, parameter->priority);
        group->spec.watch = watch;
        skv__plan_output(&plan, group, parameter->value->tensor);
        status = skv__plan_submit(&plan);
    }
    return skv__plan_end(&plan, status);
}

static void plan_gradients(struct skv__plan *plan, struct skv__group *group,
                           const struct skv__parameter *parameter)
{
    for (size_t i = 0; i < parameter->gradient_count; i++)
        skv__plan_input(plan, group, parameter->gradients[i]->tensor);
}

skv_status skv__accumulate_gradients(const char *call, skv_store *store,
                                     struct skv__parameter *parameter, struct skv__watch *watch)
{
    struct skv__plan plan;
    skv_status status = begin_plan(&plan, call, store, parameter);
    if (status == SKV_OK) {
        struct skv__group *group = skv__plan_group(&plan, parameter->key, parameter->priority);
        group->spec.watch = watch;
        plan_gradients(&plan, group, parameter);
        status = skv__accumulations_submit(&plan);
    }
    return skv__plan_end(&plan, status);
}

skv_status skv__push_gradients(const char *call, skv_store *store, struct skv__parameter *parameter,
                               struct skv__watch *watch)
{
    struct skv__plan plan;
    skv_status status = begin_plan(&plan, call, store, parameter);
    if (status == SKV_OK) {
        struct skv__group *group = skv__plan_group(&plan, parameter->key, parameter->priority);
        group->spec.kind = store->step.is_open ? SKV__HOLD : SKV__PUSH;
        group->spec.watch = watch;
        skv__plan_accumulated(&plan, group);
        plan_gradients(&plan, group, parameter);
        if (!skv__pulls_rows(parameter))
            skv__plan_output(&plan, group, parameter->value->tensor);
        status = skv__pushes_submit(&plan);
    }
    return skv__plan_end(&plan, status);
}

skv_status skv_graph_clear_failure(skv_graph *graph)
{
    skv_status status = skv__graph_check(__func__, graph, true);
    if (status == SKV_OK)
        status = skv__graph_check_may_wait(__func__, graph);
    if (status != SKV_OK)
        return status;
    /* Steps that are still queued would bring the failure back, and not on all ranks. */
    skv__error_release(skv__graph_drain(__func__, graph));
    struct skv__plan plan;
    skv__store_lock(graph->store);
    status = skv__plan_begin(&plan, __func__, graph->store, graph->parameter_count);
    for (size_t i = 0; status == SKV_OK && i < graph->parameter_count; i++) {
        struct skv__parameter *parameter = graph->parameters[i];
        parameter->value->tensor->stamp = 0; /* the next run pulls over any mark */
        if (parameter->gradient_count == 0)
            continue;
        status = find_key(__func__, graph->store, parameter);
        if (status == SKV_OK)
            skv__plan_group(&plan, parameter->key, parameter->priority)->spec.kind = SKV__CLEAR;
    }
    if (status == SKV_OK)
        status = skv__plan_submit(&plan);
    for (size_t i = 0; status == SKV_OK && i < plan.group_count; i++)
        skv__accumulated_drop(plan.groups[i].spec.key);
    return skv__plan_end(&plan, status);
}
