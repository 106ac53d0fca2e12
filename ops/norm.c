#include "ops/norm.h"

#include "ops/compute/compute.h"
#include "ops/store.h"
#include "runtime/job.h"
#include "runtime/tensor.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

struct term {
    skv_key name;
    struct skv__op *measure;
    double weight; /* of the key's totals in the norm */
    double squares;
    struct skv__error *failure;
};

struct skv__norm {
    const char *call;
    skv_store *store;
    skv_commit_options options;
    STAILQ_HEAD(, skv__op) gated;
    atomic_size_t unknown;    /* terms, and the submission */
    atomic_int before_output; /* the norm, and the tensor's grant */
    double value;
    struct skv__error *failure;
    struct skv__hold hold;
    struct skv__job job;
    size_t term_count;
    struct term terms[]; /* by name, since ranks may have pushed in different orders */
};

bool skv__wants_norm(const skv_commit_options *options)
{
    return options->max_norm != 0 || options->skip_if_not_finite || options->norm;
}

static skv_status check_options(const char *call, const skv_store *store,
                                const skv_commit_options *options)
{
    const skv_tensor *out = options->norm;
    if (!(options->max_norm >= 0))
        return SKV__FAIL(SKV_ERR_INVALID, "%s: max_norm is %g; it must be 0 or more", call,
                         options->max_norm);
    const char *problem = out ? skv__tensor_problem(out, store->runtime) : NULL;
    if (problem)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: the tensor for the norm %s", call, problem);
    if (out &&
        (out->shape.is_sparse || out->shape.elements != 1 || skv__is_integer(out->shape.dtype)))
        return SKV__FAIL(SKV_ERR_INVALID,
                         "%s: the tensor for the norm is %s; it must be dense and floating, with "
                         "one element",
                         call, skv__shape_text(&out->shape).text);
    if (out && out->promised > 0)
        return SKV__FAIL(SKV_ERR_INVALID,
                         "%s: the tensor for the norm is also an output of an open step", call);
    return SKV_OK;
}

static double weight_of(const skv_store *store, const struct skv__key *key)
{
    if (!skv__holds_gradients(key))
        return 0;
    struct skv__recipe recipe = skv__rule_for(store, key).recipe;
    double scale = recipe.kind == SKV__OPTIMIZER ? recipe.optimizer.gradient_scale : 1;
    return recipe.conditioning.divisor != 0 ? scale / recipe.conditioning.divisor : scale;
}

static bool make_terms(struct skv__norm *norm)
{
    struct skv__key *key;
    STAILQ_FOREACH (key, &norm->store->step.keys, step.link) {
        if (!key->step.pushed)
            continue;
        struct skv__op *measure =
            skv__op_new(norm->store, &(struct skv__op_spec){SKV__MEASURE, norm->call, key,
                                                            key->step.priority, .norm = norm});
        if (!measure)
            return false;
        norm->terms[norm->term_count++] =
            (struct term){key->name, measure, .weight = weight_of(norm->store, key)};
    }
    qsort(norm->terms, norm->term_count, sizeof *norm->terms, skv__name_compare);
    return true;
}

skv_status skv__norm_begin(const char *call, skv_store *store, const skv_commit_options *options,
                           struct skv__norm **result)
{
    skv_status status = check_options(call, store, options);
    if (status != SKV_OK)
        return status;
    struct skv__norm *norm = malloc(sizeof *norm + store->step.key_count * sizeof(struct term));
    if (!norm)
        return SKV__NO_MEMORY(call);
    *norm = (struct skv__norm){call, store, *options, .before_output = 1};
    STAILQ_INIT(&norm->gated);
    if (!make_terms(norm)) {
        for (size_t i = 0; i < norm->term_count; i++)
            skv__op_discard(norm->terms[i].measure);
        free(norm);
        return SKV__NO_MEMORY(call);
    }
    norm->unknown = norm->term_count + 1;
    skv__counter_add(&store->pending);
    skv__counter_add(&store->runtime->pending);
    for (size_t i = 0; i < norm->term_count; i++) {
        norm->terms[i].measure->term = i;
        skv__op_submit(norm->terms[i].measure);
    }
    *result = norm;
    return SKV_OK;
}

void skv__norm_gate(struct skv__norm *norm, struct skv__op *apply)
{
    apply->is_scaled = skv__holds_gradients(apply->spec.key);
    STAILQ_INSERT_TAIL(&norm->gated, apply, batch);
}

