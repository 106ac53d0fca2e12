#include "counters.h"

#include <math.h>

enum {
    ROWS = 64
};

/* The pushed values are -1, as SGD subtracts them. */
static skv_status subtract_gradient(const skv_update *update, void *user)
{
    (void)user;
    for (int64_t i = 0; i < update->count; i++)
        ((float *)update->value)[i] -= ((const float *)update->gradient)[i];
    return SKV_OK;
}

struct counters start_counters(struct counter_options options)
{
    skv_runtime_options runtime_options = {
        .size = sizeof runtime_options, .workers = 1, .timeout_seconds = options.timeout_seconds};
    skv_store_options store_options = {
        .size = sizeof store_options, .slice_bytes = 32, .max_staleness = options.max_staleness};
    skv_optimizer sgd = skv_sgd(1);
    skv_runtime *runtime = NULL;
    skv_store *store = NULL;
    OK(skv_runtime_create(&runtime_options, &runtime));
    OK(skv_store_create(runtime, type_in_family(options.store_type), &store_options, &store));
    OK(options.use_updater ? skv_store_set_updater(store, subtract_gradient, NULL)
                           : skv_store_set_optimizer(store, &sgd));
    struct counters counters = {
        runtime,
        store,
        {{skv_key_str("dense"), new_filled(runtime, ROWS, -1)},
         {skv_key_str("sparse"), new_row_range(runtime, SHAPE(ROWS), 0, ROWS, -1)}}};
    OK(skv_init(store, counters.increments[0].key, new_filled(runtime, ROWS, 0), NULL));
    OK(skv_init(store, counters.increments[1].key, new_sparse(runtime, SKV_FLOAT32, SHAPE(ROWS)),
                NULL));
    OK(skv_barrier(store));
    return counters;
}

void stop_counters(struct counters counters)
{
    OK(skv_runtime_destroy(counters.runtime));
}

void count_up(struct counters counters, int pushes)
{
    for (int i = 0; i < pushes; i++)
        OK(skv_push_many(counters.store, counters.increments, COUNT(counters.increments), 0));
}

struct count_range read_counters(struct counters counters)
{
    skv_tensor *dense = pulled(counters.runtime, counters.store, counters.increments[0].key);
    skv_tensor *sparse = pulled_rows(counters.runtime, counters.store, counters.increments[1].key,
                                     counters.increments[1].tensor);
    OK(skv_wait_read(dense));
    OK(skv_wait_read(sparse));
    EQUAL(skv_sparse_count(sparse), ROWS);
    struct array counts[] = {array_of(dense), array_of(sparse)};
    struct count_range range = {INFINITY, -INFINITY};
    for (size_t i = 0; i < 2 * ROWS; i++) {
        double count = get_real(counts[i % 2], i / 2);
        CHECK(!isnan(count));
        range = (struct count_range){fmin(range.lowest, count), fmax(range.highest, count)};
    }
    OK(skv_tensor_destroy(dense));
    OK(skv_tensor_destroy(sparse));
    return range;
}

void check_counted(struct place place, struct counters counters, double expected)
{
    struct count_range range = read_counters(counters);
    if (range.lowest != expected || range.highest != expected)
        fail_at(place, "the counts are from %g to %g, not %g", range.lowest, range.highest,
                expected);
}
