#include "ops/kernels/set.h"

#ifdef SKV__HAVE_AVX2

#include <immintrin.h>

typedef double skv__real;
typedef __m256d skv__lanes;
#define SKV__FORMULA SKV__AVX2 static inline
#define SKV__SQUARE_ROOT _mm256_sqrt_pd
#define SKV__CHOOSE(condition, yes, no) _mm256_blendv_pd(no, yes, (__m256d)(condition))
#include "ops/kernels/loops.h"

SKV__AVX2 void skv__avx2_add_float64(void *sum, const void *left, const void *right, size_t count)
{
    add_arrays(sum, left, right, count);
}

SKV__AVX2 void skv__avx2_update_float64(const struct skv__update *update)
{
    update_arrays(update);
}

SKV__AVX2 void skv__avx2_add_squares(void *sums, const void *rows, size_t count)
{
    add_squares(sums, rows, count);
}

#endif
