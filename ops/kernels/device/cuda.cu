/* The kernels for CUDA. */
#define SKV__ELEMENT static __device__ __forceinline__
#define SKV__FORMULA SKV__ELEMENT
#define SKV__GLOBAL

#include "ops/kernels/device/cuda.h"

#include "ops/kernels/device/groups.h"
#include "ops/kernels/device/plan.h"

#include <math.h>

namespace in_float
{
typedef float skv__real;
typedef float skv__lanes;
#define SKV__SQUARE_ROOT sqrtf
#include "ops/kernels/device/gradients.h"
} // namespace in_float

#undef SKV_OPS_KERNELS_DEVICE_ITEMS_H
#undef SKV_OPS_KERNELS_FORMULAS_H
#undef SKV__SQUARE_ROOT

namespace in_double
{
typedef double skv__real;
typedef double skv__lanes;
#define SKV__SQUARE_ROOT sqrt
#include "ops/kernels/device/items.h"
} // namespace in_double

/* Without __grid_constant__, every thread would copy the arguments whose address it takes. */
template <void (*do_item)(const skv__call *, const skv__arrays *, int64_t)>
static __global__ void for_all_items(const __grid_constant__ skv__call call,
                                     const __grid_constant__ skv__arrays arrays)
{
    SKV__FOR_EACH_ITEM(item, call.items)
    do_item(&call, &arrays, item);
}

#ifdef __CUDACC__ /* the test double compiles only the kernels */
typedef void (*kernel_function)(skv__call, skv__arrays);

static kernel_function kernel_for(skv__kernel kernel, bool sums_in_double)
{
    if (kernel == SKV__CONVERT_KERNEL)
        return for_all_items<skv__convert_item>;
    if (kernel == SKV__ENCODE_KERNEL)
        return for_all_items<in_float::skv__encode_item>;
    if (kernel == SKV__DECODE_KERNEL)
        return for_all_items<in_float::skv__decode_item>;
    if (kernel == SKV__COLUMNS_KERNEL)
        return for_all_items<in_float::skv__columns_item>;
    if (kernel == SKV__PASS_KERNEL)
        return sums_in_double ? for_all_items<in_double::skv__pass_item>
                              : for_all_items<in_float::skv__pass_item>;
    return sums_in_double ? for_all_items<in_double::skv__rows_item>
                          : for_all_items<in_float::skv__rows_item>;
}

static const char *queue_call(const skv__launch *launch, const skv__planned_call *planned)
{
    skv__arrays arrays;
    for (int i = 0; i < SKV__ARRAYS; i++)
        arrays.at[i] = (char *)planned->arrays[i];
    kernel_function kernel = kernel_for(planned->kernel, planned->sums_in_double);
    (void)cudaGetLastError(); /* an earlier call's is not this one's */
    SKV__LAUNCH(kernel, skv__blocks_for(planned->call.items), SKV__BLOCK_THREADS,
                (cudaStream_t)launch->stream, planned->call, arrays);
    return skv__cuda_problem(cudaGetLastError());
}

/* CUDA would load a kernel at its first launch, and may synchronise the device for that. This also
 * finds a GPU for which the build has no code. */
static const char *load(void *, void **program)
{
    *program = nullptr;
    cudaError_t error = cudaSuccess;
    for (int i = 0; i < 2 * SKV__KERNELS && error == cudaSuccess; i++) {
        cudaFuncAttributes attributes;
        error = cudaFuncGetAttributes(&attributes,
                                      (const void *)kernel_for((skv__kernel)(i / 2), i % 2));
    }
    if (error != cudaSuccess)
        (void)cudaGetLastError(); /* this may be the caller's thread */
    return skv__cuda_problem(error);
}

static void unload(void *)
{
}

const skv__device_kernels skv__cuda_kernels = {
    "cuda", load, unload, queue_call, skv__cuda_sort_scratch_bytes, skv__cuda_sort};
#endif
