/* Caches of blocks by size: one for each device, one of pinned and one of ordinary host memory. */
#include "runtime/device/driver.h"

#include "runtime/util.h"

#include <starpu.h>

enum {
    ALIGNMENT = 256,
    STEPS = 8, /* sizes between one power of two and the next */
    CLASSES = 64 * STEPS
};

/* What may lie unused. Beyond it a block goes back at once, even though that synchronises a GPU. */
#define DEVICE_SHARE_KEPT 8
#define HOST_BYTES_KEPT ((size_t)1 << 30)

struct skv__cache {
    pthread_mutex_t lock;
    bool (*allocate)(struct skv__block *block);
    void (*release)(struct skv__block *block);
    struct skv__device *device;
    bool is_on_device;
    size_t most_kept;
    size_t kept;
    atomic_size_t taken;
    struct skv__block *spare[CLASSES];
};

static struct skv__cache device_caches[STARPU_MAXNODES];
static struct skv__cache pinned_cache;

/* Shared by the threads that are in a driver to allocate or free. Has a writer only in a pause. */
static pthread_rwlock_t driver_lock = PTHREAD_RWLOCK_INITIALIZER;
static atomic_int pauses;

/* Rounds `*bytes` up to the size of its class. */
static size_t class_of(size_t *bytes)
{
    size_t doublings = 0;
    size_t step = ALIGNMENT;
    for (; *bytes > step * 2 * STEPS; step *= 2)
        doublings++;
    size_t steps = SKV__MAX(skv__divide_up(*bytes, step), 1);
    *bytes = steps * step;
    return doublings * STEPS + steps - 1;
}

static bool allocate_on_host(struct skv__block *block)
{
    block->address = aligned_alloc(ALIGNMENT, block->bytes);
    return block->address != NULL;
}

static void release_on_host(struct skv__block *block)
{
    free(block->address);
}

static struct skv__cache host_cache = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .allocate = allocate_on_host,
    .release = release_on_host,
#ifndef __SANITIZE_ADDRESS__ /* reuse would hide use after free */
    .most_kept = HOST_BYTES_KEPT,
#endif
};

static void enter_driver(const struct skv__cache *cache)
{
    if (cache->device)
        pthread_rwlock_rdlock(&driver_lock);
}

static void leave_driver(const struct skv__cache *cache)
{
    if (cache->device)
        pthread_rwlock_unlock(&driver_lock);
}

/* Never waits. */
static bool enter_driver_unless_paused(const struct skv__cache *cache)
{
    if (!cache->device)
        return true;
    if (pthread_rwlock_tryrdlock(&driver_lock) != 0)
        return false;
    if (pauses == 0)
        return true;
    leave_driver(cache);
    return false;
}

/* This, new_block() and trim() need the driver entered. */
static void destroy_block(struct skv__block *block)
{
    if (block->cache->is_on_device)
        skv__address_remove(block);
    block->cache->release(block);
    free(block);
}

static struct skv__block *new_block(struct skv__cache *cache, size_t bytes)
{
    struct skv__block *block = malloc(sizeof *block);
    if (!block)
        return NULL;
    *block = (struct skv__block){.bytes = bytes, .device = cache->device, .cache = cache};
    if (cache->allocate(block)) {
        if (!cache->is_on_device || skv__address_add(block) == SKV_OK)
            return block;
        cache->release(block);
    }
    free(block);
    return NULL;
}

/* Null too if no more than `floor` bytes are kept. */
static struct skv__block *take_spare(struct skv__cache *cache, size_t size_class, size_t floor)
{
    pthread_mutex_lock(&cache->lock);
    struct skv__block *block = cache->kept > floor ? cache->spare[size_class] : NULL;
    if (block) {
        cache->spare[size_class] = block->next;
        cache->kept -= block->bytes;
    }
    pthread_mutex_unlock(&cache->lock);
    return block;
}

/* The largest blocks go first. */
static void trim(struct skv__cache *cache, size_t most_kept)
{
    for (size_t i = CLASSES; i-- > 0;)
        for (struct skv__block *block; (block = take_spare(cache, i, most_kept));)
            destroy_block(block);
}

