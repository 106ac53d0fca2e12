/* Plain C: the fallback, and the standard that the other sets must match. */
#include "ops/kernels/element.h"
#include "ops/kernels/set.h"

#include <math.h>

typedef float skv__real;
typedef float skv__lanes;
#define SKV__FORMULA static inline
#define SKV__SQUARE_ROOT sqrtf
#define SKV__LANE_BITS(condition) ((uint32_t)(condition))
#include "ops/kernels/loops.h"

/* Integers are added as unsigned, which wraps around. */
static void add_int32(void *sum, const void *left, const void *right, size_t count)
{
    uint32_t *sums = sum;
    const uint32_t *lefts = left;
    const uint32_t *rights = right;
    for (size_t i = 0; i < count; i++)
        sums[i] = lefts[i] + rights[i];
}

static void add_int64(void *sum, const void *left, const void *right, size_t count)
{
    uint64_t *sums = sum;
    const uint64_t *lefts = left;
    const uint64_t *rights = right;
    for (size_t i = 0; i < count; i++)
        sums[i] = lefts[i] + rights[i];
}

static void float16_to_float32(void *target, const void *source, size_t count)
{
    float *to = target;
    const uint16_t *from = source;
    for (size_t i = 0; i < count; i++)
        to[i] = skv__float16_to_float32(from[i]);
}

static void float32_to_float16(void *target, const void *source, size_t count)
{
    uint16_t *to = target;
    const float *from = source;
    for (size_t i = 0; i < count; i++)
        to[i] = skv__float32_to_float16(from[i]);
}

static void bfloat16_to_float32(void *target, const void *source, size_t count)
{
    float *to = target;
    const uint16_t *from = source;
    for (size_t i = 0; i < count; i++)
        to[i] = skv__bfloat16_to_float32(from[i]);
}

static void float32_to_bfloat16(void *target, const void *source, size_t count)
{
    uint16_t *to = target;
    const float *from = source;
    for (size_t i = 0; i < count; i++)
        to[i] = skv__float32_to_bfloat16(from[i]);
}

static void float64_to_float32(void *target, const void *source, size_t count)
{
    float *to = target;
    const double *from = source;
    for (size_t i = 0; i < count; i++)
        to[i] = (float)from[i];
}

static void float32_to_float64(void *target, const void *source, size_t count)
{
    double *to = target;
    const float *from = source;
    for (size_t i = 0; i < count; i++)
        to[i] = from[i];
}

static void decode(int bits, const float *meanings, const uint8_t *codes, float *values,
                   size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t bit = i * (size_t)bits;
        values[i] = meanings[codes[bit / 8] >> (8 - bits - (int)(bit % 8)) & ((1 << bits) - 1)];
    }
}

const struct skv__kernel_set skv__reference_kernels = {
    .name = "reference",
    .add[SKV_FLOAT32] = add_arrays,
    .add[SKV_FLOAT64] = skv__reference_add_float64,
    .add[SKV_INT32] = add_int32,
    .add[SKV_INT64] = add_int64,
    .update[SKV_FLOAT32] = update_arrays,
    .update[SKV_FLOAT64] = skv__reference_update_float64,
    .to_float32[SKV_FLOAT16] = float16_to_float32,
    .to_float32[SKV_BFLOAT16] = bfloat16_to_float32,
    .to_float32[SKV_FLOAT64] = float64_to_float32,
    .from_float32[SKV_FLOAT16] = float32_to_float16,
    .from_float32[SKV_BFLOAT16] = float32_to_bfloat16,
    .from_float32[SKV_FLOAT64] = float32_to_float64,
    .join_masters = join_masters,
    .split_masters = split_masters,
    .add_squares = skv__reference_add_squares,
    .encode = encode_arrays,
    .decode = decode,
};
