/* Conversions of one element. This header and formulas.h call no library, so that CUDA and OpenCL
 * kernels can share them: those define SKV__ELEMENT, and OpenCL also the fixed-width integers. */
#ifndef SKV_OPS_KERNELS_ELEMENT_H
#define SKV_OPS_KERNELS_ELEMENT_H

#ifndef __OPENCL_VERSION__
#include <stdint.h>
#endif

#ifndef SKV__ELEMENT
#define SKV__ELEMENT static inline
#endif

#define SKV__FLOAT32_MAGNITUDE 0x7fffffffU
#define SKV__FLOAT32_INFINITY 0x7f800000U
#define SKV__FLOAT32_QUIET 0x00400000U

union skv__float32 {
    float value;
    uint32_t bits;
};

SKV__ELEMENT uint32_t skv__bits_of_float32(float value)
{
    union skv__float32 number;
    number.value = value;
    return number.bits;
}

SKV__ELEMENT float skv__float32_of_bits(uint32_t bits)
{
    union skv__float32 number;
    number.bits = bits;
    return number.value;
}

union skv__float64 {
    double value;
    uint64_t bits;
};

SKV__ELEMENT uint64_t skv__bits_of_float64(double value)
{
    union skv__float64 number;
    number.value = value;
    return number.bits;
}

SKV__ELEMENT double skv__float64_of_bits(uint64_t bits)
{
    union skv__float64 number;
    number.bits = bits;
    return number.value;
}

/* bits / 2^shift to nearest, ties to even. A carry out of a fraction raises its exponent. */
SKV__ELEMENT uint32_t skv__shift_rounding(uint32_t bits, uint32_t shift)
{
    uint32_t below_half = (1U << (shift - 1)) - 1;
    return (bits + below_half + ((bits >> shift) & 1)) >> shift;
}

SKV__ELEMENT float skv__float16_to_float32(uint16_t narrow)
{
    const uint32_t bias_difference = (127U - 15U) << 23;
    uint32_t sign = (narrow & 0x8000U) << 16;
    uint32_t magnitude = narrow & 0x7fffU;
    uint32_t bits;

    if (magnitude < 0x0400U)
        bits = skv__bits_of_float32((float)magnitude * 0x1p-24F);
    else if (magnitude < 0x7c00U)
        bits = (magnitude << 13) + bias_difference;
    else if (magnitude == 0x7c00U)
        bits = SKV__FLOAT32_INFINITY;
    else
        bits = SKV__FLOAT32_INFINITY | SKV__FLOAT32_QUIET | (magnitude << 13);
    return skv__float32_of_bits(sign | bits);
}

SKV__ELEMENT uint16_t skv__float32_to_float16(float value)
{
    const uint32_t bias_difference = (127U - 15U) << 23;
    uint32_t sign = (skv__bits_of_float32(value) >> 16) & 0x8000U;
    uint32_t magnitude = skv__bits_of_float32(value) & SKV__FLOAT32_MAGNITUDE;
    uint32_t bits;

    if (magnitude > SKV__FLOAT32_INFINITY)
        bits = 0x7e00U | ((magnitude >> 13) & 0x03ffU);
    else if (magnitude >= skv__bits_of_float32(0x1p16F))
        bits = 0x7c00U;
    else if (magnitude >= skv__bits_of_float32(0x1p-14F))
        bits = skv__shift_rounding(magnitude - bias_difference, 13);
    else if (magnitude >= skv__bits_of_float32(0x1p-25F)) /* subnormal: in units of 2^-24 */
        bits = skv__shift_rounding((magnitude & 0x7fffffU) | 0x800000U, 126 - (magnitude >> 23));
    else
        bits = 0;
    return (uint16_t)(sign | bits);
}

SKV__ELEMENT float skv__bfloat16_to_float32(uint16_t narrow)
{
    return skv__float32_of_bits((uint32_t)narrow << 16);
}

SKV__ELEMENT uint16_t skv__float32_to_bfloat16(float value)
{
    uint32_t bits = skv__bits_of_float32(value);

    /* Rounding could turn a NaN into an infinity or a zero. */
    if ((bits & SKV__FLOAT32_MAGNITUDE) > SKV__FLOAT32_INFINITY)
        return (uint16_t)((bits | SKV__FLOAT32_QUIET) >> 16);
    return (uint16_t)skv__shift_rounding(bits, 16);
}

/* Rounding to odd truncates, and sets the last bit if anything was lost. Rounding that result to
 * a format at least two bits shorter gives the same as rounding the original once. */
SKV__ELEMENT float skv__float64_to_odd_float32(double value)
{
    float nearest = (float)value;
    double error = value < 0 ? value - (double)nearest : (double)nearest - value;
    uint32_t bits = skv__bits_of_float32(nearest);

    if (error > 0)
        return skv__float32_of_bits((bits - 1) | 1);
    if (error < 0)
        return skv__float32_of_bits(bits | 1);
    return nearest;
}

/* Exact where float64 has room; otherwise rounded to odd, with at least 43 bits kept. */
SKV__ELEMENT double skv__int64_to_odd_float64(int64_t value)
{
    const uint64_t dropped = 0x7ff;
    uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;

    if ((magnitude >> 53) != 0 && (magnitude & dropped) != 0)
        magnitude = (magnitude & ~dropped) | (dropped + 1);
    return value < 0 ? -(double)magnitude : (double)magnitude;
}

/* Truncates and saturates. NaN fails every comparison and gives 0. */
SKV__ELEMENT int32_t skv__float64_to_int32(double value)
{
    if (value >= 0x1p31)
        return INT32_MAX;
    if (value >= -0x1p31)
        return (int32_t)value;
    return value < 0 ? INT32_MIN : 0;
}

SKV__ELEMENT int64_t skv__float64_to_int64(double value)
{
    if (value >= 0x1p63)
        return INT64_MAX;
    if (value >= -0x1p63)
        return (int64_t)value;
    return value < 0 ? INT64_MIN : 0;
}

#endif
