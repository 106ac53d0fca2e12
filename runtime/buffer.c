#include "runtime/buffer.h"

#include "runtime/device/memory.h"
#include "runtime/policy.h"

#include <errno.h>
#include <pthread.h>

/* One for each memory node. */
struct buffer {
    uintptr_t address; /* as StarPU has it: for OpenCL a cl_mem */
    size_t bytes;
    struct skv__block *block; /* of a copy that we have allocated */
};

#if STARPU_MAJOR_VERSION == 1 && STARPU_MINOR_VERSION < 4
typedef unsigned home_node_type;
#else
typedef int home_node_type;
#endif

static void register_buffer(starpu_data_handle_t handle, home_node_type home, void *interface)
{
    const struct buffer *original = interface;
    for (unsigned node = 0; node < STARPU_MAXNODES; node++) {
        struct buffer *buffer = starpu_data_get_interface_on_node(handle, node);
        *buffer =
            (struct buffer){node == (unsigned)home ? original->address : 0, original->bytes, NULL};
    }
}

/* A device may refuse an empty allocation. */
static size_t allocated_bytes(const struct buffer *buffer)
{
    return buffer->bytes ? buffer->bytes : 1;
}

static uintptr_t address_for_starpu(const struct skv__block *block, void *address)
{
    return (uintptr_t)(block && block->handle ? block->handle : address);
}

/* From our caches, because StarPU's may grow to most of a device's memory. */
static starpu_ssize_t allocate_buffer(void *interface, unsigned node)
{
    struct buffer *buffer = interface;
    struct skv__device *device = skv__device_of_node(node);
    size_t bytes = allocated_bytes(buffer);
    if (device || node == STARPU_MAIN_RAM) {
        buffer->block = device ? skv__block_take(device, bytes) : skv__block_take_pinned(bytes);
        buffer->address =
            buffer->block ? address_for_starpu(buffer->block, buffer->block->address) : 0;
    } else {
        buffer->address = starpu_malloc_on_node(node, bytes);
    }
    return buffer->address ? (starpu_ssize_t)buffer->bytes : -ENOMEM;
}

static void free_buffer(void *interface, unsigned node)
{
    struct buffer *buffer = interface;
    if (buffer->block)
        skv__block_return(buffer->block);
    else
        starpu_free_on_node(node, buffer->address, allocated_bytes(buffer));
    *buffer = (struct buffer){.bytes = buffer->bytes};
}

static int copy_buffer(void *from, unsigned from_node, void *to, unsigned to_node, void *async)
{
    const struct buffer *source = from;
    const struct buffer *target = to;
    /* StarPU frees the CUDA event of a copy only if it has had to wait for it. */
    bool has_event = async && (starpu_node_get_kind(from_node) == STARPU_CUDA_RAM ||
                               starpu_node_get_kind(to_node) == STARPU_CUDA_RAM);
    skv__policy_expect_copy();
    if (source->bytes == 0)
        return has_event ? -EAGAIN : 0;
    skv__device_count_copy(skv__device_of_node(to_node), skv__device_of_node(from_node),
                           source->bytes);
    return starpu_interface_copy(source->address, 0, from_node, target->address, 0, to_node,
                                 source->bytes, async);
}

static size_t handle_bytes(starpu_data_handle_t handle)
{
    return skv_buffer_bytes(starpu_data_get_interface_on_node(handle, STARPU_MAIN_RAM));
}

static uint32_t footprint(starpu_data_handle_t handle)
{
    size_t bytes = handle_bytes(handle);
    return starpu_hash_crc32c_be_n(&bytes, sizeof bytes, 0);
}

static int same_size(void *a, void *b)
{
    return skv_buffer_bytes(a) == skv_buffer_bytes(b);
}

static const struct starpu_data_copy_methods copy_methods = {.any_to_any = copy_buffer};

static struct starpu_data_interface_ops buffer_ops = {
    .register_data_handle = register_buffer,
    .allocate_data_on_node = allocate_buffer,
    .free_data_on_node = free_buffer,
    .copy_methods = &copy_methods,
    .get_size = handle_bytes,
    .footprint = footprint,
    .compare = same_size,
    .interface_size = sizeof(struct buffer),
    .dontcache = 1,
    .name = "starkv_buffer",
};

static void choose_interface_id(void)
{
    buffer_ops.interfaceid = starpu_data_interface_get_next_id();
}

starpu_data_handle_t skv__buffer_register(void *data, size_t bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_interface_id);
    const struct skv__block *block = bytes > 0 ? skv__block_at(data) : NULL;
    struct buffer buffer = {address_for_starpu(block, data), bytes, NULL};
    starpu_data_handle_t handle;
    /* StarPU grows its table of interfaces here, with no lock, after each of its starts. */
    static pthread_mutex_t registering = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&registering);
    starpu_data_register(&handle, block ? (int)block->device->memory_node : STARPU_MAIN_RAM,
                         &buffer, &buffer_ops);
    pthread_mutex_unlock(&registering);
    /* The caller's StarPU may have another default. */
    starpu_data_set_sequential_consistency_flag(handle, 1);
    return handle;
}

void *skv_buffer_data(const void *buffer)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): StarPU's allocator deals in integers
    return buffer ? (void *)((const struct buffer *)buffer)->address : NULL;
}

size_t skv_buffer_bytes(const void *buffer)
{
    return buffer ? ((const struct buffer *)buffer)->bytes : 0;
}
