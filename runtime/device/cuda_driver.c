/* The CUDA driver. StarPU's workers have enabled peer access wherever it is possible. */
#include "runtime/device/driver.h"

#include "runtime/util.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <starpu.h>
#include <stdio.h>

static const char *problem(cudaError_t status)
{
    if (status == cudaSuccess)
        return NULL;
    (void)cudaGetLastError(); /* or the caller's next check would find it */
    return cudaGetErrorString(status);
}

static int count_devices(const char **why_none)
{
    int count = 0;
    const char *why = problem(cudaGetDeviceCount(&count));
    *why_none = why ? why : "no CUDA device is visible";
    return why ? 0 : SKV__MIN(count, STARPU_MAXCUDADEVS);
}

static const char *describe(struct skv__device *device)
{
    struct cudaDeviceProp properties;
    const char *why = problem(cudaGetDeviceProperties(&properties, device->ordinal));
    if (why)
        return why;
    snprintf(device->name, sizeof device->name, "%.*s", (int)sizeof device->name - 1,
             properties.name);
    snprintf(device->pci_address, sizeof device->pci_address, "%04x:%02x:%02x.0",
             properties.pciDomainID & 0xffff, properties.pciBusID & 0xff,
             properties.pciDeviceID & 0xff);
    device->memory_bytes = properties.totalGlobalMem;
    return NULL;
}

static int (*get_current_context)(void **context);

/* The runtime has loaded the driver's library, which we do not link. */
static void find_driver_function(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *function = library ? dlsym(library, "cuCtxGetCurrent") : NULL;
    memcpy(&get_current_context, &function, sizeof function);
}

/* A thread that has not used CUDA reports device 0, and going back there would create a context on
 * a GPU that nobody has chosen. */
static bool is_in_use(int ordinal)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    for (int i = 0; i < skv__device_count(); i++)
        if (skv__device_at(i)->kind == SKV_DEVICE_CUDA && skv__device_at(i)->ordinal == ordinal)
            return true;
    pthread_once(&once, find_driver_function);
    void *context;
    return ordinal != 0 || !get_current_context || get_current_context(&context) != 0 || context;
}

static const char *enter(struct skv__device *device, int *before)
{
    int current;
    if (*before == SKV__NO_DEVICE_ENTERED && !problem(cudaGetDevice(&current)))
        *before = is_in_use(current) ? current : device->ordinal;
    return problem(cudaSetDevice(device->ordinal));
}

static void leave(int before)
{
    if (before != SKV__NO_DEVICE_ENTERED)
        problem(cudaSetDevice(before));
}

/* Runs one of the four functions below with the block's device current. */
static bool on_its_device(struct skv__block *block, cudaError_t (*action)(struct skv__block *))
{
    int before = SKV__NO_DEVICE_ENTERED;
    bool done = !enter(block->device, &before) && !problem(action(block));
    leave(before);
    return done;
}

static cudaError_t get_memory(struct skv__block *block)
{
    return cudaMalloc(&block->address, block->bytes);
}

static cudaError_t free_memory(struct skv__block *block)
{
    return cudaFree(block->address);
}

static cudaError_t get_pinned(struct skv__block *block)
{
    return cudaHostAlloc(&block->address, block->bytes, cudaHostAllocPortable);
}

static cudaError_t free_pinned(struct skv__block *block)
{
    return cudaFreeHost(block->address);
}

static bool allocate(struct skv__block *block)
{
    return on_its_device(block, get_memory);
}

static void release(struct skv__block *block)
{
    on_its_device(block, free_memory);
}

static bool allocate_pinned(struct skv__block *block)
{
    return on_its_device(block, get_pinned);
}

static void release_pinned(struct skv__block *block)
{
    on_its_device(block, free_pinned);
}

static void *worker_stream(struct skv__device *device)
{
    (void)device;
    return starpu_cuda_get_local_stream();
}

static const char *open_stream(struct skv__device *device, void **stream)
{
    (void)device;
    cudaStream_t opened = NULL;
    cudaError_t status = cudaStreamCreateWithFlags(&opened, cudaStreamNonBlocking);
    *stream = opened;
    return problem(status);
}

static void close_stream(struct skv__device *device, void *stream)
{
    int before = SKV__NO_DEVICE_ENTERED;
    if (!enter(device, &before))
        problem(cudaStreamDestroy(stream));
    leave(before);
}

static const char *copy(void *stream, struct skv__location to, struct skv__location from,
                        size_t bytes)
{
    if (to.device && from.device && to.device != from.device)
        return problem(cudaMemcpyPeerAsync(to.address, to.device->ordinal, from.address,
                                           from.device->ordinal, bytes, stream));
    enum cudaMemcpyKind kind = !from.device ? cudaMemcpyHostToDevice
                               : !to.device ? cudaMemcpyDeviceToHost
                                            : cudaMemcpyDeviceToDevice;
    return problem(cudaMemcpyAsync(to.address, from.address, bytes, kind, stream));
}

static const char *zero(void *stream, void *to, size_t bytes)
{
    return problem(cudaMemsetAsync(to, 0, bytes, stream));
}

static const char *wait_for(void *stream)
{
    return problem(cudaStreamSynchronize(stream));
}

static const char *record_event(void *stream, void **event)
{
    cudaEvent_t created;
    const char *why = problem(cudaEventCreateWithFlags(&created, cudaEventDisableTiming));
    if (why)
        return why;
    why = problem(cudaEventRecord(created, stream));
    if (why)
        problem(cudaEventDestroy(created));
    else
        *event = created;
    return why;
}

static const char *query_event(void *event, bool *has_passed)
{
    cudaError_t status = cudaEventQuery(event);
    *has_passed = status == cudaSuccess;
    return status == cudaErrorNotReady ? NULL : problem(status);
}

static const char *await_event(void *stream, void *event)
{
    return problem(cudaStreamWaitEvent(stream, event, 0));
}

static void free_event(void *event)
{
    problem(cudaEventDestroy(event));
}

static int owner(struct skv__device *any, const void *address)
{
    int before = SKV__NO_DEVICE_ENTERED;
    struct cudaPointerAttributes attributes;
    bool is_known =
        !enter(any, &before) && !problem(cudaPointerGetAttributes(&attributes, address));
    leave(before);
    return is_known && attributes.type == cudaMemoryTypeDevice ? attributes.device : -1;
}

const struct skv__driver skv__cuda_driver = {
    .name = "CUDA",
    .copies_between_devices = true,
    .count = count_devices,
    .describe = describe,
    .enter = enter,
    .leave = leave,
    .allocate = allocate,
    .release = release,
    .allocate_pinned = allocate_pinned,
    .release_pinned = release_pinned,
    .worker_stream = worker_stream,
    .open_stream = open_stream,
    .close_stream = close_stream,
    .copy = copy,
    .zero = zero,
    .wait = wait_for,
    .record_event = record_event,
    .query_event = query_event,
    .await_event = await_event,
    .free_event = free_event,
    .owner = owner,
};
