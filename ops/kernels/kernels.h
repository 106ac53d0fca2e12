/* Arithmetic on host memory. Every instruction set gives the same bits, NaN payloads aside.
 * Pointers need the alignment of their element only. */
#ifndef SKV_OPS_KERNELS_KERNELS_H
#define SKV_OPS_KERNELS_KERNELS_H

#include <starkv/base.h>
#include <starkv/optimizer.h>

#define SKV__MAX_STATE_ARRAYS 2

struct skv__source {
    const void *data;
    skv_dtype dtype;
};

struct skv__target {
    void *data;
    skv_dtype dtype;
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
};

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
