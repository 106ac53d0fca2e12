/* What the CUDA files share. Each kernel has a twin in tests/double/twins.cu. */
#ifndef SKV_OPS_KERNELS_DEVICE_CUDA_H
#define SKV_OPS_KERNELS_DEVICE_CUDA_H

#include "ops/kernels/device_kernels.h"

#include <cuda_runtime.h>

#define SKV__LAUNCH(kernel, blocks, threads, stream, ...)                                          \
    kernel<<<blocks, threads, 0, stream>>>(__VA_ARGS__)

#define SKV__FOR_EACH_ITEM(item, items)                                                            \
    for (int64_t item = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; item < (items);            \
         item += (int64_t)gridDim.x * blockDim.x)

constexpr unsigned SKV__BLOCK_THREADS = 256;

/* Beyond this many blocks, a thread takes several items. */
static inline unsigned skv__blocks_for(int64_t items)
{
    const int64_t most = 1 << 16;
    int64_t blocks = (items + SKV__BLOCK_THREADS - 1) / SKV__BLOCK_THREADS;
    return (unsigned)(blocks < most ? blocks : most);
}

static inline const char *skv__cuda_problem(cudaError_t error)
{
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

/* cuda_sort.cu */
size_t skv__cuda_sort_scratch_bytes(int64_t count);
const char *skv__cuda_sort(const struct skv__launch *launch, const struct skv__id_sort *sort);

#endif
