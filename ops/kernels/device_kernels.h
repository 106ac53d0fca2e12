/* Arithmetic on an accelerator, with the bits of the host's kernels, NaN payloads aside.
 *
 * Each function queues its work on the launch's stream and returns: null, or why it could not, in
 * text that lasts until the thread's next call. Every array is on that device, and needs the
 * alignment of its element only. The structs are the host's, and are free again at once. No count
 * is 0. Any thread may call them. */
#ifndef SKV_OPS_KERNELS_DEVICE_KERNELS_H
#define SKV_OPS_KERNELS_DEVICE_KERNELS_H

#include "ops/kernels/kernels.h"

/* In one pass on a device. */
#define SKV__MOST_DEVICE_SOURCES 8
#define SKV__MOST_DEVICE_COPIES 8

/* For i from 0 to `count`, target row to[i] gets the sum of the source rows from[starts[i]] up to
 * from[starts[i + 1]], as a pass without an optimizer forms it: a lone row is converted, to any
 * type, and no row gives zeros. With several, both arrays have one sum type. This gathers, scatters
 * and sums rows. The arrays do not overlap. */
struct skv__row_pass {
    int64_t count;
    int64_t width;             /* elements of each row that take part */
    struct skv__source source; /* its first such element */
    int64_t source_stride;     /* elements from one row to the next */
    struct skv__target target;
    int64_t target_stride;
    const int64_t *starts; /* null: starts[i] is i */
    const int64_t *from;   /* likewise; a lone row of -1 gives zeros */
    const int64_t *to;     /* likewise; no repeats */
};

/* A stable sort of int32 or int64 ids, with the position that each had. */
struct skv__id_sort {
    int64_t count;
    struct skv__source ids;
    int64_t *sorted;
    int64_t *positions;
    void *scratch; /* aligned to 256 bytes */
    size_t scratch_bytes;
};

struct skv__launch {
    void *stream;  /* a cudaStream_t of the current device, or a cl_command_queue */
    void *program; /* from `load` */
    /* OpenCL: the cl_mem that holds an address, and the offset in it. */
    void *(*buffer_of)(const void *address, size_t *offset);
};

/* Queues one kernel, as device/plan.h describes it. */
struct skv__planned_call;
typedef const char *skv__queue_call(const struct skv__launch *launch,
                                    const struct skv__planned_call *planned);

struct skv__device_kernels {
    const char *name;
    /* Prepares the stream's device, once. Fails for one that cannot give the host's bits. */
    const char *(*load)(void *stream, void **program);
    void (*unload)(void *program);

    skv__queue_call *queue;

    /* Both null in a set that cannot sort. */
    size_t (*sort_scratch_bytes)(int64_t count);
    const char *(*sort)(const struct skv__launch *launch, const struct skv__id_sort *sort);
};

/* With HAVE_CUDA and HAVE_OPENCL. */
SKV_LINKAGE const struct skv__device_kernels skv__cuda_kernels;
SKV_LINKAGE const struct skv__device_kernels skv__opencl_kernels;

#endif
