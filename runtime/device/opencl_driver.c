/* The OpenCL driver, on StarPU's contexts. A buffer's addresses are a range of unmapped pages. */
#include "runtime/device/driver.h"

#include "runtime/util.h"

#include <starpu.h>
#include <stdio.h>
#include <sys/mman.h>

/* StarPU's limit. */
#define MOST_PLATFORMS 4

static const char *problem(cl_int status)
{
    return status == CL_SUCCESS ? NULL : starpu_opencl_error_string(status);
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && strtol(value, NULL, 10) > 0;
}

/* As StarPU counts them. */
static int count_devices(const char **why_none)
{
    cl_device_type types = CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR;
    if (is_set("STARPU_OPENCL_ON_CPUS"))
        types |= CL_DEVICE_TYPE_CPU;
    if (is_set("STARPU_OPENCL_ONLY_ON_CPUS"))
        types = CL_DEVICE_TYPE_CPU;
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint platform_count;
    if (clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
        platform_count = 0;
    cl_uint total = 0;
    for (cl_uint i = 0; i < SKV__MIN(platform_count, MOST_PLATFORMS); i++) {
        char name[1024];
        cl_uint count;
        if (clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL) ==
                CL_SUCCESS &&
            strcmp(name, "SOCL Platform") != 0 &&
            clGetDeviceIDs(platforms[i], types, 0, NULL, &count) == CL_SUCCESS)
            total += count;
    }
    *why_none =
        platform_count ? "no OpenCL platform has a device" : "no OpenCL driver is installed";
    return (int)SKV__MIN(total, STARPU_MAXOPENCLDEVS);
}

static cl_device_id id_of(const struct skv__device *device)
{
    cl_device_id id;
    starpu_opencl_get_device(device->ordinal, &id);
    return id;
}

static cl_context context_of(const struct skv__device *device)
{
    cl_context context;
    starpu_opencl_get_context(device->ordinal, &context);
    return context;
}

static void find_pci_address(struct skv__device *device)
{
#ifdef CL_DEVICE_PCI_BUS_INFO_KHR
    char extensions[8192] = "";
    cl_device_pci_bus_info_khr pci;
    clGetDeviceInfo(id_of(device), CL_DEVICE_EXTENSIONS, sizeof extensions, extensions, NULL);
    if (strstr(extensions, "cl_khr_pci_bus_info") &&
        clGetDeviceInfo(id_of(device), CL_DEVICE_PCI_BUS_INFO_KHR, sizeof pci, &pci, NULL) ==
            CL_SUCCESS)
        snprintf(device->pci_address, sizeof device->pci_address, "%04x:%02x:%02x.%x",
                 pci.pci_domain & 0xffff, pci.pci_bus & 0xff, pci.pci_device & 0xff,
                 pci.pci_function & 0xf);
#else
    (void)device;
#endif
}

static const char *describe(struct skv__device *device)
{
    char name[1024] = "";
    cl_ulong bytes = 0;
    cl_int status = clGetDeviceInfo(id_of(device), CL_DEVICE_NAME, sizeof name, name, NULL);
    if (status == CL_SUCCESS)
        status =
            clGetDeviceInfo(id_of(device), CL_DEVICE_GLOBAL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    snprintf(device->name, sizeof device->name, "%.*s", (int)sizeof device->name - 1, name);
    device->memory_bytes = bytes;
    find_pci_address(device);
    return problem(status);
}

static bool allocate(struct skv__block *block)
{
    block->address =
        mmap(NULL, block->bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block->address == MAP_FAILED)
        return false;
    block->handle =
        clCreateBuffer(context_of(block->device), CL_MEM_READ_WRITE, block->bytes, NULL, NULL);
    if (!block->handle)
        munmap(block->address, block->bytes);
    return block->handle != NULL;
}

static void release(struct skv__block *block)
{
    clReleaseMemObject(block->handle);
    munmap(block->address, block->bytes);
}

static void *worker_stream(struct skv__device *device)
{
    cl_command_queue queue;
    starpu_opencl_get_queue(device->ordinal, &queue);
    return queue;
}

static const char *open_stream(struct skv__device *device, void **stream)
{
    cl_int status;
    *stream = clCreateCommandQueue(context_of(device), id_of(device), 0, &status);
    return problem(status);
}

static void close_stream(struct skv__device *device, void *stream)
{
    (void)device;
    clReleaseCommandQueue(stream);
}

static const char *copy(void *stream, struct skv__location to, struct skv__location from,
                        size_t bytes)
{
    size_t to_offset = 0;
    size_t from_offset = 0;
    cl_mem target = to.device ? skv__opencl_buffer(to.address, &to_offset) : NULL;
    cl_mem source = from.device ? skv__opencl_buffer(from.address, &from_offset) : NULL;
    if (!from.device)
        return problem(clEnqueueWriteBuffer(stream, target, CL_FALSE, to_offset, bytes,
                                            from.address, 0, NULL, NULL));
    if (!to.device)
        return problem(clEnqueueReadBuffer(stream, source, CL_FALSE, from_offset, bytes, to.address,
                                           0, NULL, NULL));
    return problem(
        clEnqueueCopyBuffer(stream, source, target, from_offset, to_offset, bytes, 0, NULL, NULL));
}

static const char *zero(void *stream, void *to, size_t bytes)
{
    static const char zeros[128];
    size_t offset;
    cl_mem target = skv__opencl_buffer(to, &offset);
    /* The longest pattern that fits is the fastest. */
    size_t pattern = sizeof zeros;
    while ((offset | bytes) % pattern != 0)
        pattern /= 2;
    return problem(
        clEnqueueFillBuffer(stream, target, zeros, pattern, offset, bytes, 0, NULL, NULL));
}

static const char *wait_for(void *stream)
{
    return problem(clFinish(stream));
}

const struct skv__driver skv__opencl_driver = {
    .name = "OpenCL",
    .count = count_devices,
    .describe = describe,
    .allocate = allocate,
    .release = release,
    .worker_stream = worker_stream,
    .open_stream = open_stream,
    .close_stream = close_stream,
    .copy = copy,
    .zero = zero,
    .wait = wait_for,
};
