/* What differs between CUDA and OpenCL. A function that gives text gives null, or why it failed. */
#ifndef SKV_RUNTIME_DEVICE_DRIVER_H
#define SKV_RUNTIME_DEVICE_DRIVER_H

#include "runtime/device/memory.h"

#define SKV__NO_DEVICE_ENTERED (-1)

/* One end of a copy. */
struct skv__location {
    struct skv__device *device;
    void *address;
};

struct skv__driver {
    const char *name;
    bool copies_between_devices;

    /* Of all devices that StarPU will see. With none, `*why_none` says why. */
    int (*count)(const char **why_none);
    /* Fills in the name, the memory and the PCI address. */
    const char *(*describe)(struct skv__device *device);

    /* Makes the device this thread's current one, which streams and events need. `*before` starts
     * as SKV__NO_DEVICE_ENTERED, and keeps what the first call replaced for `leave`. */
    const char *(*enter)(struct skv__device *device, int *before);
    void (*leave)(int before);

    /* For a block with its device and size: memory on the device, or pinned on the host. */
    bool (*allocate)(struct skv__block *block);
    void (*release)(struct skv__block *block);
    bool (*allocate_pinned)(struct skv__block *block); /* null: host memory is not pinned */
    void (*release_pinned)(struct skv__block *block);

    void *(*worker_stream)(struct skv__device *device); /* on its worker */
    const char *(*open_stream)(struct skv__device *device, void **stream);
    void (*close_stream)(struct skv__device *device, void *stream);

    /* Host memory must stay as it is until the stream has got that far. */
    const char *(*copy)(void *stream, struct skv__location to, struct skv__location from,
                        size_t bytes);
    const char *(*zero)(void *stream, void *to, size_t bytes);
    const char *(*wait)(void *stream);

    /* The rest is for the caller's own streams and memory, and only CUDA has it. */
    const char *(*record_event)(void *stream, void **event);
    const char *(*query_event)(void *event, bool *has_passed);
    const char *(*await_event)(void *stream, void *event);
    void (*free_event)(void *event);
    /* The ordinal of the device that holds the address, or -1. */
    int (*owner)(struct skv__device *any, const void *address);
};

/* With HAVE_CUDA and HAVE_OPENCL. */
extern const struct skv__driver skv__cuda_driver;
extern const struct skv__driver skv__opencl_driver;

/* Null if this build has none. */
const struct skv__driver *skv__driver_of(skv_device_kind kind);

/* Streams beside StarPU's, each for one user at a time. The device must be current. */
struct skv__side_stream {
    void *stream;
    struct skv__side_stream *next;
};

const char *skv__side_stream_take(struct skv__device *device, struct skv__side_stream **side);
void skv__side_stream_return(struct skv__device *device, struct skv__side_stream *side);

#endif
