/* What a device's thread does with one item, in the C that CUDA and OpenCL have in common.
 *
 * Compiled once with sums in float and once in double; integers go with the first. The includer
 * makes the definitions that formulas.h asks for, and SKV__GLOBAL for the address space of arrays.
 * `lanes` is 1 or SKV__GROUP, and a constant once a function is inlined. */
#ifndef SKV_OPS_KERNELS_DEVICE_ITEMS_H
#define SKV_OPS_KERNELS_DEVICE_ITEMS_H

#include "ops/kernels/device/groups.h"
#include "ops/kernels/formulas.h"

#define SKV__REAL_DTYPE (sizeof(skv__real) == 8 ? SKV_FLOAT64 : SKV_FLOAT32)

SKV__FORMULA skv__real skv__real_of(uint64_t bits, int dtype)
{
    return sizeof(skv__real) == 8 ? (skv__real)skv__float64_of_bits(bits)
                                  : (skv__real)skv__widen_to_float32(bits, dtype);
}

SKV__FORMULA uint64_t skv__bits_of_real(skv__real value, int dtype)
{
    return sizeof(skv__real) == 8 ? skv__bits_of_float64(value)
                                  : skv__narrow_from_float32((float)value, dtype);
}

/* In whichever of the two forms the element type has. */
struct skv__sum {
    skv__real real[SKV__GROUP];
    uint64_t integer[SKV__GROUP];
};

/* The first term starts the sum, so that -0 stays -0. */
SKV__FORMULA void skv__add_term(struct skv__sum *sum, bool is_first, struct skv__group term,
                                int dtype, int lanes)
{
    for (int lane = 0; lane < lanes; lane++) {
        if (skv__is_integer_dtype(dtype)) {
            sum->integer[lane] = term.bits[lane] + (is_first ? 0 : sum->integer[lane]);
        } else {
            skv__real real = skv__real_of(term.bits[lane], dtype);
            sum->real[lane] = is_first ? real : sum->real[lane] + real;
        }
    }
}

SKV__FORMULA struct skv__group skv__result_of(const struct skv__sum *sum, int dtype, int lanes)
{
    struct skv__group result = {{0}};
    for (int lane = 0; lane < lanes; lane++)
        result.bits[lane] = skv__is_integer_dtype(dtype)
                                ? sum->integer[lane]
                                : skv__bits_of_real(sum->real[lane], dtype);
    return result;
}

SKV__FORMULA skv__real skv__updated(const struct skv__update_settings *settings, skv__real weight,
                                    skv__real sum, skv__real *first_state, skv__real *second_state)
{
    skv__real gradient = skv__gradient_formula(skv__gradient_terms_of(settings), weight, sum);
    if (settings->formula == SKV__SGD_FORMULA)
        return skv__sgd_formula(skv__sgd_of(settings), weight, gradient, first_state);
    if (settings->formula == SKV__ADAM_FORMULA)
        return skv__adam_formula(skv__adam_of(settings), weight, gradient, first_state,
                                 second_state);
    return skv__adagrad_formula(skv__adagrad_of(settings), weight, gradient, first_state);
}

/* Turns the sum of gradients into the new weights. */
SKV__FORMULA void skv__update_lanes(const struct skv__call *call, const struct skv__arrays *arrays,
                                    int64_t first, int lanes, struct skv__sum *sum)
{
    const int dtype = (int)call->value_dtype;
    struct skv__group weights = skv__load(arrays->at[SKV__VALUE], dtype, first, lanes);
    struct skv__group state[2] = {{{0}}, {{0}}};
    for (int i = 0; i < 2; i++)
        if (i < call->settings.state_arrays)
            state[i] = skv__load(arrays->at[SKV__FIRST_STATE + i], SKV__REAL_DTYPE, first, lanes);
    for (int lane = 0; lane < lanes; lane++) {
        skv__real one = skv__real_of(state[0].bits[lane], SKV__REAL_DTYPE);
        skv__real two = skv__real_of(state[1].bits[lane], SKV__REAL_DTYPE);
        sum->real[lane] = skv__updated(&call->settings, skv__real_of(weights.bits[lane], dtype),
                                       sum->real[lane], &one, &two);
        state[0].bits[lane] = skv__bits_of_real(one, SKV__REAL_DTYPE);
        state[1].bits[lane] = skv__bits_of_real(two, SKV__REAL_DTYPE);
    }
    for (int i = 0; i < 2; i++)
        if (i < call->settings.state_arrays)
            skv__store(arrays->at[SKV__FIRST_STATE + i], SKV__REAL_DTYPE, first, lanes, state[i]);
}

