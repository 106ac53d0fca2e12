#include "runtime/placement.h"

#include "runtime/error.h"
#include "runtime/util.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

static skv_status hwloc_failed(const char *what)
{
    return SKV__FAIL(SKV_ERR_SYSTEM, "skv_runtime_create: hwloc could not %s: %s", what,
                     strerror(errno));
}

skv_status skv__placement_init(struct skv__placement *placement, struct skv__seat *seat)
{
    *placement = (struct skv__placement){.share = hwloc_bitmap_alloc()};
    if (!placement->share || hwloc_topology_init(&placement->topology) != 0)
        return SKV__NO_MEMORY("skv_runtime_create");
    hwloc_topology_t topology = placement->topology;
    /* This component learns about processors by running on each, also outside the CPU set. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (hwloc_topology_load(topology) != 0)
        return hwloc_failed("read the topology");
    /* The main thread's set: other libraries' threads may be pinned, or may predate a binding. */
    if (hwloc_get_proc_cpubind(topology, getpid(), placement->share, HWLOC_CPUBIND_THREAD) == 0 &&
        hwloc_topology_restrict(topology, placement->share, 0) != 0)
        return hwloc_failed("restrict the topology to the CPU set");
    if (hwloc_bitmap_copy(placement->share, hwloc_topology_get_topology_cpuset(topology)) != 0)
        return SKV__NO_MEMORY("skv_runtime_create");

    memset(seat, 0, sizeof *seat);
    gethostname(seat->host, sizeof seat->host - 1);
    const char *gpus = getenv("CUDA_VISIBLE_DEVICES");
    if (gpus)
        skv__append(seat->visible_gpus, sizeof seat->visible_gpus, "%s", gpus);
    hwloc_bitmap_to_ulongs(placement->share, SKV__COUNT(seat->cpus), seat->cpus);
    return SKV_OK;
}

static bool compete(const struct skv__seat *a, const struct skv__seat *b)
{
    if (strcmp(a->host, b->host) != 0)
        return false;
    for (size_t i = 0; i < SKV__COUNT(a->cpus); i++)
        if (a->cpus[i] & b->cpus[i])
            return true;
    return false;
}

skv_status skv__placement_divide(struct skv__placement *placement, const struct skv__seat *seats,
                                 int ranks, int rank, bool narrow)
{
    int competitors = 1;
    int position = 0;
    for (int other = 0; other < ranks; other++) {
        if (other != rank && compete(&seats[rank], &seats[other])) {
            competitors++;
            position += other < rank;
        }
        if (strcmp(seats[rank].host, seats[other].host) == 0 &&
            strcmp(seats[rank].visible_gpus, seats[other].visible_gpus) == 0) {
            placement->gpu_ranks++;
            placement->gpu_position += other < rank;
        }
    }

    /* Neighbouring cores share caches, so each rank takes a run of them. Hardware threads are
     * divided only when there are too few cores. */
    hwloc_topology_t topology = placement->topology;
    int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    if ((int)hwloc_get_nbobjs_by_depth(topology, depth) < competitors)
        depth = hwloc_get_type_depth(topology, HWLOC_OBJ_PU);
    int64_t units = hwloc_get_nbobjs_by_depth(topology, depth);
    int first = (int)(units * position / competitors);
    int end = (int)(units * (position + 1) / competitors);
    placement->cores = SKV__MAX(end - first, 1);

    placement->binds = narrow;
    int failed = 0;
    if (narrow) {
        hwloc_bitmap_zero(placement->share);
        for (int i = first; i < first + placement->cores; i++)
            failed |= hwloc_bitmap_or(placement->share, placement->share,
                                      hwloc_get_obj_by_depth(topology, depth, (unsigned)i)->cpuset);
    }
    if (failed || hwloc_bitmap_list_asprintf(&placement->text, placement->share) < 0)
        return SKV__NO_MEMORY("skv_runtime_create");
    return SKV_OK;
}

void skv__placement_bind(const struct skv__placement *placement, pthread_t thread)
{
    hwloc_set_thread_cpubind(placement->topology, thread, placement->share, 0);
}

void skv__placement_free(struct skv__placement *placement)
{
    free(placement->text);
    hwloc_bitmap_free(placement->share);
    if (placement->topology)
        hwloc_topology_destroy(placement->topology);
}
