/* What the kernels should give, one element at a time in long double, which holds every element
 * type exactly. It shares no code with them. */
#ifndef SKV_TESTS_KERNELS_MODEL_H
#define SKV_TESTS_KERNELS_MODEL_H

#include "ops/kernels/kernels.h"

bool model_is_integer(skv_dtype dtype);

long double model_read(skv_dtype dtype, const void *array, size_t index);

/* `value`, which has the type `from`, as the type `to`. */
long double model_convert(skv_dtype to, skv_dtype from, long double value);

struct model_element {
    long double value;
    long double remainder;
    long double state[SKV__MAX_STATE_ARRAYS];
};

/* What the pass gives at `index`, without changing the arrays. */
struct model_element model_pass(const struct skv__pass *pass, size_t index);

/* Tells the zeros apart, but not the NaNs. */
bool model_is_same(long double left, long double right);

#endif
