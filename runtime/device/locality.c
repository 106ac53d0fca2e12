#include "runtime/device/locality.h"

#include "runtime/device/driver.h"
#include "runtime/guest.h"

#include <starpu.h>

/* The whole machine, with its PCI devices. */
static bool load_topology(hwloc_topology_t *topology)
{
    if (hwloc_topology_init(topology) != 0)
        return false;
    hwloc_topology_set_type_filter(*topology, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
    struct skv__visit visit;
    skv__visit_enter(&visit);
    skv__visit_default(&visit, "HWLOC_COMPONENTS", SKV__INTRUSIVE_HWLOC_COMPONENTS);
    bool loaded = hwloc_topology_load(*topology) == 0;
    skv__visit_leave(&visit);
    if (!loaded)
        hwloc_topology_destroy(*topology);
    return loaded;
}

static void find_cpus(hwloc_topology_t topology, struct skv__device *device,
                      hwloc_const_bitmap_t share)
{
    hwloc_obj_t card = hwloc_get_pcidev_by_busidstring(topology, device->pci_address);
    hwloc_obj_t near = card ? hwloc_get_non_io_ancestor_obj(topology, card) : NULL;
    if (!near || hwloc_bitmap_list_asprintf(&device->cpus, near->cpuset) < 0)
        return;
    for (; near->parent && !hwloc_bitmap_intersects(near->cpuset, share); near = near->parent)
        device->distance++;
}

void skv__devices_find_cpus(const struct skv__placement *placement)
{
    bool has_address = false;
    for (int i = 0; i < skv__device_count(); i++)
        has_address |= *skv__device_at(i)->pci_address != '\0';
    hwloc_topology_t topology;
    if (!has_address || !load_topology(&topology))
        return;
    for (int i = 0; i < skv__device_count(); i++)
        find_cpus(topology, skv__device_at(i), placement->share);
    hwloc_topology_destroy(topology);
}

static void bind_worker(void *argument)
{
    const struct skv__placement *placement = argument;
    struct skv__device *device = skv__device_of_worker(starpu_worker_get_id());
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    if (device && cpus && !device->worker_cpus) {
        /* StarPU complains if a worker's first task does not ask for the stream. */
        device->driver->worker_stream(device);
        bool is_near =
            placement->binds && device->cpus && hwloc_bitmap_list_sscanf(cpus, device->cpus) == 0 &&
            hwloc_bitmap_and(cpus, cpus, placement->share) == 0 && !hwloc_bitmap_iszero(cpus);
        hwloc_const_bitmap_t chosen = is_near ? cpus : placement->share;
        if (hwloc_set_cpubind(placement->topology, chosen, HWLOC_CPUBIND_THREAD) == 0)
            hwloc_bitmap_list_asprintf(&device->worker_cpus, chosen);
    }
    hwloc_bitmap_free(cpus);
}

void skv__devices_bind_workers(const struct skv__placement *placement)
{
    if (skv__device_count() > 0)
        starpu_execute_on_each_worker(bind_worker, (void *)placement, STARPU_CUDA | STARPU_OPENCL);
}
