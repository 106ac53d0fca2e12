/* A device's thread on codes and on sums of squares. Compiled as items.h is, but launched only with
 * sums in float. */
#ifndef SKV_OPS_KERNELS_DEVICE_GRADIENTS_H
#define SKV_OPS_KERNELS_DEVICE_GRADIENTS_H

#include "ops/kernels/device/items.h"

/* Gives `lanes` codes, with the first highest. Sets `*is_spoilt` if an element is not finite. */
SKV__FORMULA uint32_t skv__encode_lanes(const struct skv__call *call,
                                        const struct skv__arrays *arrays, int64_t first, int lanes,
                                        bool *is_spoilt)
{
    const int bits = (int)call->code_bits;
    struct skv__group gradients =
        skv__load(arrays->at[SKV__FIRST_SOURCE], SKV_FLOAT32, first, lanes);
    struct skv__group residuals = skv__load(arrays->at[SKV__RESIDUAL], SKV_FLOAT32, first, lanes);
    uint32_t codes = 0;
    for (int lane = 0; lane < lanes; lane++) {
        skv__real residual = skv__real_of(residuals.bits[lane], SKV_FLOAT32);
        skv__real sent = skv__quantised(bits, (skv__real)call->threshold,
                                        skv__real_of(gradients.bits[lane], SKV_FLOAT32), &residual);
        residuals.bits[lane] = skv__bits_of_real(residual, SKV_FLOAT32);
        uint32_t code = sent > 0 ? 3 : sent < 0 ? 2 : 0;
        codes = codes << bits | (bits == 1 ? code & 1 : code);
        *is_spoilt |= !SKV__IS_FINITE(sent);
    }
    skv__store(arrays->at[SKV__RESIDUAL], SKV_FLOAT32, first, lanes, residuals);
    return codes;
}

/* An item is a byte of codes. Threads that write the last word all write the same. */
SKV__FORMULA void skv__encode_item(const struct skv__call *call, const struct skv__arrays *arrays,
                                   int64_t item)
{
    const int bits = (int)call->code_bits;
    const int in_a_byte = 8 / bits;
    uint32_t codes = 0;
    bool is_spoilt = false;
    for (int64_t next = item * in_a_byte; next < (item + 1) * in_a_byte;) {
        if (next < call->groups * SKV__GROUP) {
            codes = codes << SKV__GROUP * bits |
                    skv__encode_lanes(call, arrays, next, SKV__GROUP, &is_spoilt);
            next += SKV__GROUP;
        } else {
            codes <<= bits;
            if (next < call->count)
                codes |= skv__encode_lanes(call, arrays, next, 1, &is_spoilt);
            next++;
        }
    }
    ((SKV__GLOBAL unsigned char *)arrays->at[SKV__VALUE])[item] = (unsigned char)codes;
    if (is_spoilt)
        ((SKV__GLOBAL uint32_t *)arrays->at[SKV__VALUE])[call->last_word] = 1;
}

/* A group's codes are in one byte. */
SKV__FORMULA void skv__decode_lanes(const struct skv__call *call, const struct skv__arrays *arrays,
                                    int64_t first, int lanes)
{
    const int bits = (int)call->code_bits;
    SKV__GLOBAL const char *codes = arrays->at[SKV__FIRST_SOURCE];
    const bool is_spoilt = ((SKV__GLOBAL const uint32_t *)codes)[call->last_word] != 0;
    uint32_t byte = (uint32_t)(unsigned char)codes[first * bits / 8] << first * bits % 8;
    struct skv__group values = {{0}};
    for (int lane = 0; lane < lanes; lane++, byte <<= bits) {
        float value = skv__meaning_of(bits, (float)call->threshold, (byte & 0xff) >> (8 - bits));
        values.bits[lane] =
            is_spoilt ? SKV__FLOAT32_INFINITY | SKV__FLOAT32_QUIET : skv__bits_of_float32(value);
    }
    skv__store(arrays->at[SKV__VALUE], SKV_FLOAT32, first, lanes, values);
}

SKV__FORMULA void skv__decode_item(const struct skv__call *call, const struct skv__arrays *arrays,
                                   int64_t item)
{
    if (item < call->groups)
        skv__decode_lanes(call, arrays, item * SKV__GROUP, SKV__GROUP);
    else
        skv__decode_lanes(call, arrays, skv__lone_element(call, item), 1);
}

/* An item is one column of one run of rows; see settings.h. */
SKV__FORMULA void skv__columns_item(const struct skv__call *call, const struct skv__arrays *arrays,
                                    int64_t item)
{
    const int dtype = (int)call->source_dtypes[0];
    const int64_t width = call->items_per_row;
    int64_t next = item / width * width * SKV__SQUARES_FAN_IN + item % width;
    double sum = 0;
    for (int row = 0; row < SKV__SQUARES_FAN_IN && next < call->count; row++, next += width) {
        uint64_t bits = skv__load(arrays->at[SKV__FIRST_SOURCE], dtype, next, 1).bits[0];
        double element = dtype == SKV_FLOAT64 ? skv__float64_of_bits(bits)
                                              : (double)skv__float32_of_bits((uint32_t)bits);
        sum += call->squares ? element * element : element;
    }
    ((SKV__GLOBAL double *)arrays->at[SKV__VALUE])[item] = sum;
}

#endif
