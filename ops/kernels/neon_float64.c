#include "ops/kernels/set.h"

#ifdef SKV__HAVE_NEON

#include <arm_neon.h>

typedef double skv__real;
typedef float64x2_t skv__lanes;
#define SKV__FORMULA static inline
#define SKV__SQUARE_ROOT vsqrtq_f64
#define SKV__CHOOSE(condition, yes, no) vbslq_f64((uint64x2_t)(condition), yes, no)
#include "ops/kernels/loops.h"

void skv__neon_add_float64(void *sum, const void *left, const void *right, size_t count)
{
    add_arrays(sum, left, right, count);
}

void skv__neon_update_float64(const struct skv__update *update)
{
    update_arrays(update);
}

void skv__neon_add_squares(void *sums, const void *rows, size_t count)
{
    add_squares(sums, rows, count);
}

#endif
