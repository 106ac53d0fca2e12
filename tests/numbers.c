#include "numbers.h"

#include <math.h>
#include <string.h>

enum {
    HALF_SIGN = 0x8000
};

struct half_format {
    int fraction_bits;
    int bias;
};

static struct half_format format_of(skv_dtype dtype)
{
    return dtype == SKV_FLOAT16 ? (struct half_format){10, 15} : (struct half_format){7, 127};
}

static int infinity_bits(struct half_format format)
{
    return (2 * format.bias + 1) << format.fraction_bits;
}

static double decode_half(struct half_format format, uint16_t bits)
{
    int one = 1 << format.fraction_bits;
    int magnitude_bits = bits & ~HALF_SIGN;
    int exponent = magnitude_bits / one;
    int fraction = magnitude_bits % one;
    double magnitude;
    if (magnitude_bits >= infinity_bits(format))
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = ldexp(fraction, 1 - format.bias - format.fraction_bits);
    else
        magnitude = ldexp(one + fraction, exponent - format.bias - format.fraction_bits);
    return bits & HALF_SIGN ? -magnitude : magnitude;
}

static uint16_t encode_half(struct half_format format, double number)
{
    int sign = signbit(number) ? HALF_SIGN : 0;
    int lowest_exponent = 1 - format.bias;
    if (isnan(number))
        return (uint16_t)(infinity_bits(format) | 1 << (format.fraction_bits - 1));
    int exponent = number == 0 ? lowest_exponent : ilogb(number);
    if (exponent > format.bias)
        return (uint16_t)(sign | infinity_bits(format));
    if (exponent < lowest_exponent)
        exponent = lowest_exponent;
    /* The significand's leading bit, and any carry from rounding, add to the exponent field. */
    int significand = (int)rint(ldexp(fabs(number), format.fraction_bits - exponent));
    return (uint16_t)(sign |
                      (((exponent - lowest_exponent) << format.fraction_bits) + significand));
}

/* A double that rounds to any narrower type as `number` does: dropped bits stay as a sticky bit. */
static double with_sticky_bit(int64_t number)
{
    const uint64_t dropped = 0x7ff;
    uint64_t magnitude = number < 0 ? -(uint64_t)number : (uint64_t)number;
    if (magnitude >> 53 && magnitude & dropped)
        magnitude = (magnitude & ~dropped) | (dropped + 1);
    return number < 0 ? -(double)magnitude : (double)magnitude;
}

static int64_t saturate(double number, int64_t lowest, int64_t highest)
{
    if (isnan(number))
        return 0;
    if (number <= (double)lowest)
        return lowest;
    return number >= (double)highest ? highest : (int64_t)number;
}

bool is_integer_type(skv_dtype dtype)
{
    return dtype == SKV_INT32 || dtype == SKV_INT64;
}

size_t element_bytes(skv_dtype dtype)
{
    if (dtype == SKV_FLOAT16 || dtype == SKV_BFLOAT16)
        return 2;
    return dtype == SKV_FLOAT32 || dtype == SKV_INT32 ? 4 : 8;
}

skv_dtype sum_type(skv_dtype dtype)
{
    return element_bytes(dtype) == 2 ? SKV_FLOAT32 : dtype;
}

double get_real(struct array array, size_t index)
{
    if (array.dtype == SKV_FLOAT32)
        return ((const float *)array.data)[index];
    if (array.dtype == SKV_FLOAT64)
        return ((const double *)array.data)[index];
    if (is_integer_type(array.dtype))
        return (double)get_integer(array, index);
    return decode_half(format_of(array.dtype), ((const uint16_t *)array.data)[index]);
}

void set_real(struct array array, size_t index, double number)
{
    if (array.dtype == SKV_FLOAT32)
        ((float *)array.data)[index] = (float)number;
    else if (array.dtype == SKV_FLOAT64)
        ((double *)array.data)[index] = number;
    else if (array.dtype == SKV_INT32)
        ((int32_t *)array.data)[index] = (int32_t)saturate(number, INT32_MIN, INT32_MAX);
    else if (array.dtype == SKV_INT64)
        ((int64_t *)array.data)[index] = saturate(number, INT64_MIN, INT64_MAX);
    else
        ((uint16_t *)array.data)[index] = encode_half(format_of(array.dtype), number);
}

int64_t get_integer(struct array array, size_t index)
{
    if (array.dtype == SKV_INT32)
        return ((const int32_t *)array.data)[index];
    return ((const int64_t *)array.data)[index];
}

void set_integer(struct array array, size_t index, int64_t number)
{
    if (array.dtype == SKV_INT32)
        ((uint32_t *)array.data)[index] = (uint32_t)number;
    else if (array.dtype == SKV_INT64)
        ((int64_t *)array.data)[index] = number;
    else
        set_real(array, index,
                 array.dtype == SKV_FLOAT64 ? (double)number : with_sticky_bit(number));
}

double round_to(skv_dtype dtype, double number)
{
    /* Volatile, so that no compiler fuses the operation before this with the one after. */
    volatile double rounded = dtype == SKV_FLOAT32 ? (float)number : number;
    return rounded;
}

void convert_array(struct array target, struct array source)
{
    if (target.dtype == source.dtype && target.count > 0) {
        memmove(target.data, source.data, target.count * element_bytes(target.dtype));
        return;
    }
    for (size_t i = 0; i < target.count; i++) {
        if (is_integer_type(source.dtype))
            set_integer(target, i, get_integer(source, i));
        else
            set_real(target, i, get_real(source, i));
    }
}

void add_array(struct array target, struct array source)
{
    for (size_t i = 0; i < target.count; i++) {
        if (is_integer_type(target.dtype)) {
            uint64_t sum = (uint64_t)get_integer(target, i) + (uint64_t)get_integer(source, i);
            set_integer(target, i, (int64_t)sum);
        } else {
            set_real(target, i, get_real(target, i) + get_real(source, i));
        }
    }
}

size_t first_difference(struct array left, struct array right)
{
    size_t bytes = element_bytes(left.dtype);
    for (size_t i = 0; i < left.count; i++)
        if (memcmp((char *)left.data + i * bytes, (char *)right.data + i * bytes, bytes) != 0 &&
            !(isnan(get_real(left, i)) && isnan(get_real(right, i))))
            return i;
    return left.count;
}
