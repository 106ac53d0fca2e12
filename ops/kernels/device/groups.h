/* Loading, converting and storing a few elements of any type, as their bits. See items.h. */
#ifndef SKV_OPS_KERNELS_DEVICE_GROUPS_H
#define SKV_OPS_KERNELS_DEVICE_GROUPS_H

#include "ops/kernels/device/call.h"

struct skv__arrays {
    SKV__GLOBAL char *at[SKV__ARRAYS];
};

struct skv__group {
    uint64_t bits[SKV__GROUP];
};

/* The alignment is what makes a compiler move each with one instruction, or two. */
struct __attribute__((aligned(8))) skv__vector16 {
    uint16_t lane[SKV__GROUP];
};

struct __attribute__((aligned(16))) skv__vector32 {
    uint32_t lane[SKV__GROUP];
};

struct __attribute__((aligned(16))) skv__vector64 {
    uint64_t lane[SKV__GROUP];
};

SKV__ELEMENT bool skv__is_integer_dtype(int dtype)
{
    return dtype == SKV_INT32 || dtype == SKV_INT64;
}

SKV__ELEMENT bool skv__has_16_bits(int dtype)
{
    return dtype == SKV_FLOAT16 || dtype == SKV_BFLOAT16;
}

SKV__ELEMENT bool skv__has_64_bits(int dtype)
{
    return dtype == SKV_FLOAT64 || dtype == SKV_INT64;
}

/* The element of an item that comes after the groups. */
SKV__ELEMENT int64_t skv__lone_element(const struct skv__call *call, int64_t item)
{
    return item + call->groups * (SKV__GROUP - 1);
}

SKV__ELEMENT struct skv__group skv__load(SKV__GLOBAL const char *array, int dtype, int64_t first,
                                         int lanes)
{
    struct skv__group group = {{0}};
    if (lanes == 1 && skv__has_16_bits(dtype)) {
        group.bits[0] = ((SKV__GLOBAL const uint16_t *)array)[first];
    } else if (lanes == 1 && skv__has_64_bits(dtype)) {
        group.bits[0] = ((SKV__GLOBAL const uint64_t *)array)[first];
    } else if (lanes == 1) {
        group.bits[0] = ((SKV__GLOBAL const uint32_t *)array)[first];
    } else if (skv__has_16_bits(dtype)) {
        struct skv__vector16 vector =
            *(SKV__GLOBAL const struct skv__vector16 *)(array + 2 * first);
        for (int lane = 0; lane < SKV__GROUP; lane++)
            group.bits[lane] = vector.lane[lane];
    } else if (skv__has_64_bits(dtype)) {
        struct skv__vector64 vector =
            *(SKV__GLOBAL const struct skv__vector64 *)(array + 8 * first);
        for (int lane = 0; lane < SKV__GROUP; lane++)
            group.bits[lane] = vector.lane[lane];
    } else {
        struct skv__vector32 vector =
            *(SKV__GLOBAL const struct skv__vector32 *)(array + 4 * first);
        for (int lane = 0; lane < SKV__GROUP; lane++)
            group.bits[lane] = vector.lane[lane];
    }
    return group;
}

SKV__ELEMENT void skv__store(SKV__GLOBAL char *array, int dtype, int64_t first, int lanes,
                             struct skv__group group)
{
    if (lanes == 1 && skv__has_16_bits(dtype)) {
        ((SKV__GLOBAL uint16_t *)array)[first] = (uint16_t)group.bits[0];
    } else if (lanes == 1 && skv__has_64_bits(dtype)) {
        ((SKV__GLOBAL uint64_t *)array)[first] = group.bits[0];
    } else if (lanes == 1) {
        ((SKV__GLOBAL uint32_t *)array)[first] = (uint32_t)group.bits[0];
    } else if (skv__has_16_bits(dtype)) {
        struct skv__vector16 vector;
        for (int lane = 0; lane < SKV__GROUP; lane++)
            vector.lane[lane] = (uint16_t)group.bits[lane];
        *(SKV__GLOBAL struct skv__vector16 *)(array + 2 * first) = vector;
    } else if (skv__has_64_bits(dtype)) {
        struct skv__vector64 vector;
        for (int lane = 0; lane < SKV__GROUP; lane++)
            vector.lane[lane] = group.bits[lane];
        *(SKV__GLOBAL struct skv__vector64 *)(array + 8 * first) = vector;
    } else {
        struct skv__vector32 vector;
        for (int lane = 0; lane < SKV__GROUP; lane++)
            vector.lane[lane] = (uint32_t)group.bits[lane];
        *(SKV__GLOBAL struct skv__vector32 *)(array + 4 * first) = vector;
    }
}