/* Reads every source before it writes, which is what allows aliases. */
SKV__FORMULA void skv__pass_lanes(const struct skv__call *call, const struct skv__arrays *arrays,
                                  int64_t first, int lanes)
{
    const int dtype = (int)call->value_dtype;
    struct skv__sum sum = {{0}, {0}};
    for (int i = 0; i < call->source_count; i++) {
        int source_dtype = (int)call->source_dtypes[i];
        skv__add_term(&sum, i == 0, skv__load(arrays->at[i], source_dtype, first, lanes),
                      source_dtype, lanes);
    }
    if (call->settings.formula != SKV__NO_FORMULA)
        skv__update_lanes(call, arrays, first, lanes, &sum);
    struct skv__group result = skv__result_of(&sum, dtype, lanes);
    skv__store(arrays->at[SKV__VALUE], dtype, first, lanes, result);
    for (int i = 0; i < call->copy_count; i++)
        skv__store(arrays->at[SKV__FIRST_COPY + i], dtype, first, lanes, result);
}

SKV__FORMULA void skv__pass_item(const struct skv__call *call, const struct skv__arrays *arrays,
                                 int64_t item)
{
    if (item < call->groups)
        skv__pass_lanes(call, arrays, item * SKV__GROUP, SKV__GROUP);
    else
        skv__pass_lanes(call, arrays, skv__lone_element(call, item), 1);
}

SKV__FORMULA int64_t skv__index_in(const struct skv__arrays *arrays, int list, int64_t i)
{
    return arrays->at[list] ? ((SKV__GLOBAL const int64_t *)arrays->at[list])[i] : i;
}

SKV__FORMULA void skv__row_lanes(const struct skv__call *call, const struct skv__arrays *arrays,
                                 int64_t row, int64_t column, int lanes)
{
    const int source_dtype = (int)call->source_dtypes[0];
    const int dtype = (int)call->value_dtype;
    const int64_t first = skv__index_in(arrays, SKV__STARTS, row);
    const int64_t end = skv__index_in(arrays, SKV__STARTS, row + 1);
    struct skv__group result = {{0}};
    struct skv__sum sum = {{0}, {0}};
    for (int64_t pick = first; pick < end; pick++) {
        int64_t from = skv__index_in(arrays, SKV__FROM, pick);
        if (from < 0)
            break;
        struct skv__group term = skv__load(arrays->at[SKV__FIRST_SOURCE], source_dtype,
                                           from * call->source_stride + column, lanes);
        if (end - first == 1)
            result = skv__converted(term, source_dtype, dtype, lanes);
        else
            skv__add_term(&sum, pick == first, term, source_dtype, lanes);
    }
    if (end - first > 1)
        result = skv__result_of(&sum, dtype, lanes);
    skv__store(arrays->at[SKV__VALUE], dtype,
               skv__index_in(arrays, SKV__TO, row) * call->target_stride + column, lanes, result);
}

SKV__FORMULA void skv__rows_item(const struct skv__call *call, const struct skv__arrays *arrays,
                                 int64_t item)
{
    int64_t row = item / call->items_per_row;
    int64_t in_row = item - row * call->items_per_row;
    if (in_row < call->groups)
        skv__row_lanes(call, arrays, row, in_row * SKV__GROUP, SKV__GROUP);
    else
        skv__row_lanes(call, arrays, row, skv__lone_element(call, in_row), 1);
}

#endif
