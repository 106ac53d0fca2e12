/* NEON on AArch64, where every processor has it and it keeps subnormals. */
#include "ops/kernels/element.h"
#include "ops/kernels/set.h"

#ifdef SKV__HAVE_NEON

#include <arm_neon.h>

typedef float skv__real;
typedef float32x4_t skv__lanes;
#define SKV__FORMULA static inline
#define SKV__SQUARE_ROOT vsqrtq_f32
#define SKV__CHOOSE(condition, yes, no) vbslq_f32((uint32x4_t)(condition), yes, no)
#define SKV__LANE_BITS(condition) vaddvq_u32((uint32x4_t)(condition) & (uint32x4_t){8, 4, 2, 1})
#include "ops/kernels/loops.h"

static void add_int32(void *sum, const void *left, const void *right, size_t count)
{
    uint32_t *sums = sum;
    const uint32_t *lefts = left;
    const uint32_t *rights = right;
    for (size_t i = 0; i < count; i += 4)
        vst1q_u32(sums + i, vaddq_u32(vld1q_u32(lefts + i), vld1q_u32(rights + i)));
}

static void add_int64(void *sum, const void *left, const void *right, size_t count)
{
    uint64_t *sums = sum;
    const uint64_t *lefts = left;
    const uint64_t *rights = right;
    for (size_t i = 0; i < count; i += 2)
        vst1q_u64(sums + i, vaddq_u64(vld1q_u64(lefts + i), vld1q_u64(rights + i)));
}

static void float16_to_float32(void *target, const void *source, size_t count)
{
    float *to = target;
    const uint16_t *from = source;
    for (size_t i = 0; i < count; i += 4)
        vst1q_f32(to + i, vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from + i))));
}

static void float32_to_float16(void *target, const void *source, size_t count)
{
    uint16_t *to = target;
    const float *from = source;
    for (size_t i = 0; i < count; i += 4)
        vst1_u16(to + i, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(from + i))));
}

static void bfloat16_to_float32(void *target, const void *source, size_t count)
{
    float *to = target;
    const uint16_t *from = source;
    for (size_t i = 0; i < count; i += 4)
        vst1q_f32(to + i, vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(from + i), 16)));
}

/* skv__float32_to_bfloat16() on each lane. */
static uint16x4_t round_to_bfloat16(uint32x4_t bits)
{
    uint32x4_t magnitude = vandq_u32(bits, vdupq_n_u32(SKV__FLOAT32_MAGNITUDE));
    uint32x4_t is_nan = vcgtq_u32(magnitude, vdupq_n_u32(SKV__FLOAT32_INFINITY));
    uint32x4_t quiet = vorrq_u32(bits, vdupq_n_u32(SKV__FLOAT32_QUIET));
    uint32x4_t is_odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    uint32x4_t rounded = vaddq_u32(bits, vaddq_u32(is_odd, vdupq_n_u32(0x7fff)));
    return vshrn_n_u32(vbslq_u32(is_nan, quiet, rounded), 16);
}

static void float32_to_bfloat16(void *target, const void *source, size_t count)
{
    uint16_t *to = target;
    const float *from = source;
    for (size_t i = 0; i < count; i += 4)
        vst1_u16(to + i, round_to_bfloat16(vreinterpretq_u32_f32(vld1q_f32(from + i))));
}

static void float64_to_float32(void *target, const void *source, size_t count)
{
    float *to = target;
    const double *from = source;
    for (size_t i = 0; i < count; i += 2)
        vst1_f32(to + i, vcvt_f32_f64(vld1q_f64(from + i)));
}

static void float32_to_float64(void *target, const void *source, size_t count)
{
    double *to = target;
    const float *from = source;
    for (size_t i = 0; i < count; i += 2)
        vst1q_f64(to + i, vcvt_f64_f32(vld1_f32(from + i)));
}

static void decode(int bits, const float *meanings, const uint8_t *codes, float *values,
                   size_t count)
{
    const uint8x16_t table = vreinterpretq_u8_f32(vld1q_f32(meanings));
    const int32x4_t shifts = vmulq_n_s32((int32x4_t){-3, -2, -1, 0}, bits);
    const uint32x4_t mask = vdupq_n_u32((1U << bits) - 1);
    for (size_t i = 0; i < count; i += 4) {
        uint32_t four = eight_codes(bits, codes, i - i % 8) >> (i % 8 == 0 ? 4 * bits : 0);
        uint32x4_t each = vandq_u32(vshlq_u32(vdupq_n_u32(four), shifts), mask);
        uint32x4_t bytes = vmlaq_n_u32(vdupq_n_u32(0x03020100), each, 0x04040404);
        vst1q_f32(values + i, vreinterpretq_f32_u8(vqtbl1q_u8(table, vreinterpretq_u8_u32(bytes))));
    }
}

const struct skv__kernel_set skv__neon_kernels = {
    .name = "neon",
    .add[SKV_FLOAT32] = add_arrays,
    .add[SKV_FLOAT64] = skv__neon_add_float64,
    .add[SKV_INT32] = add_int32,
    .add[SKV_INT64] = add_int64,
    .update[SKV_FLOAT32] = update_arrays,
    .update[SKV_FLOAT64] = skv__neon_update_float64,
    .to_float32[SKV_FLOAT16] = float16_to_float32,
    .to_float32[SKV_BFLOAT16] = bfloat16_to_float32,
    .to_float32[SKV_FLOAT64] = float64_to_float32,
    .from_float32[SKV_FLOAT16] = float32_to_float16,
    .from_float32[SKV_BFLOAT16] = float32_to_bfloat16,
    .from_float32[SKV_FLOAT64] = float32_to_float64,
    .join_masters = join_masters,
    .split_masters = split_masters,
    .add_squares = skv__neon_add_squares,
    .encode = encode_arrays,
    .decode = decode,
};

#endif
