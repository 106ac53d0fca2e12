#include "runtime/dtype.h"

static const char *const names[] = {
    [0] = "unknown",           [SKV_FLOAT32] = "float32",   [SKV_FLOAT64] = "float64",
    [SKV_FLOAT16] = "float16", [SKV_BFLOAT16] = "bfloat16", [SKV_INT32] = "int32",
    [SKV_INT64] = "int64",
};

static skv_dtype known_or_zero(skv_dtype dtype)
{
    return (size_t)dtype < sizeof names / sizeof *names ? dtype : 0;
}

size_t skv_dtype_size(skv_dtype dtype)
{
    return skv__dtype_size(known_or_zero(dtype));
}

const char *skv_dtype_name(skv_dtype dtype)
{
    return names[known_or_zero(dtype)];
}