static void trim_unless_paused(struct skv__cache *cache, size_t most_kept)
{
    pthread_mutex_lock(&cache->lock);
    bool is_due = cache->kept > most_kept && enter_driver_unless_paused(cache);
    pthread_mutex_unlock(&cache->lock);
    if (is_due) {
        trim(cache, most_kept);
        leave_driver(cache);
    }
}

static struct skv__block *take_new(struct skv__cache *cache, size_t bytes)
{
    enter_driver(cache);
    struct skv__block *block = new_block(cache, bytes);
    if (!block) {
        trim(cache, 0);
        block = new_block(cache, bytes);
    }
    leave_driver(cache);
    return block;
}

static struct skv__block *take(struct skv__cache *cache, size_t bytes)
{
    if (bytes > PTRDIFF_MAX / 2 || (cache->is_on_device && bytes > cache->device->memory_bytes))
        return NULL;
    struct skv__block *block = take_spare(cache, class_of(&bytes), 0);
    if (!block)
        block = take_new(cache, bytes);
    if (!block)
        return NULL;
    block->next = NULL;
    block->target = NULL;
    cache->taken += bytes;
    return block;
}

struct skv__block *skv__block_take(struct skv__device *device, size_t bytes)
{
    return take(device ? &device_caches[device->index] : &host_cache, bytes);
}

struct skv__block *skv__block_take_pinned(size_t bytes)
{
    return take(pinned_cache.device ? &pinned_cache : &host_cache, bytes);
}

void skv__block_return(struct skv__block *block)
{
    struct skv__cache *cache = block->cache;
    size_t bytes = block->bytes;
    size_t size_class = class_of(&bytes);
    cache->taken -= bytes;
    pthread_mutex_lock(&cache->lock);
    bool is_kept = cache->kept + bytes <= cache->most_kept || !enter_driver_unless_paused(cache);
    if (is_kept) {
        block->next = cache->spare[size_class];
        cache->spare[size_class] = block;
        cache->kept += bytes;
    }
    pthread_mutex_unlock(&cache->lock);
    if (!is_kept) {
        destroy_block(block);
        leave_driver(cache);
    }
}

void skv__lock_allocations(void)
{
    pthread_rwlock_wrlock(&driver_lock);
}

void skv__unlock_allocations(void)
{
    pthread_rwlock_unlock(&driver_lock);
}

void skv__pause_frees(void)
{
    pauses++;
    /* Waits for those that have begun. */
    skv__lock_allocations();
    skv__unlock_allocations();
}

void skv__resume_frees(void)
{
    pauses--;
    for (int i = 0; i < skv__device_count(); i++)
        trim_unless_paused(&device_caches[i], device_caches[i].most_kept);
    trim_unless_paused(&pinned_cache, pinned_cache.most_kept);
}

void *skv__device_alloc(struct skv__device *device, size_t bytes)
{
    const struct skv__block *block = skv__block_take(device, bytes);
    return block ? block->address : NULL;
}

uint64_t skv__allocated_bytes(const struct skv__device *device)
{
    return device_caches[device->index].taken;
}

void skv__memory_start(void)
{
    pinned_cache = (struct skv__cache){.lock = PTHREAD_MUTEX_INITIALIZER};
    for (int i = 0; i < skv__device_count(); i++) {
        struct skv__device *device = skv__device_at(i);
        const struct skv__driver *driver = device->driver;
        device_caches[i] = (struct skv__cache){
            PTHREAD_MUTEX_INITIALIZER, driver->allocate,
            driver->release,           device,
            .is_on_device = true,      .most_kept = device->memory_bytes / DEVICE_SHARE_KEPT};
        if (driver->allocate_pinned && !pinned_cache.device)
            pinned_cache =
                (struct skv__cache){PTHREAD_MUTEX_INITIALIZER, driver->allocate_pinned,
                                    driver->release_pinned, device, .most_kept = HOST_BYTES_KEPT};
    }
}

void skv__memory_stop(void)
{
    for (int i = 0; i < skv__device_count(); i++)
        trim_unless_paused(&device_caches[i], 0);
    trim_unless_paused(&pinned_cache, 0);
    trim_unless_paused(&host_cache, 0);
}
