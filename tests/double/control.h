/* What a test can ask of the test double of the CUDA runtime and NCCL.
 *
 *     make -C build tests/double/run
 *     build/tests/double/run 2 build/tests/device/test_work
 *     build/tests/double/run 4 mpiexec -n 2 PROGRAM...
 *
 * The first argument is the number of GPUs. A program is built as for real ones, and does not link
 * the double. It ends the process, with a message that begins "CUDA double:", at a fault for which
 * CUDA or NCCL would give no error code.
 *
 *     CUDA_VISIBLE_DEVICES        as for CUDA, with numbers only, if the command sets it
 *     STARKV_DOUBLE_PEERS=0       no device can access another
 *     STARKV_DOUBLE_MEMORY        the MiB of each device (4096)
 *     STARKV_DOUBLE_TIME_LIMIT    the seconds after which a wait or a collective is a fault (60) */
#ifndef SKV_TESTS_DOUBLE_CONTROL_H
#define SKV_TESTS_DOUBLE_CONTROL_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

/* Every byte of new memory, on a device or pinned. It makes floats NaN and integers -1. */
#define DOUBLE_POISON 0xff

/* Work is counted when it is queued. */
enum double_counter {
    DOUBLE_CONTEXTS,
    DOUBLE_RESETS,
    DOUBLE_DEVICE_SYNCHRONIZATIONS,
    DOUBLE_STREAM_SYNCHRONIZATIONS,
    DOUBLE_DEFAULT_STREAM_USES,
    DOUBLE_ALLOCATIONS,
    DOUBLE_FREES,           /* of anything but null */
    DOUBLE_BYTES_ALLOCATED, /* now */
    DOUBLE_BYTES_PINNED,    /* now */
    DOUBLE_STREAMS,         /* now */
    DOUBLE_EVENTS,          /* now */
    DOUBLE_KERNELS,
    DOUBLE_BYTES_FROM_HOST,
    DOUBLE_BYTES_TO_HOST,
    DOUBLE_BYTES_FROM_PEERS,
    DOUBLE_BYTES_WITHIN,
    DOUBLE_PAGEABLE_COPIES,

    DOUBLE_NCCL_INITS,
    DOUBLE_NCCL_FINALIZES,
    DOUBLE_NCCL_DESTROYS,
    DOUBLE_NCCL_ABORTS,
    DOUBLE_NCCL_GROUPS, /* the outermost ones that had a collective for the device */
    DOUBLE_NCCL_REDUCES,
    DOUBLE_NCCL_BROADCASTS,
    DOUBLE_NCCL_ALL_REDUCES,
    DOUBLE_NCCL_REDUCE_SCATTERS,
    DOUBLE_NCCL_ALL_GATHERS,
    DOUBLE_NCCL_BYTES, /* of each collective's larger buffer */
    DOUBLE_COUNTERS
};

enum double_failure {
    DOUBLE_FAIL_ALLOCATION, /* cudaErrorMemoryAllocation */
    DOUBLE_FAIL_PINNING,    /* the same, from cudaHostAlloc and its like */
    DOUBLE_FAIL_LAUNCH,     /* cudaErrorLaunchOutOfResources */
    DOUBLE_FAIL_COPY,       /* cudaErrorUnknown */
    DOUBLE_FAIL_NCCL_INIT,  /* ncclSystemError */
    DOUBLE_FAIL_NCCL_CALL,  /* ncclSystemError, from the call that would queue a collective */
    DOUBLE_FAIL_COLLECTIVE, /* the collective stalls until ncclCommAbort, and from then on
                               ncclCommGetAsyncError gives this rank ncclSystemError */
    DOUBLE_FAILURES
};

enum {
    DOUBLE_ALL_DEVICES = -1
};

/* Devices have CUDA's numbers in this process. Any thread may call these. */
struct double_control {
    uint64_t (*count)(int device, enum double_counter counter);

    /* What is queued on a cudaStream_t after hold() cannot run until release(), as if it were
     * behind a long kernel. */
    void (*hold)(void *stream);
    void (*release)(void *stream);

    /* The most that may be allocated on the device. */
    void (*limit_memory)(int device, size_t bytes);

    /* Fails the nth from now in this process, once: 1 is the next, and 0 none. Returns what was
     * left of the earlier setting, which is 0 if that failure has happened. */
    unsigned (*fail)(enum double_failure failure, unsigned nth);
    /* The same, but every later one fails too, until fail() is called. */
    unsigned (*fail_from)(enum double_failure failure, unsigned nth);
};

/* Null unless the process runs on the double. */
static inline const struct double_control *double_control(void)
{
    return (const struct double_control *)dlsym(RTLD_DEFAULT, "cuda_double_control");
}

#endif
