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

/* The value's elements, or their master weights if it has them. */
SKV__FORMULA void skv__load_weights(const struct skv__arrays *arrays, int dtype, int64_t first,
                                    int lanes, skv__real *weights)
{
    struct skv__group values = skv__load(arrays->at[SKV__VALUE], dtype, first, lanes);
    struct skv__group remainders = {{0}};
    if (arrays->at[SKV__REMAINDER])
        remainders = skv__load(arrays->at[SKV__REMAINDER], SKV__REAL_DTYPE, first, lanes);
    for (int lane = 0; lane < lanes; lane++)
        weights[lane] = skv__master_of(skv__real_of(values.bits[lane], dtype),
                                       skv__real_of(remainders.bits[lane], SKV__REAL_DTYPE));
}

SKV__FORMULA struct skv__group skv__remainders(const struct skv__sum *masters,
                                               struct skv__group narrowed, int dtype, int lanes)
{
    struct skv__group remainders = {{0}};
    for (int lane = 0; lane < lanes; lane++)
        remainders.bits[lane] = skv__bits_of_real(
            skv__remainder_of(masters->real[lane], skv__real_of(narrowed.bits[lane], dtype)),
            SKV__REAL_DTYPE);
    return remainders;
}

/* Turns the sum of gradients into the new weights. */
SKV__FORMULA void skv__update_lanes(const struct skv__call *call, const struct skv__arrays *arrays,
                                    int64_t first, int lanes, struct skv__sum *sum)
{
    const struct skv__factors factors = skv__factors_of(&call->settings);
    const int formula = (int)call->settings.formula;
    skv__real weights[SKV__GROUP] = {0};
    if (formula != SKV__REPLACE_FORMULA)
        skv__load_weights(arrays, (int)call->value_dtype, first, lanes, weights);
    struct skv__group stored[SKV__STATES] = {{{0}}};
    for (int i = 0; i < SKV__STATES; i++)
        if (i < call->settings.state_arrays)
            stored[i] = skv__load(arrays->at[SKV__FIRST_STATE + i], SKV__REAL_DTYPE, first, lanes);
    for (int lane = 0; lane < lanes; lane++) {
        skv__real state[SKV__STATES];
        for (int i = 0; i < SKV__STATES; i++)
            state[i] = skv__real_of(stored[i].bits[lane], SKV__REAL_DTYPE);
        sum->real[lane] = skv__updated(formula, &factors, weights[lane], sum->real[lane], state);
        for (int i = 0; i < SKV__STATES; i++)
            stored[i].bits[lane] = skv__bits_of_real(state[i], SKV__REAL_DTYPE);
    }
    for (int i = 0; i < SKV__STATES; i++)
        if (i < call->settings.state_arrays)
            skv__store(arrays->at[SKV__FIRST_STATE + i], SKV__REAL_DTYPE, first, lanes, stored[i]);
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
    if (arrays->at[SKV__REMAINDER])
        skv__store(arrays->at[SKV__REMAINDER], SKV__REAL_DTYPE, first, lanes,
                   skv__remainders(&sum, result, dtype, lanes));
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
