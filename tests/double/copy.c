/* Copies and fills. A call waits for no more than CUDA promises. */
#include "tests/double/double.h"

#include <string.h>

enum {
    HOST = -1,
    ANYWHERE = -2,
    SOME_DEVICE = -3
};

/* One end of a copy, and where the caller says that it is: on that device, or one of the above. */
struct end {
    const void *address;
    int place;
};

struct copy {
    struct work work;
    void *to;
    const void *from; /* null to fill */
    int byte;
    size_t bytes;
    char staged[]; /* a pageable source, as it was at the call */
};

static bool run_copy(struct work *work)
{
    const struct copy *copy = (struct copy *)work;
    if (copy->from)
        memcpy(copy->to, copy->from, copy->bytes);
    else
        memset(copy->to, copy->byte, copy->bytes);
    return true;
}

static struct device *device_of(const struct allocation *allocation)
{
    return allocation && allocation->kind == ON_DEVICE ? allocation->device : NULL;
}

static const char *problem_with(struct end end, size_t bytes)
{
    const struct allocation *allocation = allocation_at(end.address);
    int place = device_of(allocation) ? allocation->device->ordinal : HOST;
    if (!end.address)
        return "is null";
    if (allocation && !has_room(allocation, end.address, bytes))
        return "goes beyond its allocation";
    if (end.place == SOME_DEVICE ? place == HOST : end.place != ANYWHERE && end.place != place)
        return "is not where the call says";
    return NULL;
}

static void count_copy(struct device *to, struct device *from, size_t bytes, bool is_pageable)
{
    struct device *device = to ? to : from;
    if (!device)
        return;
    device->counts[!from        ? DOUBLE_BYTES_FROM_HOST
                   : !to        ? DOUBLE_BYTES_TO_HOST
                   : to == from ? DOUBLE_BYTES_WITHIN
                                : DOUBLE_BYTES_FROM_PEERS] += bytes;
    device->counts[DOUBLE_PAGEABLE_COPIES] += is_pageable;
}

static cudaError_t queue_copy(struct end to, struct end from, size_t bytes, cudaStream_t name,
                              bool is_async)
{
    LOCKED;
    cudaStream_t stream = stream_named(name);
    if (bytes == 0)
        return cudaSuccess;
    const char *problem = problem_with(to, bytes);
    if (problem)
        return REFUSED(cudaErrorInvalidValue, "the target of %zu bytes %s", bytes, problem);
    problem = problem_with(from, bytes);
    if (problem)
        return REFUSED(cudaErrorInvalidValue, "the source of %zu bytes %s", bytes, problem);
    if ((uintptr_t)to.address - (uintptr_t)from.address + bytes - 1 < 2 * bytes - 1)
        fault("the source and the target of a copy overlap");
    if (is_due(DOUBLE_FAIL_COPY))
        return failed(cudaErrorUnknown);

    struct allocation *target = allocation_at(to.address), *source = allocation_at(from.address);
    count_copy(device_of(target), device_of(source), bytes, !target || !source);
    bool is_staged = !source && device_of(target);
    bool is_awaited = !target || (!device_of(target) && !device_of(source)) ||
                      (!is_async && !is_staged && !(device_of(target) && device_of(source)));
    struct copy *copy = zeroed(sizeof *copy + (is_staged ? bytes : 0));
    copy->work.step = run_copy;
    copy->bytes = bytes;
    copy->to = target ? use_memory(&copy->work, target, to.address) : (void *)to.address;
    copy->from = source      ? use_memory(&copy->work, source, from.address)
                 : is_staged ? memcpy(copy->staged, from.address, bytes)
                             : from.address;
    if (is_staged && !is_async)
        reach(end_of(stream), "a copy");
    struct point end = queue_work(stream, &copy->work);
    if (is_awaited)
        reach(end, "a copy");
    return cudaSuccess;
}

static struct end end_for(const void *address, enum cudaMemcpyKind kind,
                          enum cudaMemcpyKind one_way)
{
    bool is_on_device = kind == one_way || kind == cudaMemcpyDeviceToDevice;
    return (struct end){address, kind == cudaMemcpyDefault ? ANYWHERE
                                 : is_on_device            ? SOME_DEVICE
                                                           : HOST};
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    return queue_copy(end_for(to, kind, cudaMemcpyHostToDevice),
                      end_for(from, kind, cudaMemcpyDeviceToHost), bytes, stream, true);
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind)
{
    return queue_copy(end_for(to, kind, cudaMemcpyHostToDevice),
                      end_for(from, kind, cudaMemcpyDeviceToHost), bytes, NULL, false);
}

cudaError_t cudaMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device,
                                size_t bytes, cudaStream_t stream)
{
    return queue_copy((struct end){to, to_device}, (struct end){from, from_device}, bytes, stream,
                      true);
}

cudaError_t cudaMemcpyPeer(void *to, int to_device, const void *from, int from_device, size_t bytes)
{
    return cudaMemcpyPeerAsync(to, to_device, from, from_device, bytes, NULL);
}

cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t name)
{
    LOCKED;
    cudaStream_t stream = stream_named(name);
    if (bytes == 0)
        return cudaSuccess;
    const char *problem = problem_with((struct end){to, SOME_DEVICE}, bytes);
    if (problem)
        return REFUSED(cudaErrorInvalidValue, "a fill of %zu bytes %s", bytes, problem);
    struct copy *fill = zeroed(sizeof *fill);
    fill->work.step = run_copy;
    fill->to = use_from_device(&fill->work, stream->device, to, bytes, "a fill");
    fill->byte = byte;
    fill->bytes = bytes;
    queue_work(stream, &fill->work);
    return cudaSuccess;
}

cudaError_t cudaMemset(void *to, int byte, size_t bytes)
{
    return cudaMemsetAsync(to, byte, bytes, NULL);
}
