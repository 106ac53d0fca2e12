#include <starkv/base.h>

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [0] = {"unknown", 0},
    [SKV_FLOAT32] = {"float32", 4},
    [SKV_FLOAT64] = {"float64", 8},
    [SKV_FLOAT16] = {"float16", 2},
    [SKV_BFLOAT16] = {"bfloat16", 2},
    [SKV_INT32] = {"int32", 4},
    [SKV_INT64] = {"int64", 8},
};

static size_t index_of(skv_dtype dtype)
{
    return (size_t)dtype < sizeof dtypes / sizeof *dtypes ? (size_t)dtype : 0;
}

size_t skv_dtype_size(skv_dtype dtype)
{
    return dtypes[index_of(dtype)].size;
}

const char *skv_dtype_name(skv_dtype dtype)
{
    return dtypes[index_of(dtype)].name;
}
