/* Where the fixtures put tensors and keys, and how tests reach elements that are on a device. */
#ifndef SKV_TESTS_PLACES_H
#define SKV_TESTS_PLACES_H

#include "harness.h"
#include "numbers.h"

/* Tests name "local", "dist_sync" and "dist_async", and get the types of the current family. */
enum store_family {
    HOST_STORES,
    DEVICE_STORES,
    NCCL_STORES,
    STORE_FAMILIES
};

/* From now on, also spreads new tensors over the host and the devices. */
void use_store_family(enum store_family family);
enum store_family store_family(void);
bool are_tensors_spread(void);
const char *type_in_family(const char *type);

/* SKV_HOST, unless tensors are spread: then it follows from the seed and the rank. */
int next_place(const skv_runtime *runtime);
void seed_places(uint64_t seed);

/* As in ON(device, VECTOR(runtime, 1)): chooses the place of the next tensor. */
#define ON(place, new_tensor) (set_next_place(place), new_tensor)
void set_next_place(int place);

/* The array of a tensor itself if that is on the host, or else a copy that lasts until the test
 * ends. Changes need write_back(). */
struct array on_host(const skv_tensor *tensor, struct array array);
void write_back(void *to, struct array array);

/* For the harness. */
void free_host_copies(void);

#endif
