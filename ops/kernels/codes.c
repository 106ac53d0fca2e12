/* 1-bit and 2-bit codes. A set's kernels take eight elements at a time, which fill whole bytes. */
#include "ops/kernels/set.h"

#include <math.h>
#include <string.h>

/* Fewer than SKV__COUNT_MULTIPLE elements. */
static bool encode_rest(struct skv__coding coding, const float *gradient, float *residual,
                        uint8_t *codes, size_t count)
{
    float gradients[SKV__COUNT_MULTIPLE] = {0};
    float residuals[SKV__COUNT_MULTIPLE] = {0};
    memcpy(gradients, gradient, count * sizeof *gradient);
    memcpy(residuals, residual, count * sizeof *residual);
    bool are_finite =
        skv__reference_kernels.encode(coding, gradients, residuals, codes, SKV__COUNT_MULTIPLE);
    memcpy(residual, residuals, count * sizeof *residual);
    /* A zero has a code other than 0 only with one bit and a negative threshold. */
    if (coding.bits == 1)
        codes[0] &= (uint8_t)(0xff00 >> count);
    return are_finite;
}

void skv__encode(struct skv__coding coding, const float *gradient, float *residual, void *codes,
                 size_t count)
{
    const size_t whole = count - count % SKV__COUNT_MULTIPLE;
    const size_t whole_bytes = whole / 8 * (size_t)coding.bits;
    const size_t bytes = skv__code_bytes(coding.bits, count);
    uint8_t *rest = (uint8_t *)codes + whole_bytes;

    memset(rest, 0, bytes - whole_bytes);
    uint32_t is_spoilt = !skv__active_kernels()->encode(coding, gradient, residual, codes, whole);
    if (whole < count)
        is_spoilt |= !encode_rest(coding, gradient + whole, residual + whole, rest, count - whole);
    memcpy((uint8_t *)codes + bytes - sizeof is_spoilt, &is_spoilt, sizeof is_spoilt);
}

void skv__decode(struct skv__coding coding, const void *codes, float *values, size_t count)
{
    const size_t whole = count - count % SKV__COUNT_MULTIPLE;
    const uint8_t *bytes = codes;
    uint32_t is_spoilt;
    memcpy(&is_spoilt, bytes + skv__code_bytes(coding.bits, count) - sizeof is_spoilt,
           sizeof is_spoilt);

    float meanings[4];
    for (unsigned code = 0; code < 4; code++)
        meanings[code] = is_spoilt ? NAN : skv__meaning_of(coding.bits, coding.threshold, code);
    skv__active_kernels()->decode(coding.bits, meanings, bytes, values, whole);
    skv__reference_kernels.decode(coding.bits, meanings, bytes + whole / 8 * (size_t)coding.bits,
                                  values + whole, count - whole);
}
