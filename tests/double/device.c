/* The devices, their contexts and their peers. */
#include "tests/double/double.h"

#include <stdio.h>
#include <stdlib.h>

static struct device devices[MOST_DEVICES];
static int device_count;
static size_t memory_bytes;
static bool have_peers;

static _Thread_local int current;
static _Thread_local bool has_current_context;

static bool add_device(long physical, long installed)
{
    if (physical < 0 || physical >= installed)
        return false;
    for (int i = 0; i < device_count; i++)
        if (devices[i].physical == physical)
            return false;
    devices[device_count] = (struct device){
        .ordinal = device_count, .physical = (int)physical, .memory_limit = memory_bytes};
    device_count++;
    return true;
}

void find_devices(void)
{
    long installed = setting("STARKV_DOUBLE_DEVICES", 1);
    if (installed > MOST_DEVICES)
        fault("there can be %d devices at most", MOST_DEVICES);
    memory_bytes = (size_t)setting("STARKV_DOUBLE_MEMORY", 4096) << 20;
    have_peers = setting("STARKV_DOUBLE_PEERS", 1);

    /* As in CUDA, the list ends before its first bad entry. */
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    for (const char *entry = visible ? visible : "0,1,2,3,4,5,6,7"; *entry;) {
        char *end;
        long physical = strtol(entry, &end, 10);
        if (end == entry || !add_device(physical, installed))
            break;
        entry = end + (*end == ',');
    }
}

struct device *device_at(int ordinal)
{
    return ordinal >= 0 && ordinal < device_count ? &devices[ordinal] : NULL;
}

struct device *used(struct device *device)
{
    device->counts[DOUBLE_CONTEXTS] += !device->has_context;
    device->has_context = true;
    return device;
}

struct device *current_device(void)
{
    if (device_count == 0)
        fault("a call needs a device, and there is none");
    has_current_context = true;
    return used(&devices[current]);
}

static cudaError_t no_such_device(void)
{
    return failed(device_count ? cudaErrorInvalidDevice : cudaErrorNoDevice);
}

cudaError_t cudaGetDeviceCount(int *count)
{
    LOCKED;
    *count = device_count;
    return device_count ? cudaSuccess : no_such_device();
}

cudaError_t cudaGetDevice(int *device)
{
    LOCKED;
    *device = current;
    return device_count ? cudaSuccess : no_such_device();
}

cudaError_t cudaSetDevice(int device)
{
    LOCKED;
    if (!device_at(device))
        return no_such_device();
    current = device;
    current_device();
    return cudaSuccess;
}

/* From the driver's library. */
int cuCtxGetCurrent(void **context);
int cuCtxGetCurrent(void **context)
{
    *context = has_current_context ? &devices[current] : NULL;
    return 0;
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version)
{
    return cudaRuntimeGetVersion(version);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
    LOCKED;
    if (!device_at(device))
        return no_such_device();
    *properties = (struct cudaDeviceProp){.name = "Test double",
                                          .uuid = {{'d', (char)devices[device].physical}},
                                          .totalGlobalMem = memory_bytes,
                                          .major = 8,
                                          .multiProcessorCount = 4,
                                          .warpSize = 32,
                                          .maxThreadsPerBlock = 1024,
                                          .concurrentKernels = 1,
                                          .asyncEngineCount = 2,
                                          .unifiedAddressing = 1,
                                          .pciBusID = 0xd0 + devices[device].physical};
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device)
{
    struct cudaDeviceProp properties = {0};
    cudaError_t error = cudaGetDeviceProperties(&properties, device);
    if (error != cudaSuccess)
        return error;
    if (attribute == cudaDevAttrMultiProcessorCount)
        *value = properties.multiProcessorCount;
    else if (attribute == cudaDevAttrComputeCapabilityMajor)
        *value = properties.major;
    else if (attribute == cudaDevAttrComputeCapabilityMinor)
        *value = properties.minor;
    else
        fault("there is no device attribute %d", attribute);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char *text, int length, int device)
{
    struct cudaDeviceProp properties = {0};
    cudaError_t error = cudaGetDeviceProperties(&properties, device);
    if (error == cudaSuccess)
        snprintf(text, (size_t)length, "0000:%02X:00.0", properties.pciBusID);
    return error;
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer)
{
    LOCKED;
    if (!device_at(device) || !device_at(peer))
        return no_such_device();
    *can = have_peers && device != peer;
    return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags)
{
    LOCKED;
    (void)flags;
    if (!device_at(peer) || peer == current)
        return no_such_device();
    if (!have_peers)
        return failed(cudaErrorPeerAccessUnsupported);
    if (current_device()->can_access[peer])
        return failed(cudaErrorPeerAccessAlreadyEnabled);
    current_device()->can_access[used(&devices[peer])->ordinal] = true;
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize(void)
{
    LOCKED;
    current_device()->counts[DOUBLE_DEVICE_SYNCHRONIZATIONS]++;
    drain_device(current_device(), __func__);
    return cudaSuccess;
}

cudaError_t cudaDeviceReset(void)
{
    LOCKED;
    struct device *device = device_at(current);
    if (!device)
        return no_such_device();
    device->counts[DOUBLE_RESETS]++;
    drain_device(device, __func__);
    destroy_streams(device);
    free_memory_of(device);
    for (int peer = 0; peer < device_count; peer++)
        device->can_access[peer] = devices[peer].can_access[current] = false;
    device->has_context = false;
    return cudaSuccess;
}
