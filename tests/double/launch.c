/* What nvcc's output calls to register and launch kernels. */
#include "tests/double/twin.h"

#include <fnmatch.h>

struct CUkern_st {
    const void *function;
    const char *name;
    const struct twin *twin;
    struct CUkern_st *next;
};

struct configuration {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
};

static struct CUkern_st *kernels;
static _Thread_local struct configuration pushed;
static const struct twin *running;

static struct CUkern_st *kernel_of(const void *function)
{
    for (struct CUkern_st *kernel = kernels; kernel; kernel = kernel->next)
        if (kernel->function == function)
            return kernel;
    fault("%p is not a kernel", function);
}

static bool run_launch(struct work *work)
{
    const struct launch *launch = (struct launch *)work;
    running = launch->twin;
    running->run(launch);
    for (int i = 0; i < work->use_count; i++)
        check_margins(work->uses[i], running->name);
    return true;
}

cudaError_t cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t name)
{
    LOCKED;
    (void)shared_bytes;
    const struct CUkern_st *kernel = kernel_of(function);
    cudaStream_t stream = stream_named(name);
    if (!kernel->twin)
        fault("the kernel %s has no twin in tests/double/twins.cu", kernel->name);
    if (grid.y != 1 || grid.z != 1 || block.y != 1 || block.z != 1)
        fault("%s has a grid of several dimensions", kernel->twin->name);
    if (stream->device != current_device())
        return REFUSED(cudaErrorInvalidResourceHandle,
                       "%s is launched on a stream of device %d while device %d is current",
                       kernel->twin->name, stream->device->ordinal, current_device()->ordinal);
    if (grid.x == 0 || grid.x > INT32_MAX || block.x == 0 || block.x > 1024)
        return REFUSED(cudaErrorInvalidConfiguration, "%s has %u blocks of %u threads",
                       kernel->twin->name, grid.x, block.x);
    if (is_due(DOUBLE_FAIL_LAUNCH))
        return failed(cudaErrorLaunchOutOfResources);

    struct launch *launch = zeroed(sizeof *launch);
    *launch =
        (struct launch){{.step = run_launch}, kernel->twin, stream->device, grid.x, block.x, {0}};
    kernel->twin->capture(launch, arguments);
    stream->device->counts[DOUBLE_KERNELS]++;
    queue_work(stream, &launch->work);
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *function)
{
    LOCKED;
    current_device();
    kernel_of(function);
    *attributes = (struct cudaFuncAttributes){
        .maxThreadsPerBlock = 1024, .ptxVersion = 80, .binaryVersion = 80};
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks,
                                                                   const void *function,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned flags)
{
    (void)function, (void)threads, (void)shared_bytes, (void)flags;
    *blocks = 2;
    return cudaSuccess;
}

/* The compilers choose these names, and no header for C declares them. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

void **__cudaRegisterFatBinary(void *binary)
{
    return binary;
}

void __cudaRegisterFatBinaryEnd(void **binary)
{
    (void)binary;
}

void __cudaUnregisterFatBinary(void **binary)
{
    (void)binary;
}

char __cudaInitModule(void **binary)
{
    (void)binary;
    return 1;
}

void __cudaRegisterVar(void)
{
}

/* This runs before main(), which may still change the environment: so not LOCKED. */
void __cudaRegisterFunction(void **binary, const char *function, char *symbol, const char *name)
{
    (void)binary, (void)symbol;
    const struct twin *twin = twins;
    while (twin->name && fnmatch(twin->pattern, name, 0) != 0)
        twin++;
    struct CUkern_st *kernel = zeroed(sizeof *kernel);
    pthread_mutex_lock(&the_lock);
    *kernel = (struct CUkern_st){function, name, twin->name ? twin : NULL, kernels};
    kernels = kernel;
    pthread_mutex_unlock(&the_lock);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream)
{
    pushed = (struct configuration){grid, block, shared_bytes, stream};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes,
                                       cudaStream_t *stream)
{
    *grid = pushed.grid;
    *block = pushed.block;
    *shared_bytes = pushed.shared_bytes;
    *stream = pushed.stream;
    return cudaSuccess;
}

cudaError_t __cudaGetKernel(struct CUkern_st **kernel, const void *function)
{
    LOCKED;
    *kernel = kernel_of(function);
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(struct CUkern_st *kernel, dim3 grid, dim3 block, void **arguments,
                               size_t shared_bytes, cudaStream_t stream)
{
    return cudaLaunchKernel(kernel->function, grid, block, arguments, shared_bytes, stream);
}

/* The twins are compiled with -fsanitize=alignment. */
__attribute__((visibility("hidden"))) void __ubsan_handle_type_mismatch_v1_abort(void *where,
                                                                                 void *address)
{
    (void)where;
    fault("%s makes a misaligned access, at %p", running->name, address);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
