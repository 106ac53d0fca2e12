#include "places.h"

#include "fixtures.h"
#include "random.h"

#include <stdlib.h>

#define ANY_PLACE (SKV_HOST - 1)

static enum store_family current_family;
static bool spreads_tensors;
static atomic_uint_fast64_t place_seed;

void use_store_family(enum store_family family)
{
    current_family = family;
    spreads_tensors = true;
}

enum store_family store_family(void)
{
    return current_family;
}

bool are_tensors_spread(void)
{
    return spreads_tensors;
}

const char *type_in_family(const char *type)
{
    static const char *const types[][STORE_FAMILIES] = {
        {"local", "device", "nccl"},
        {"dist_sync", "dist_device_sync", "dist_nccl"},
        {"dist_async", "dist_async_device", "dist_async_device"},
    };
    for (size_t i = 0; i < COUNT(types); i++)
        if (strcmp(type, types[i][HOST_STORES]) == 0)
            return types[i][current_family];
    return type;
}

void seed_places(uint64_t seed)
{
    struct random random = {seed * MAX_RANKS + (uint64_t)job_rank()};
    place_seed = random_bits(&random);
}

static _Thread_local int chosen_place = ANY_PLACE;

void set_next_place(int place)
{
    chosen_place = place;
}

int next_place(const skv_runtime *runtime)
{
    int chosen = chosen_place;
    chosen_place = ANY_PLACE;
    if (chosen != ANY_PLACE)
        return chosen;
    struct random random = {place_seed++};
    return spreads_tensors ? SKV_HOST + random_below(&random, skv_device_count(runtime) + 1)
                           : SKV_HOST;
}

struct host_copy {
    struct host_copy *next;
    max_align_t data[];
};

static _Atomic(struct host_copy *) host_copies;

struct array on_host(const skv_tensor *tensor, struct array array)
{
    if (skv_tensor_device(tensor) == SKV_HOST)
        return array;
    size_t bytes = array.count * element_bytes(array.dtype);
    struct host_copy *copy = allocate(sizeof *copy + bytes);
    copy->next = atomic_exchange(&host_copies, copy);
    OK(skv_copy(copy->data, array.data, bytes));
    array.data = copy->data;
    return array;
}

void write_back(void *to, struct array array)
{
    OK(skv_copy(to, array.data, array.count * element_bytes(array.dtype)));
}

void free_host_copies(void)
{
    while (host_copies) {
        struct host_copy *copy = host_copies;
        host_copies = copy->next;
        free(copy);
    }
}
