#include "ops/kernels/set.h"

#include <math.h>

typedef double skv__real;
typedef double skv__lanes;
#define SKV__FORMULA static inline
#define SKV__SQUARE_ROOT sqrt
#include "ops/kernels/loops.h"

void skv__reference_add_float64(void *sum, const void *left, const void *right, size_t count)
{
    add_arrays(sum, left, right, count);
}

void skv__reference_update_float64(const struct skv__update *update)
{
    update_arrays(update);
}

void skv__reference_add_squares(void *sums, const void *rows, size_t count)
{
    add_squares(sums, rows, count);
}
