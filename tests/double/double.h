/* What the parts of the double share. One lock guards it all, and these functions need it held. */
#ifndef SKV_TESTS_DOUBLE_DOUBLE_H
#define SKV_TESTS_DOUBLE_DOUBLE_H

#include "tests/double/control.h"

#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- process.c ---- */

extern pthread_mutex_t the_lock;

/* Holds the lock until the end of the block. */
#define LOCKED __attribute__((cleanup(leave_double), unused)) int locked = enter_double()
int enter_double(void);
void leave_double(const int *unused);

__attribute__((noreturn, format(printf, 1, 2))) void fault(const char *format, ...);
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);
void *zeroed(size_t bytes);
long setting(const char *name, long otherwise);

double now(void);
/* Lets go of the lock for a moment. */
void nap(void);
void check_time_limit(double since, const char *what);

/* ---- error.c ---- */

/* Makes it the thread's last error. */
cudaError_t failed(cudaError_t error);
/* The same for a mistake that a correct program never makes, and so with a message. */
#define REFUSED(error, ...) (complain(__VA_ARGS__), failed(error))

/* ---- device.c ---- */

enum {
    MOST_DEVICES = 8
};

struct device {
    int ordinal;
    int physical; /* the same in all processes */
    bool has_context;
    bool can_access[MOST_DEVICES];
    size_t memory_limit;
    uint64_t counts[DOUBLE_COUNTERS];
};

void find_devices(void);
/* Null if there is no such device. */
struct device *device_at(int ordinal);
/* Gives it a context. */
struct device *used(struct device *device);
struct device *current_device(void);

/* ---- control.c ---- */

bool is_due(enum double_failure failure);

/* ---- queue.c ---- */

enum {
    MOST_USES = 24
};

/* Reached when the stream has done that many pieces of work. A null stream's always is. */
struct point {
    cudaStream_t stream;
    uint64_t ticket;
};

/* The first member of a block from zeroed(), which the queue frees. */
struct work {
    /* False if it cannot end yet, and is to be called again. Must keep the lock. */
    bool (*step)(struct work *work);
    /* Optional: whether it must run although nothing in this process waits for it. */
    bool (*is_wanted)(struct work *work);
    struct allocation *uses[MOST_USES];
    int use_count;

    struct point at;
    struct point awaited;
    uint64_t last_visit;
    struct work *next;
};

struct CUstream_st {
    struct device *device;
    bool is_blocking; /* is ordered with the default stream */
    bool is_destroyed;
    uint64_t queued, done;
    uint64_t holds, releases;
    int refusals;
    struct work *first, *last;
    cudaStream_t next;
};

cudaStream_t new_stream(struct device *device, bool is_blocking);
/* Resolves the names of default streams. A stream that does not exist is a fault. */
cudaStream_t stream_named(cudaStream_t name);
/* Where the next work on the stream could begin. */
struct point end_of(cudaStream_t stream);
struct point queue_work(cudaStream_t stream, struct work *work);
void queue_wait(cudaStream_t stream, struct point point);
void queue_host_function(cudaStream_t stream, cudaHostFn_t function, void *argument);
void discard_work(struct work *work);

bool is_reached(struct point point);
/* These run what the point depends on and nothing else. They may let go of the lock. */
bool try_to_reach(struct point point);
void reach(struct point point, const char *caller);
void drain_device(struct device *device, const char *caller);
void destroy_streams(struct device *device);

/* ---- memory.c ---- */

struct allocation {
    char *address;
    char *contents; /* the same as `address` unless it is on a device */
    size_t bytes;
    enum {
        ON_DEVICE,
        PINNED,
        REGISTERED
    } kind;
    struct device *device;
    int users;
};

/* Null for pageable memory. An address of device memory that is not allocated is a fault. */
struct allocation *allocation_at(const void *address);
bool has_room(const struct allocation *allocation, const void *address, size_t bytes);
/* Where the double itself finds the bytes. Until the work is done, freeing them is a fault. */
void *use_memory(struct work *work, struct allocation *allocation, const void *address);
/* The same for code on `device`, for which memory beyond its reach is a fault. */
void *use_from_device(struct work *work, struct device *device, const void *address, size_t bytes,
                      const char *user);
void check_margins(const struct allocation *allocation, const char *user);
void free_memory_of(struct device *device);

#ifdef __cplusplus
}
#endif

#endif
