/* Copies that the caller asks for. */
#include "runtime/device/memory.h"
#include "runtime/device/work.h"

#include <string.h>

skv_status skv__work_end_call(const char *call)
{
    struct skv__error *failure = skv__work_end();
    if (!failure)
        return SKV_OK;
    skv_status status = SKV__FAIL(failure->status, "%s: %s", call, failure->message);
    skv__error_release(failure);
    return status;
}

static skv_status locate(const char *call, const void *address, size_t bytes,
                         struct skv__device **device)
{
    const struct skv__block *block = skv__block_at(address);
    /* The caller's own allocation may go on past a wrapped tensor. */
    if (block && block->cache &&
        bytes > block->bytes - ((uintptr_t)address - (uintptr_t)block->address))
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %zu bytes at %p run past the end of device memory",
                         call, bytes, address);
    return skv__device_locate(call, address, device);
}

skv_status skv__move_now(const char *call, void *to, const void *from, size_t bytes)
{
    if (bytes == 0 || to == from)
        return SKV_OK;
    struct skv__device *to_device;
    struct skv__device *from_device;
    skv_status status = locate(call, to, bytes, &to_device);
    if (status == SKV_OK)
        status = locate(call, from, bytes, &from_device);
    if (status != SKV_OK)
        return status;

    skv__work_begin(to_device);
    bool overlaps =
        (uintptr_t)to - (uintptr_t)from < bytes || (uintptr_t)from - (uintptr_t)to < bytes;
    if (!to_device && !from_device) {
        if (skv__work_wait())
            memmove(to, from, bytes);
    } else if (overlaps) {
        void *aside = skv__work_scratch(to_device, bytes);
        skv__work_copy_between(to_device, aside, from_device, from, bytes);
        skv__work_copy_between(to_device, to, to_device, aside, bytes);
    } else {
        skv__work_copy_between(to_device, to, from_device, from, bytes);
    }
    return skv__work_end_call(call);
}

skv_status skv_copy(void *to, const void *from, size_t bytes)
{
    if (bytes > 0 && (!to || !from))
        return SKV__NULL_ARGUMENT(__func__, to ? "from" : "to");
    return skv__move_now(__func__, to, from, bytes);
}
