/* Conversions between float32 and another floating type have kernels in each set. The others take
 * two steps, of which the first is exact or rounds to odd, so that the result is rounded once. */
#include "ops/kernels/element.h"
#include "ops/kernels/set.h"

#include <string.h>

static bool is_half(skv_dtype dtype)
{
    return dtype == SKV_FLOAT16 || dtype == SKV_BFLOAT16;
}

static void int32_to_int64(int64_t *target, const int32_t *source, size_t count)
{
    for (size_t i = 0; i < count; i++)
        target[i] = source[i];
}

/* Unsigned, because wrapping is defined only there. */
static void int64_to_int32(uint32_t *target, const uint64_t *source, size_t count)
{
    for (size_t i = 0; i < count; i++)
        target[i] = (uint32_t)source[i];
}

static void int32_to_float64(double *target, const int32_t *source, size_t count)
{
    for (size_t i = 0; i < count; i++)
        target[i] = source[i];
}

static void int64_to_float64(double *target, const int64_t *source, size_t count)
{
    for (size_t i = 0; i < count; i++)
        target[i] = (double)source[i];
}

static void int64_to_odd_float64(double *target, const int64_t *source, size_t count)
{
    for (size_t i = 0; i < count; i++)
        target[i] = skv__int64_to_odd_float64(source[i]);
}

static void float64_to_odd_float32(float *target, const double *source, size_t count)
{
    for (size_t i = 0; i < count; i++)
        target[i] = skv__float64_to_odd_float32(source[i]);
}

static void float64_to_int32(int32_t *target, const double *source, size_t count)
{
    for (size_t i = 0; i < count; i++)
        target[i] = skv__float64_to_int32(source[i]);
}

static void float64_to_int64(int64_t *target, const double *source, size_t count)
{
    for (size_t i = 0; i < count; i++)
        target[i] = skv__float64_to_int64(source[i]);
}

static void widen_to_float64(const struct skv__kernel_set *set, double *wide,
                             struct skv__source source, size_t count, skv_dtype final_dtype)
{
    float floats[SKV__BLOCK_COUNT];

    switch (source.dtype) {
    case SKV_FLOAT16:
    case SKV_BFLOAT16:
        set->to_float32[source.dtype](floats, source.data, count);
        set->from_float32[SKV_FLOAT64](wide, floats, count);
        break;
    case SKV_FLOAT32:
        set->from_float32[SKV_FLOAT64](wide, source.data, count);
        break;
    case SKV_FLOAT64:
        memcpy(wide, source.data, count * sizeof *wide);
        break;
    case SKV_INT32:
        int32_to_float64(wide, source.data, count);
        break;
    case SKV_INT64:
        if (final_dtype == SKV_FLOAT64)
            int64_to_float64(wide, source.data, count);
        else
            int64_to_odd_float64(wide, source.data, count);
        break;
    }
}

static void narrow_from_float64(const struct skv__kernel_set *set, struct skv__target target,
                                const double *wide, size_t count)
{
    float floats[SKV__BLOCK_COUNT];

    switch (target.dtype) {
    case SKV_FLOAT16:
    case SKV_BFLOAT16:
        float64_to_odd_float32(floats, wide, count);
        set->from_float32[target.dtype](target.data, floats, count);
        break;
    case SKV_FLOAT32:
        set->to_float32[SKV_FLOAT64](target.data, wide, count);
        break;
    case SKV_FLOAT64:
        memcpy(target.data, wide, count * sizeof *wide);
        break;
    case SKV_INT32:
        float64_to_int32(target.data, wide, count);
        break;
    case SKV_INT64:
        float64_to_int64(target.data, wide, count);
        break;
    }
}

void skv__convert_block(const struct skv__kernel_set *set, struct skv__target target,
                        struct skv__source source, size_t count)
{
    union skv__block between;

    if (target.dtype == source.dtype) {
        if (target.data != source.data)
            memcpy(target.data, source.data, count * skv_dtype_size(target.dtype));
    } else if (target.dtype == SKV_FLOAT32 && set->to_float32[source.dtype]) {
        set->to_float32[source.dtype](target.data, source.data, count);
    } else if (source.dtype == SKV_FLOAT32 && set->from_float32[target.dtype]) {
        set->from_float32[target.dtype](target.data, source.data, count);
    } else if (source.dtype == SKV_INT32 && target.dtype == SKV_INT64) {
        int32_to_int64(target.data, source.data, count);
    } else if (source.dtype == SKV_INT64 && target.dtype == SKV_INT32) {
        int64_to_int32(target.data, source.data, count);
    } else if (is_half(source.dtype) && set->from_float32[target.dtype]) {
        set->to_float32[source.dtype](between.float32, source.data, count);
        set->from_float32[target.dtype](target.data, between.float32, count);
    } else {
        widen_to_float64(set, between.float64, source, count, target.dtype);
        narrow_from_float64(set, target, between.float64, count);
    }
}

skv_dtype skv__sum_type(skv_dtype dtype)
{
    return is_half(dtype) ? SKV_FLOAT32 : dtype;
}
