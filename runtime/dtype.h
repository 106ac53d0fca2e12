#ifndef SKV_RUNTIME_DTYPE_H
#define SKV_RUNTIME_DTYPE_H

#include <starkv/base.h>

/* skv_dtype_size() for loops over rows, where a call would cost as much as the row. The type must
 * be a real one, or 0. */
static inline size_t skv__dtype_size(skv_dtype dtype)
{
    static const unsigned char sizes[] = {[SKV_FLOAT32] = 4,  [SKV_FLOAT64] = 8, [SKV_FLOAT16] = 2,
                                          [SKV_BFLOAT16] = 2, [SKV_INT32] = 4,   [SKV_INT64] = 8};
    return sizes[dtype];
}

#endif
