/* The library's kernels compiled as C++ for the host, and stand-ins for those of CUB. */
#include "tests/double/twin.h"

#include <algorithm>
#include <new>
#include <numeric>
#include <tuple>
#include <vector>

static uint3 blockIdx, threadIdx, gridDim, blockDim;

#include "ops/kernels/device/cuda.cu"
#include "ops/kernels/device/cuda_sort.cu"

/* ---- CUB's radix sort. Its host code is the real one, and so checks the scratch memory. ---- */

static void sort_by_bits(const int64_t *keys, int64_t *sorted_keys, const int64_t *values,
                         int64_t *sorted_values, size_t count, int first_bit, int end_bit)
{
    auto digit = [=](size_t i) {
        return ((uint64_t)keys[i] ^ (uint64_t)INT64_MIN) << (64 - end_bit) >>
               (64 - end_bit + first_bit);
    };
    std::vector<size_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return digit(a) < digit(b); });
    for (size_t i = 0; i < count; i++) {
        sorted_keys[i] = keys[order[i]];
        sorted_values[i] = values[order[i]];
    }
}

static void sweep(void *, void *, void *next_portion, void *, int64_t *sorted_keys,
                  const int64_t *keys, int64_t *sorted_values, const int64_t *values, int count,
                  int first_bit, int bits)
{
    if (next_portion)
        fault("a sort is too long for one sweep");
    sort_by_bits(keys, sorted_keys, values, sorted_values, count, first_bit, first_bit + bits);
}

/* sweep() needs no counts of digits. */
static void count_digits(void *)
{
}

/* ---- Running a function in place of a kernel ---- */

template <class Value> static Value for_host(launch *, Value value)
{
    return value;
}

template <class Element> static Element *for_host(launch *launch, Element *array)
{
    return array ? (Element *)use_from_device(&launch->work, launch->device, array, 0,
                                              launch->twin->name)
                 : nullptr;
}

static skv__arrays for_host(launch *launch, skv__arrays arrays)
{
    for (char *&array : arrays.at)
        array = for_host(launch, array);
    return arrays;
}

template <auto function> struct twin_of;

template <class... Parameters, void (*function)(Parameters...)> struct twin_of<function> {
    using saved = std::tuple<Parameters...>;
    static_assert(sizeof(saved) <= sizeof launch::arguments);

    static void capture(launch *launch, void **arguments)
    {
        auto take = [&](auto *parameter) {
            *parameter = for_host(launch, *(decltype(parameter))*arguments++);
        };
        std::apply([&](auto &...parameters) { (take(&parameters), ...); },
                   *new (launch->arguments) saved);
    }

    static void once(const launch *launch)
    {
        std::apply(function, *(const saved *)launch->arguments);
    }

    /* Backwards, since no kernel may count on an order. */
    static void over_grid(const launch *launch)
    {
        gridDim.x = launch->blocks;
        blockDim.x = launch->threads;
        for (blockIdx.x = gridDim.x; blockIdx.x-- > 0;)
            for (threadIdx.x = blockDim.x; threadIdx.x-- > 0;)
                once(launch);
    }
};

// clang-format off
#define TWIN(pattern, function, how) \
    {#function, pattern, twin_of<function>::capture, twin_of<function>::how}
// clang-format on

const twin twins[] = {
    TWIN("*skv__convert_item*", for_all_items<skv__convert_item>, over_grid),
    TWIN("*in_float*skv__pass_item*", for_all_items<in_float::skv__pass_item>, over_grid),
    TWIN("*in_float*skv__rows_item*", for_all_items<in_float::skv__rows_item>, over_grid),
    TWIN("*in_double*skv__pass_item*", for_all_items<in_double::skv__pass_item>, over_grid),
    TWIN("*in_double*skv__rows_item*", for_all_items<in_double::skv__rows_item>, over_grid),
    TWIN("*skv__encode_item*", for_all_items<in_float::skv__encode_item>, over_grid),
    TWIN("*skv__decode_item*", for_all_items<in_float::skv__decode_item>, over_grid),
    TWIN("*skv__columns_item*", for_all_items<in_float::skv__columns_item>, over_grid),
    TWIN("*number_ids*", number_ids, over_grid),
    TWIN("*DeviceRadixSortSingleTileKernel*", sort_by_bits, once),
    TWIN("*DeviceRadixSortHistogramKernel*", count_digits, once),
    TWIN("*DeviceRadixSortExclusiveSumKernel*", count_digits, once),
    TWIN("*DeviceRadixSortOnesweepKernel*", sweep, once),
    {}};
