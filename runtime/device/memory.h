/* Blocks of memory that are kept for reuse, and the register of device addresses. Thread-safe. */
#ifndef SKV_RUNTIME_DEVICE_MEMORY_H
#define SKV_RUNTIME_DEVICE_MEMORY_H

#include "runtime/device/device.h"

struct skv__cache;

struct skv__block {
    void *address;
    size_t bytes;
    struct skv__device *device; /* that holds it, or has pinned it */
    void *handle;               /* a cl_mem */
    struct skv__cache *cache;   /* null for the caller's memory */

    /* For whoever has taken it. */
    struct skv__block *next;
    void *target; /* host memory that is to get its first `target_bytes` */
    size_t target_bytes;
};

/* At least `bytes`, on a device or in ordinary host memory; null without memory. */
struct skv__block *skv__block_take(struct skv__device *device, size_t bytes);

/* Host memory that devices copy to and from at full speed. */
struct skv__block *skv__block_take_pinned(size_t bytes);

/* No stream may still use it. */
void skv__block_return(struct skv__block *block);

/* In blocks that are taken now. */
uint64_t skv__allocated_bytes(const struct skv__device *device);

/* Freeing device or pinned memory waits for a collective, and so for other ranks, and the thread
 * may hold a lock that those need. Between these two, which nest, returned blocks are all kept. The
 * second frees what is too much, so call it without locks. */
void skv__pause_frees(void);
void skv__resume_frees(void);

/* Within such a pause, for one thread at a time: other threads wait if they need new device or
 * pinned memory, and this one must take none. */
void skv__lock_allocations(void);
void skv__unlock_allocations(void);

/* Bracket the devices' life. The second frees all kept blocks, unless frees are paused. */
void skv__memory_start(void);
void skv__memory_stop(void);

/* Makes a block's addresses lead to its device. SKV_ERR_INVALID if some already lead somewhere. */
skv_status skv__address_add(struct skv__block *block);
void skv__address_remove(struct skv__block *block);

/* Null for an address on the host. */
struct skv__block *skv__block_at(const void *address);

#endif
