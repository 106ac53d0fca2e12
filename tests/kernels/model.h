/* What the kernels should give, one element at a time in long double, which holds every element
 * type exactly. It shares no code with them. */
#ifndef SKV_TESTS_KERNELS_MODEL_H
#define SKV_TESTS_KERNELS_MODEL_H

#include "ops/kernels/kernels.h"

bool model_is_integer(skv_dtype dtype);

long double model_read(skv_dtype dtype, const void *array, size_t index);

/* `value`, which has the type `from`, as the type `to`. */
long double model_convert(skv_dtype to, skv_dtype from, long double value);

/* The new value at `index`, without changing the arrays. `state` gets the new element of each
 * state array that the optimizer uses. */
long double model_pass(const struct skv__pass *pass, size_t index,
                       long double state[SKV__MAX_STATE_ARRAYS]);

/* Tells the zeros apart, but not the NaNs. */
bool model_is_same(long double left, long double right);

#endif
