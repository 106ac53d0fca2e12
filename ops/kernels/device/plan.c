#include "ops/kernels/device/plan.h"

#include "ops/kernels/set.h"

_Static_assert(SKV__VALUE == SKV__MOST_DEVICE_SOURCES, "room for the sources");
_Static_assert(SKV__STATES == SKV__MAX_STATE_ARRAYS, "and the state");
_Static_assert(SKV__ARRAYS - SKV__FIRST_COPY == SKV__MOST_DEVICE_COPIES, "and the copies");

enum {
    WIDEST_VECTOR_BYTES = 16
};

/* A call in the making. */
struct plan {
    struct skv__planned_call planned;
    bool is_ragged; /* some array cannot be moved in groups */
};

static void add_array(struct plan *plan, size_t slot, const void *data, skv_dtype dtype)
{
    size_t group_bytes = SKV__GROUP * skv_dtype_size(dtype);
    size_t alignment = group_bytes < WIDEST_VECTOR_BYTES ? group_bytes : WIDEST_VECTOR_BYTES;
    plan->planned.arrays[slot] = data;
    plan->is_ragged |= (uintptr_t)data % alignment != 0;
}

static struct plan begin_plan(enum skv__kernel kernel, struct skv__target value,
                              const struct skv__source *sources, size_t source_count)
{
    struct plan plan = {
        .planned = {.kernel = kernel,
                    .sums_in_double = kernel != SKV__CONVERT_KERNEL && value.dtype == SKV_FLOAT64,
                    .call = {.value_dtype = value.dtype, .source_count = (int64_t)source_count}}};
    add_array(&plan, SKV__VALUE, value.data, value.dtype);
    for (size_t i = 0; i < source_count; i++) {
        add_array(&plan, SKV__FIRST_SOURCE + i, sources[i].data, sources[i].dtype);
        plan.planned.call.source_dtypes[i] = sources[i].dtype;
    }
    return plan;
}

static const struct skv__planned_call *end_plan(struct plan *plan, int64_t rows, int64_t width)
{
    struct skv__call *call = &plan->planned.call;
    call->groups = plan->is_ragged ? 0 : width / SKV__GROUP;
    call->items_per_row = width - call->groups * (SKV__GROUP - 1);
    call->items = rows * call->items_per_row;
    return &plan->planned;
}

static const char *convert(const struct skv__launch *launch, struct skv__target target,
                           struct skv__source source, size_t count, skv__queue_call *queue)
{
    if (target.data == source.data && target.dtype == source.dtype)
        return NULL;
    struct plan plan = begin_plan(SKV__CONVERT_KERNEL, target, &source, 1);
    return queue(launch, end_plan(&plan, 1, (int64_t)count));
}

/* Also writes the copies that have the value's type. */
static const char *sum_and_update(const struct skv__launch *launch, const struct skv__pass *pass,
                                  skv__queue_call *queue)
{
    struct plan plan = begin_plan(SKV__PASS_KERNEL, pass->value, pass->sources, pass->source_count);
    struct skv__call *call = &plan.planned.call;
    call->settings = skv__update_settings_of(pass);
    for (int64_t i = 0; i < call->settings.state_arrays; i++)
        add_array(&plan, SKV__FIRST_STATE + i, pass->state[i], skv__sum_type(pass->value.dtype));
    if (skv__sum_type(pass->value.dtype) != pass->value.dtype)
        add_array(&plan, SKV__REMAINDER, pass->remainder, SKV_FLOAT32);
    for (size_t i = 0; i < pass->copy_count; i++)
        if (pass->copies[i].dtype == pass->value.dtype)
            add_array(&plan, SKV__FIRST_COPY + call->copy_count++, pass->copies[i].data,
                      pass->value.dtype);
    return queue(launch, end_plan(&plan, 1, (int64_t)pass->count));
}

const char *skv__plan_pass(const struct skv__launch *launch, const struct skv__pass *pass,
                           skv__queue_call *queue)
{
    bool is_copy = skv__only_converts(pass);
    const char *problem = is_copy
                              ? convert(launch, pass->value, pass->sources[0], pass->count, queue)
                              : sum_and_update(launch, pass, queue);
    struct skv__source value = {pass->value.data, pass->value.dtype};
    for (size_t i = 0; i < pass->copy_count && !problem; i++)
        if (is_copy || pass->copies[i].dtype != value.dtype)
            problem = convert(launch, pass->copies[i], value, pass->count, queue);
    return problem;
}

const char *skv__plan_rows(const struct skv__launch *launch, const struct skv__row_pass *pass,
                           skv__queue_call *queue)
{
    struct plan plan = begin_plan(SKV__ROWS_KERNEL, pass->target, &pass->source, 1);
    plan.is_ragged |=
        pass->source_stride % SKV__GROUP != 0 || pass->target_stride % SKV__GROUP != 0;
    plan.planned.arrays[SKV__STARTS] = pass->starts;
    plan.planned.arrays[SKV__FROM] = pass->from;
    plan.planned.arrays[SKV__TO] = pass->to;
    plan.planned.call.source_stride = pass->source_stride;
    plan.planned.call.target_stride = pass->target_stride;
    return queue(launch, end_plan(&plan, pass->count, pass->width));
}

/* The codes are reached by bytes, so their alignment does not count. */
static struct plan begin_coding(enum skv__kernel kernel, struct skv__coding coding,
                                size_t codes_slot, const void *codes, size_t count)
{
    struct plan plan = {
        .planned = {
            .kernel = kernel,
            .call = {.count = (int64_t)count,
                     .code_bits = coding.bits,
                     .last_word =
                         (int64_t)(skv__code_bytes(coding.bits, count) / sizeof(uint32_t) - 1),
                     .threshold = coding.threshold}}};
    plan.planned.arrays[codes_slot] = codes;
    return plan;
}

struct skv__planned_call skv__plan_encoding(struct skv__coding coding, const float *gradient,
                                            float *residual, void *codes, size_t count)
{
    struct plan plan = begin_coding(SKV__ENCODE_KERNEL, coding, SKV__VALUE, codes, count);
    add_array(&plan, SKV__FIRST_SOURCE, gradient, SKV_FLOAT32);
    add_array(&plan, SKV__RESIDUAL, residual, SKV_FLOAT32);
    end_plan(&plan, 1, (int64_t)count);
    plan.planned.call.items = plan.planned.call.last_word * (int64_t)sizeof(uint32_t);
    return plan.planned;
}

struct skv__planned_call skv__plan_decoding(struct skv__coding coding, const void *codes,
                                            float *values, size_t count)
{
    struct plan plan = begin_coding(SKV__DECODE_KERNEL, coding, SKV__FIRST_SOURCE, codes, count);
    add_array(&plan, SKV__VALUE, values, SKV_FLOAT32);
    return *end_plan(&plan, 1, (int64_t)count);
}

struct skv__planned_call skv__plan_columns(const struct skv__columns *terms, double *sums,
                                           size_t sum_count)
{
    return (struct skv__planned_call){
        .kernel = SKV__COLUMNS_KERNEL,
        .arrays = {[SKV__FIRST_SOURCE] = terms->source.data, [SKV__VALUE] = sums},
        .call = {.items = (int64_t)sum_count,
                 .source_dtypes = {terms->source.dtype},
                 .items_per_row = (int64_t)terms->width,
                 .count = (int64_t)terms->count,
                 .squares = terms->squares}};
}