/* These two are for float32 and the half types. */
SKV__ELEMENT float skv__widen_to_float32(uint64_t bits, int dtype)
{
    if (dtype == SKV_FLOAT16)
        return skv__float16_to_float32((uint16_t)bits);
    return dtype == SKV_BFLOAT16 ? skv__bfloat16_to_float32((uint16_t)bits)
                                 : skv__float32_of_bits((uint32_t)bits);
}

SKV__ELEMENT uint64_t skv__narrow_from_float32(float value, int dtype)
{
    if (dtype == SKV_FLOAT16)
        return skv__float32_to_float16(value);
    return dtype == SKV_BFLOAT16 ? skv__float32_to_bfloat16(value) : skv__bits_of_float32(value);
}

/* The two steps of convert.c, which round once. */
SKV__ELEMENT uint64_t skv__convert_through_float64(uint64_t bits, int from, int to)
{
    double wide;
    if (from == SKV_FLOAT64)
        wide = skv__float64_of_bits(bits);
    else if (from == SKV_INT32)
        wide = (int32_t)bits;
    else if (from == SKV_INT64)
        wide = to == SKV_FLOAT64 ? (double)(int64_t)bits : skv__int64_to_odd_float64((int64_t)bits);
    else
        wide = skv__widen_to_float32(bits, from);

    if (to == SKV_FLOAT64)
        return skv__bits_of_float64(wide);
    if (skv__is_integer_dtype(to))
        return (uint64_t)(to == SKV_INT32 ? skv__float64_to_int32(wide)
                                          : skv__float64_to_int64(wide));
    return skv__narrow_from_float32(
        to == SKV_FLOAT32 ? (float)wide : skv__float64_to_odd_float32(wide), to);
}

SKV__ELEMENT struct skv__group skv__converted(struct skv__group group, int from, int to, int lanes)
{
    bool from_float32 = from == SKV_FLOAT32 || skv__has_16_bits(from);
    bool to_float32 = to == SKV_FLOAT32 || skv__has_16_bits(to);
    for (int lane = 0; lane < lanes; lane++) {
        uint64_t bits = group.bits[lane];
        if (from == to || (from == SKV_INT64 && to == SKV_INT32))
            continue;
        if (from == SKV_INT32 && to == SKV_INT64)
            bits = (uint64_t)(int64_t)(int32_t)bits;
        else if (from_float32 && to_float32)
            bits = skv__narrow_from_float32(skv__widen_to_float32(bits, from), to);
        else
            bits = skv__convert_through_float64(bits, from, to);
        group.bits[lane] = bits;
    }
    return group;
}

SKV__ELEMENT void skv__convert_lanes(const struct skv__call *call, const struct skv__arrays *arrays,
                                     int64_t first, int lanes)
{
    const int from = (int)call->source_dtypes[0];
    const int to = (int)call->value_dtype;
    struct skv__group group = skv__load(arrays->at[SKV__FIRST_SOURCE], from, first, lanes);
    skv__store(arrays->at[SKV__VALUE], to, first, lanes, skv__converted(group, from, to, lanes));
}

SKV__ELEMENT void skv__convert_item(const struct skv__call *call, const struct skv__arrays *arrays,
                                    int64_t item)
{
    if (item < call->groups)
        skv__convert_lanes(call, arrays, item * SKV__GROUP, SKV__GROUP);
    else
        skv__convert_lanes(call, arrays, skv__lone_element(call, item), 1);
}

#endif
