/* Sorting row ids with CUB. The scratch memory has its input, and then its own. */
#include "ops/kernels/device/cuda.h"

static __global__ void number_ids(const void *ids, bool are_int32, int64_t count, int64_t *keys,
                                  int64_t *positions)
{
    SKV__FOR_EACH_ITEM(i, count)
    {
        keys[i] = are_int32 ? ((const int32_t *)ids)[i] : ((const int64_t *)ids)[i];
        positions[i] = i;
    }
}

#ifdef __CUDACC__ /* the test double compiles only the kernels */
#include <cub/device/device_radix_sort.cuh>

static size_t input_bytes(int64_t count)
{
    const size_t alignment = 256;
    return (2 * (size_t)count * sizeof(int64_t) + alignment - 1) / alignment * alignment;
}

/* With null for `own`, only says how much memory that would need. */
static cudaError_t sort_pairs(void *own, size_t &own_bytes, const skv__id_sort &sort,
                              cudaStream_t stream)
{
    const int64_t *keys = (const int64_t *)sort.scratch;
    const int64_t *positions = own ? keys + sort.count : nullptr;
    return cub::DeviceRadixSort::SortPairs(own, own_bytes, keys, sort.sorted, positions,
                                           sort.positions, sort.count, 0, 64, stream);
}

size_t skv__cuda_sort_scratch_bytes(int64_t count)
{
    skv__id_sort sort = {};
    sort.count = count;
    size_t own_bytes = 0;
    (void)sort_pairs(nullptr, own_bytes, sort, nullptr); /* the sort itself reports a failure */
    return input_bytes(count) + own_bytes;
}

const char *skv__cuda_sort(const skv__launch *launch, const skv__id_sort *sort)
{
    cudaStream_t stream = (cudaStream_t)launch->stream;
    int64_t *keys = (int64_t *)sort->scratch;
    (void)cudaGetLastError();
    SKV__LAUNCH(number_ids, skv__blocks_for(sort->count), SKV__BLOCK_THREADS, stream,
                sort->ids.data, sort->ids.dtype == SKV_INT32, sort->count, keys,
                keys + sort->count);
    cudaError_t error = cudaGetLastError();
    size_t own_bytes = sort->scratch_bytes - input_bytes(sort->count);
    if (error == cudaSuccess)
        error =
            sort_pairs((char *)sort->scratch + input_bytes(sort->count), own_bytes, *sort, stream);
    return skv__cuda_problem(error);
}
#endif
