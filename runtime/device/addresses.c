/* Which device an address leads to. */
#include "runtime/device/memory.h"

#include <pthread.h>
#include <search.h>

static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static void *blocks;
static atomic_size_t block_count;

/* Overlapping blocks compare as equal. */
static int compare_blocks(const void *left, const void *right)
{
    const struct skv__block *a = left;
    const struct skv__block *b = right;
    uintptr_t a_start = (uintptr_t)a->address;
    uintptr_t b_start = (uintptr_t)b->address;
    if (a_start < b_start)
        return b_start - a_start >= a->bytes ? -1 : 0;
    return a_start - b_start >= b->bytes;
}

skv_status skv__address_add(struct skv__block *block)
{
    pthread_rwlock_wrlock(&lock);
    struct skv__block **found = tsearch(block, &blocks, compare_blocks);
    skv_status status = !found ? SKV_ERR_NO_MEMORY : *found == block ? SKV_OK : SKV_ERR_INVALID;
    block_count += status == SKV_OK;
    pthread_rwlock_unlock(&lock);
    return status;
}

void skv__address_remove(struct skv__block *block)
{
    pthread_rwlock_wrlock(&lock);
    tdelete(block, &blocks, compare_blocks);
    block_count--;
    pthread_rwlock_unlock(&lock);
}

struct skv__block *skv__block_at(const void *address)
{
    if (block_count == 0)
        return NULL;
    struct skv__block byte = {.address = (void *)address, .bytes = 1};
    pthread_rwlock_rdlock(&lock);
    struct skv__block **found = tfind(&byte, &blocks, compare_blocks);
    struct skv__block *block = found ? *found : NULL;
    pthread_rwlock_unlock(&lock);
    return block;
}

struct skv__device *skv__device_of(const void *address)
{
    const struct skv__block *block = skv__block_at(address);
    return block ? block->device : NULL;
}

void *skv__opencl_buffer(const void *address, size_t *offset)
{
    const struct skv__block *block = skv__block_at(address);
    *offset = block ? (uintptr_t)address - (uintptr_t)block->address : 0;
    return block ? block->handle : NULL;
}
