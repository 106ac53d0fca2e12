/* Which device keeps each key, and where jobs run. */
#include "ops/sharded/engine.h"

/* What a row-sparse key is taken to weigh, since its rows are yet to come. */
#define TABLE_BYTES (64u << 20)

/* A device counts as this much fuller for each step that it is away from the rank's cores. */
#define DISTANCE_PENALTY 0.125

bool skv__prepare_devices(struct engine *engine)
{
    int count = skv__device_count();
    if (!engine->store->type->on_devices || count == 0)
        return true;
    /* Loading kernels takes long, so it is done here and not under a lock. */
    for (int i = 0; i < count; i++)
        skv__if_it_computes(skv__device_at(i));
    engine->device_loads = calloc((size_t)count, sizeof *engine->device_loads);
    return engine->device_loads != NULL;
}

static uint64_t weight_of(const struct sharded_key *key)
{
    const struct skv__shape *shape = &key->front->shape;
    if (shape->is_sparse)
        return skv__row_length(shape) > 0 ? TABLE_BYTES : 0;
    return skv__divide_up(skv__shape_bytes(shape), (uint64_t)key->engine->size);
}

void skv__key_place(struct sharded_key *key)
{
    struct engine *engine = key->engine;
    uint64_t weight = weight_of(key);
    if (!engine->device_loads || weight == 0)
        return;
    double least = 0;
    skv__engine_lock(engine);
    for (int i = 0; i < skv__device_count(); i++) {
        struct skv__device *device = skv__if_it_computes(skv__device_at(i));
        if (!device || (engine->only_device && device != engine->only_device))
            continue;
        double load =
            (double)(engine->device_loads[i] + weight) * (1 + DISTANCE_PENALTY * device->distance);
        if (!key->device || load < least) {
            key->device = device;
            least = load;
        }
    }
    if (key->device)
        engine->device_loads[key->device->index] += weight;
    skv__engine_unlock(engine);
}

void skv__key_unplace(struct sharded_key *key)
{
    if (key->device)
        key->engine->device_loads[key->device->index] -= weight_of(key);
}

struct skv__device *skv__place_for(const struct sharded_key *key, skv_tensor *const *tensors,
                                   size_t count)
{
    /* Between one tensor and the host there is no reason to visit the key's device. */
    return count == 1 ? skv__if_it_computes(tensors[0]->device) : key->device;
}
