/* Arithmetic on host memory. Every instruction set gives the same bits, NaN payloads aside.
 * Pointers need the alignment of their element only. */
#ifndef SKV_OPS_KERNELS_KERNELS_H
#define SKV_OPS_KERNELS_KERNELS_H

#include <starkv/base.h>
#include <starkv/optimizer.h>

#define SKV__MAX_STATE_ARRAYS 3

struct skv__source {
    const void *data;
    skv_dtype dtype;
};

struct skv__target {
    void *data;
    skv_dtype dtype;
};

/* What is done to a floating sum, in this order and in the sum type. A field of 0 does nothing. */
struct skv__conditioning {
    double divisor;
    double scale; /* times the optimizer's gradient_scale, as one factor that is rounded once */
    double limit; /* on each element's magnitude; NaN stays NaN */
};

/* Sum, update and copy out, in one pass over memory. */
struct skv__pass {
    size_t count; /* elements in each array */
    /* At least one, added from left to right in skv__sum_type(value.dtype), starting from the first
     * and not from zero. Each has a type with that same sum type. Integers wrap around. */
    const struct skv__source *sources;
    size_t source_count;
    /* Null: the sum is converted into `value`. Otherwise `value`, of a floating type, is widened to
     * the sum type, updated and narrowed. */
    const skv_optimizer *optimizer;
    int64_t step; /* the number of this update, from 1 */
    /* skv__state_arrays() arrays of the sum type, zeros at first. */
    void *state[SKV__MAX_STATE_ARRAYS];
    struct skv__target value;
    /* Each gets the new `value`, converted. */
    const struct skv__target *copies;
    size_t copy_count;
    struct skv__conditioning conditioning; /* with or without an optimizer */
    /* Null, or for a half-precision `value`, its master weight less itself. An optimizer starts
     * from the sum of the two, which is exact. With or without one, this gets what narrowing the
     * result loses, or 0 where the new `value` is not finite. */
    float *remainder;
};

/* It has no optimizer, and no conditioning that applies. */
static inline bool skv__only_sums(const struct skv__pass *pass)
{
    const struct skv__conditioning *conditioning = &pass->conditioning;
    if (pass->value.dtype == SKV_INT32 || pass->value.dtype == SKV_INT64)
        return true;
    return !pass->optimizer && conditioning->divisor == 0 && conditioning->scale == 0 &&
           conditioning->limit == 0;
}

/* Such a pass skips the sum type, which keeps even the bits of a signalling NaN, and its source may
 * have any type. */
static inline bool skv__only_converts(const struct skv__pass *pass)
{
    return pass->source_count == 1 && !pass->remainder && skv__only_sums(pass);
}

/* 1-bit and 2-bit codes, as starkv/gradient.h defines them. The first element is in the top bits of
 * the first byte: 11 for +threshold, 10 for -threshold and 00 for 0; or 1 for +1 and 0 for -1.
 * Zeros fill the last 32-bit word. One more word follows, which is 1 if an element was not
 * finite, and otherwise 0. Such an element has the code 0, and all then decode as NaN. */
struct skv__coding {
    int bits;
    float threshold;
};

static inline size_t skv__code_bytes(int bits, size_t count)
{
    return ((count * (size_t)bits + 31) / 32 + 1) * sizeof(uint32_t);
}

/* `codes` is aligned to 4 bytes. */
void skv__encode(struct skv__coding coding, const float *gradient, float *residual, void *codes,
                 size_t count);
void skv__decode(struct skv__coding coding, const void *codes, float *values, size_t count);

/* Of float32 or float64 elements, formed in float64 and in an order that `count` alone fixes. */
double skv__sum_of_squares(struct skv__source source, size_t count);

/* `value` and any of `copies` may be the very array of a source of the same type. */
void skv__run_pass(const struct skv__pass *pass);

/* Rounds to nearest, ties to even, once. Floating to integer truncates and saturates, with 0 for
 * NaN; int64 to int32 wraps around. The arrays are the same or do not overlap. */
void skv__convert(struct skv__target target, struct skv__source source, size_t count);

/* float32 for float16 and bfloat16; otherwise the type itself. */
skv_dtype skv__sum_type(skv_dtype dtype);

/* How many of the first entries of `state` an update uses. */
int skv__state_arrays(const skv_optimizer *optimizer);

/* Chooses the instruction set for the process: the one named, or the best if `name` is null or
 * empty. False, and no change, if this build or this processor lacks it. Until it is called, the
 * best is in use. Safe beside running kernels. */
bool skv__kernels_select(const char *name);

const char *skv__kernels_name(void);

/* False once the reference set has been chosen by name: it then does all arithmetic. */
bool skv__kernels_allow_devices(void);

#endif
