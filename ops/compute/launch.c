#include "config.h"

#include "ops/compute/launch.h"

#include "runtime/util.h"

#include <starpu.h>

struct loaded {
    atomic_bool is_known;
    const struct skv__device_kernels *kernels; /* null if it has none */
    void *program;
};

static struct loaded loaded[STARPU_NMAXWORKERS]; /* by the device's index */
static pthread_mutex_t load_lock = PTHREAD_MUTEX_INITIALIZER;

static const struct skv__device_kernels *const kernels_of_kind[SKV_DEVICE_OPENCL + 1] = {
    NULL,
#ifdef HAVE_CUDA
    [SKV_DEVICE_CUDA] = &skv__cuda_kernels,
#endif
#ifdef HAVE_OPENCL
    [SKV_DEVICE_OPENCL] = &skv__opencl_kernels,
#endif
};

static void unload_all(void)
{
    for (size_t i = 0; i < SKV__COUNT(loaded); i++) {
        if (loaded[i].kernels)
            loaded[i].kernels->unload(loaded[i].program);
        loaded[i] = (struct loaded){0};
    }
}

static void load(struct skv__device *device, struct loaded *entry)
{
    const struct skv__device_kernels *kernels = kernels_of_kind[device->kind];
    void *stream;
    skv__at_devices_stop(unload_all);
    skv__work_begin(device);
    if (kernels && skv__work_stream(device, &stream) && !kernels->load(stream, &entry->program))
        entry->kernels = kernels;
    skv__error_release(skv__work_end());
    entry->is_known = true;
}

struct skv__device *skv__if_it_computes(struct skv__device *device)
{
    if (!device || !skv__kernels_allow_devices())
        return NULL;
    struct loaded *entry = &loaded[device->index];
    if (!entry->is_known) {
        pthread_mutex_lock(&load_lock);
        if (!entry->is_known)
            load(device, entry);
        pthread_mutex_unlock(&load_lock);
    }
    return entry->kernels ? device : NULL;
}

static bool prepare(struct skv__device *device, struct skv__launch *launch)
{
    *launch = (struct skv__launch){.program = loaded[device->index].program,
                                   .buffer_of = skv__opencl_buffer};
    return skv__work_stream(device, &launch->stream);
}

static void conclude(struct skv__device *device, const char *problem)
{
    if (problem)
        skv__work_fail(skv__error_new(SKV_ERR_SYSTEM,
                                      "a kernel did not start on device %d (%s): %s", device->index,
                                      device->name, problem));
    else
        atomic_fetch_add(&device->kernels_run, 1);
}

void skv__launch_pass(struct skv__device *device, const struct skv__pass *pass)
{
    struct skv__launch launch;
    if (prepare(device, &launch))
        conclude(device, skv__plan_pass(&launch, pass, loaded[device->index].kernels->queue));
}

void skv__launch_rows(struct skv__device *device, const struct skv__row_pass *pass)
{
    struct skv__launch launch;
    if (prepare(device, &launch))
        conclude(device, skv__plan_rows(&launch, pass, loaded[device->index].kernels->queue));
}

void skv__launch_call(struct skv__device *device, struct skv__planned_call call)
{
    struct skv__launch launch;
    if (prepare(device, &launch))
        conclude(device, loaded[device->index].kernels->queue(&launch, &call));
}

const int64_t *skv__sort_on_device(struct skv__source ids, int64_t count)
{
    struct skv__device *device = skv__if_it_computes(skv__device_of(ids.data));
    const struct skv__device_kernels *kernels = device ? loaded[device->index].kernels : NULL;
    struct skv__launch launch;
    if (!kernels || !kernels->sort || !prepare(device, &launch))
        return NULL;
    size_t bytes = (size_t)count * sizeof(int64_t);
    struct skv__id_sort sort = {count, ids, skv__work_scratch(device, bytes),
                                skv__work_scratch(device, bytes),
                                .scratch_bytes = kernels->sort_scratch_bytes(count)};
    sort.scratch = skv__work_scratch(device, sort.scratch_bytes);
    if (!prepare(device, &launch))
        return NULL;
    conclude(device, kernels->sort(&launch, &sort));
    return skv__bring_to_host(sort.positions, bytes);
}