static void retire(struct skv__norm *norm)
{
    skv_runtime *runtime = norm->store->runtime;
    struct skv__counter *counters[] = {&norm->store->pending, &runtime->pending};
    skv__error_release(norm->failure);
    free(norm);
    skv__counters_done(runtime, counters, SKV__COUNT(counters));
}

static void write_output(struct skv__job *job)
{
    const struct skv__norm *norm = SKV__CONTAINER(job, struct skv__norm, job);
    const skv_tensor *out = norm->hold.use.tensor;
    if (!norm->failure)
        skv__transfer((struct skv__target){out->data, out->shape.dtype},
                      (struct skv__source){&norm->value, SKV_FLOAT64}, 1);
}

static void release_output(struct skv__job *job, struct skv__error *failure)
{
    struct skv__norm *norm = SKV__CONTAINER(job, struct skv__norm, job);
    if (failure)
        skv__log_failure(norm->store->runtime, failure, norm->store);
    skv__error_keep_first(&norm->failure, failure);
    skv__error_assign(&norm->hold.use.tensor->failure, norm->failure);
    skv__history_release(job->event, norm->hold.use);
    skv__hold_release(&norm->hold);
    retire(norm);
}

static void approach_output(struct skv__norm *norm)
{
    if (atomic_fetch_sub(&norm->before_output, 1) > 1)
        return;
    const skv_tensor *out = norm->hold.use.tensor;
    if (!out) {
        retire(norm);
        return;
    }
    skv_runtime *runtime = norm->store->runtime;
    struct skv__label label = {SKV__JOB_EVENT, skv__scheduled_priority(runtime, INT_MAX),
                               .kind = "norm", .subject.store = norm->store->label};
    skv__job_start(runtime, &norm->job,
                   &(struct skv__job_spec){write_output, release_output,
                                           skv__if_it_computes(out->device), .label = label});
}

static void output_granted(struct skv__hold *hold)
{
    approach_output(hold->context);
}

static void add_up(struct skv__norm *norm)
{
    double squares = 0;
    for (size_t i = 0; i < norm->term_count; i++) {
        const struct term *term = &norm->terms[i];
        skv__error_keep_first(&norm->failure, term->failure);
        if (term->weight != 0)
            squares += term->weight * term->weight * term->squares;
    }
    norm->value = sqrt(squares);
}

static void open_gates(struct skv__norm *norm)
{
    const skv_commit_options *options = &norm->options;
    bool is_finite = isfinite(norm->value);
    bool skips = !norm->failure && !is_finite && options->skip_if_not_finite;
    bool exceeds = options->max_norm != 0 && (!is_finite || norm->value > options->max_norm);
    bool clips = !norm->failure && !skips && exceeds;
    struct skv__error *failure = skv__error_retain(norm->failure);
    if (clips && !is_finite)
        failure = skv__error_new(SKV_ERR_INVALID,
                                 "%s: the gradients' norm is %s, so max_norm cannot be applied; "
                                 "skip_if_not_finite would drop such a step",
                                 norm->call, isnan(norm->value) ? "NaN" : "infinite");
    while (!STAILQ_EMPTY(&norm->gated)) {
        struct skv__op *apply = STAILQ_FIRST(&norm->gated);
        STAILQ_REMOVE_HEAD(&norm->gated, batch);
        apply->is_skipped = skips;
        /* A scale of 0 would stand for none. */
        if (clips && is_finite && apply->is_scaled)
            apply->rule.recipe.conditioning.scale = fmax(options->max_norm / norm->value, DBL_MIN);
        skv__op_open_gate(apply, skv__error_retain(failure));
    }
    skv__error_release(failure);
}

static void count_known(struct skv__norm *norm)
{
    if (atomic_fetch_sub(&norm->unknown, 1) > 1)
        return;
    add_up(norm);
    open_gates(norm);
    approach_output(norm);
}

void skv__norm_report(const struct skv__op *measure)
{
    struct term *term = &measure->spec.norm->terms[measure->term];
    term->squares = measure->squares;
    term->failure = skv__error_retain(measure->failure);
    count_known(measure->spec.norm);
}

void skv__norm_end(struct skv__norm *norm, skv_status status)
{
    if (!norm)
        return;
    if (status == SKV_OK && norm->options.norm) {
        norm->before_output++;
        norm->hold = (struct skv__hold){
            {norm->options.norm, SKV_WRITE}, output_granted, norm, .of_operation = true};
        skv__hold_request(&norm->hold);
    }
    count_known(norm);
}
