#include "tools/conform/trial.h"

#include "examples/common/random.h"
#include "examples/common/timing.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

bool attempt(struct trial *trial, skv_status status)
{
    trial->has_lost_touch |= status == SKV_ERR_TIMEOUT || status == SKV_ERR_COMMUNICATION;
    if (status != SKV_OK && trial->status == SKV_OK) {
        trial->status = status;
        snprintf(trial->message, sizeof trial->message, "%s", skv_last_error());
    }
    return status == SKV_OK;
}

bool can(struct trial *trial, const char *capability)
{
    bool is_capable = false;
    attempt(trial, skv_store_is_capable(trial->store, capability, &is_capable));
    return is_capable;
}

bool needs(struct trial *trial, const char *capability)
{
    if (!can(trial, capability))
        trial->lacks = capability;
    return !trial->lacks;
}

/* ---- The calls that the watchdog watches ---- */

static void watch(struct trial *trial, const char *call)
{
    trial->called_at_ms = wall_ms();
    trial->unguarded_call = call;
}

void load_plugin(struct trial *trial)
{
    watch(trial, "starkv_plugin_init");
    attempt(trial, skv_plugin_load(trial->subject.plugin));
    watch(trial, NULL);
}

skv_store *open_store(struct trial *trial)
{
    skv_store *store = NULL;
    watch(trial, "create");
    attempt(trial, skv_store_create(trial->runtime, trial->subject.type, NULL, &store));
    watch(trial, NULL);
    return store;
}

void close_store(struct trial *trial, skv_store *store)
{
    if (!store)
        return;
    attempt(trial, skv_store_wait(store));
    watch(trial, "destroy");
    attempt(trial, skv_store_destroy(store));
    watch(trial, NULL);
}

/* ---- Numbers ---- */

struct numbers of_rank(int seed, int rank)
{
    return (struct numbers){seed, rank, 1, .factor = 1};
}

struct numbers of_this_rank(const struct trial *trial, int seed)
{
    return of_rank(seed, trial->rank);
}

struct numbers of_all_ranks(const struct trial *trial, int seed)
{
    return (struct numbers){seed, 0, trial->ranks, .factor = 1};
}

/* Every element type holds each term exactly, and float32 their sum in any order. */
static double number_at(struct numbers numbers, int64_t index)
{
    const uint64_t position = random_hash((uint64_t)numbers.seed) + (uint64_t)index;
    double sum = 0;
    for (int rank = numbers.first_rank; rank < numbers.first_rank + numbers.ranks; rank++)
        sum += (double)(random_hash(position + ((uint64_t)rank << 32)) % 64) - 31.0;
    double number = numbers.offset + numbers.factor * sum;
    return numbers.limit > 0 ? fmax(-numbers.limit, fmin(number, numbers.limit)) : number;
}

/* For zero or a normal number that the type holds exactly. */
static uint16_t half_bits(skv_dtype dtype, float number)
{
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    if (dtype == SKV_BFLOAT16 || number == 0)
        return (uint16_t)(bits >> 16);
    const uint32_t rebiased = (bits & 0x7fffffffU) - ((127U - 15U) << 23);
    return (uint16_t)((bits >> 16 & 0x8000U) | rebiased >> 13);
}

static void set_element(void *array, skv_dtype dtype, int64_t index, double number)
{
    if (dtype == SKV_FLOAT32)
        ((float *)array)[index] = (float)number;
    else if (dtype == SKV_FLOAT64)
        ((double *)array)[index] = number;
    else if (dtype == SKV_INT32)
        ((int32_t *)array)[index] = (int32_t)number;
    else if (dtype == SKV_INT64)
        ((int64_t *)array)[index] = (int64_t)number;
    else
        ((uint16_t *)array)[index] = half_bits(dtype, (float)number);
}

/* ---- Tensors ---- */

static size_t bytes_of(const skv_tensor *tensor)
{
    return (size_t)skv_tensor_elements(tensor) * skv_dtype_size(skv_tensor_dtype(tensor));
}

static void *room_for(struct trial *trial, const skv_tensor *tensor)
{
    void *room = calloc(bytes_of(tensor) + 1, 1);
    if (!room)
        attempt(trial, skv_fail(SKV_ERR_NO_MEMORY, "out of memory"));
    return room;
}

