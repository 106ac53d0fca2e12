/* What this build of the library has. */
#include "config.h"

#include "runtime/device/device.h"
#include "runtime/sized.h"

#include <starkv/runtime.h>

#include <starpu.h>

#define TEXT(value) #value
#define VERSION_TEXT(major, minor, release) TEXT(major) "." TEXT(minor) "." TEXT(release)

const char *skv_version(void)
{
    return PACKAGE_VERSION;
}

skv_status skv_build_describe(skv_build_info *info)
{
    skv_build_info ours = {
        .starpu_version =
            VERSION_TEXT(STARPU_MAJOR_VERSION, STARPU_MINOR_VERSION, STARPU_RELEASE_VERSION),
        .most_cpu_workers = STARPU_MAXCPUS,
        .most_memory_nodes = STARPU_MAXNODES,
#ifdef HAVE_CUDA
        .most_cuda_devices = STARPU_MAXCUDADEVS,
#endif
#ifdef HAVE_OPENCL
        .most_opencl_devices = STARPU_MAXOPENCLDEVS,
#endif
#ifndef HAVE_MPI
        .why_no_mpi = "StarKV was configured --without-mpi",
#endif
#ifndef HAVE_NCCL
        .why_no_nccl = WHY_NO_NCCL,
#endif
        .why_no_cuda = skv__why_not_built(SKV_DEVICE_CUDA),
        .why_no_opencl = skv__why_not_built(SKV_DEVICE_OPENCL),
    };
    return skv__sized_write(__func__, info, &ours, sizeof ours);
}
