/* The process's accelerators, which are StarPU's, and their memory.
 *
 * Every array has an address that is unique in the process, so code passes plain pointers and asks
 * where they lead. CUDA sees to that itself; an OpenCL buffer gets a range of unmapped addresses.
 * A null device is the host. Thread-safe. */
#ifndef SKV_RUNTIME_DEVICE_DEVICE_H
#define SKV_RUNTIME_DEVICE_DEVICE_H

#include <starkv/device.h>

#include <stdatomic.h>

struct skv__driver;
struct skv__placement;
struct starpu_task;

struct skv__device {
    int index;
    skv_device_kind kind;
    int ordinal;
    int worker;
    unsigned memory_node;
    const struct skv__driver *driver;
    char name[128];
    uint64_t memory_bytes;
    int distance; /* from this rank's cores, by hwloc: 0 on their NUMA node, or if unknown */
    char pci_address[16]; /* such as "0000:3b:00.0"; empty if unknown */
    char *cpus;           /* near it; null if unknown */
    char *worker_cpus;    /* null unless we have bound its worker */

    atomic_uint_fast64_t tasks_run;
    atomic_uint_fast64_t kernels_run; /* counted by whoever launches one */
    atomic_uint_fast64_t bytes_from_host;
    atomic_uint_fast64_t bytes_to_host;
    atomic_uint_fast64_t bytes_from_peers;
};

/* Constant while a runtime lives. */
int skv__device_count(void);
struct skv__device *skv__device_at(int index);

/* Where the address leads: into an allocation below, into a wrapped tensor, or else to the host.
 * Costs one load in a process that has no devices. */
struct skv__device *skv__device_of(const void *address);

/* On a device, not on the host. Aligned to 256 bytes, and not cleared; null without memory. Freed
 * memory is kept for reuse, because giving it back to CUDA would synchronise the device. */
void *skv__device_alloc(struct skv__device *device, size_t bytes);

/* Null is allowed. Inside work, it takes effect once what the work has queued has ended. */
void skv__device_free(void *address);

/* For OpenCL kernels: the cl_mem that holds the address, and the offset in it. */
void *skv__opencl_buffer(const void *address, size_t *offset);

/* Calls `release` before the devices stop, for what a higher layer keeps for each. Once for each
 * function, however often it is named. */
void skv__at_devices_stop(void (*release)(void));

/* ---- For the rest of runtime/ ---- */

/* Once for each runtime, one at a time, while StarPU runs. The first start finds the devices. */
skv_status skv__devices_start(const struct skv__placement *placement);
void skv__devices_stop(void);

/* Turns the caller's number, which may be SKV_HOST, into a device. */
skv_status skv__device_by_number(const char *call, int number, struct skv__device **device);

/* Gives the first CUDA device, or fails and says why there is none. */
skv_status skv__need_cuda(const char *call, struct skv__device **first);

/* Why this build cannot drive that kind; null if it can. */
const char *skv__why_not_built(skv_device_kind kind);

/* Null if the memory node, or the worker, is not a device's. */
struct skv__device *skv__device_of_node(unsigned node);
struct skv__device *skv__device_of_worker(int worker);

/* As skv__device_of(), for an address of the caller's, which CUDA may know though we do not. Fails
 * for a GPU that is not one of ours. */
skv_status skv__device_locate(const char *call, const void *address, struct skv__device **device);

/* Lets no other worker take the task. It still passes through the scheduling policy. */
void skv__device_reserve(const struct skv__device *device, struct starpu_task *task);

void skv__device_count_copy(struct skv__device *to, struct skv__device *from, size_t bytes);

#endif