skv_tensor *new_typed(struct trial *trial, skv_dtype dtype, int64_t count, struct numbers numbers)
{
    const int devices = skv_device_count(trial->runtime);
    const int turn = trial->tensors_made++ % (devices + 1);
    skv_tensor *tensor = NULL;
    if (!attempt(trial, skv_tensor_create_on(trial->runtime, turn < devices ? turn : SKV_HOST,
                                             dtype, 1, &count, &tensor)))
        return NULL;
    void *array = room_for(trial, tensor);
    for (int64_t i = 0; array && i < count; i++)
        set_element(array, dtype, i, number_at(numbers, i));
    if (array && attempt(trial, skv_wait_write(tensor)))
        attempt(trial, skv_copy(skv_tensor_data(tensor), array, bytes_of(tensor)));
    free(array);
    return tensor;
}

skv_tensor *new_value(struct trial *trial, int64_t count, struct numbers numbers)
{
    return new_typed(trial, SKV_FLOAT32, count, numbers);
}

skv_tensor *new_output(struct trial *trial, int64_t count)
{
    return new_typed(trial, SKV_FLOAT64, count, (struct numbers){.offset = NAN});
}

/* From malloc(); null after a failure. */
static void *host_copy(struct trial *trial, skv_tensor *tensor)
{
    void *copy = attempt(trial, skv_wait_read(tensor)) ? room_for(trial, tensor) : NULL;
    if (copy)
        attempt(trial, skv_copy(copy, skv_tensor_data(tensor), bytes_of(tensor)));
    return copy;
}

static double element_of(const skv_tensor *tensor, const void *copy, int64_t index)
{
    return skv_tensor_dtype(tensor) == SKV_FLOAT32 ? ((const float *)copy)[index]
                                                   : ((const double *)copy)[index];
}

/* With the model's elements or, if it is null, with the numbers. */
static void compare(struct trial *trial, const char *what, skv_tensor *tensor, skv_tensor *model,
                    struct numbers numbers, double tolerance)
{
    void *actual = host_copy(trial, tensor);
    void *wanted = model ? host_copy(trial, model) : NULL;
    const int64_t count = skv_tensor_elements(tensor);
    for (int64_t i = 0; actual && trial->status == SKV_OK && i < count; i++) {
        double got = element_of(tensor, actual, i);
        double expected = wanted ? element_of(model, wanted, i) : number_at(numbers, i);
        if (!(fabs(got - expected) <= tolerance * fmax(1, fabs(expected))))
            attempt(trial,
                    skv_fail(WRONG, "%s: element %" PRId64 " of %" PRId64 " is %.10g, not %.10g",
                             what, i, count, got, expected));
    }
    free(actual);
    free(wanted);
}

void expect(struct trial *trial, const char *what, skv_tensor *tensor, struct numbers numbers)
{
    compare(trial, what, tensor, NULL, numbers, 0);
}

void expect_about(struct trial *trial, const char *what, skv_tensor *tensor, struct numbers numbers,
                  double tolerance)
{
    compare(trial, what, tensor, NULL, numbers, tolerance);
}

void expect_alike(struct trial *trial, const char *what, skv_tensor *tensor, skv_tensor *model,
                  double tolerance)
{
    compare(trial, what, tensor, model, (struct numbers){0}, tolerance);
}

/* ---- A store's calls ---- */

void init_key(struct trial *trial, skv_key key, int64_t count, int seed)
{
    skv_tensor *value = new_value(trial, count, of_this_rank(trial, seed));
    attempt(trial, skv_init(trial->store, key, value, NULL));
}

skv_tensor *pushpull(struct trial *trial, skv_key key, int64_t count, int seed)
{
    skv_tensor *value = new_value(trial, count, of_this_rank(trial, seed));
    skv_tensor *out = new_output(trial, count);
    attempt(trial, skv_pushpull(trial->store, key, value, out, 0));
    return out;
}

skv_tensor *pull(struct trial *trial, skv_key key, int64_t count)
{
    skv_tensor *out = new_output(trial, count);
    attempt(trial, skv_pull(trial->store, key, out, 0));
    return out;
}
