/* Error codes, and the functions that the double lacks. */
#include "tests/double/double.h"

static _Thread_local cudaError_t last_error;

cudaError_t failed(cudaError_t error)
{
    return last_error = error;
}

cudaError_t cudaPeekAtLastError(void)
{
    return last_error;
}

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error)
{
    switch (error) {
    case cudaSuccess:
        return "no error";
    case cudaErrorInvalidValue:
        return "invalid argument";
    case cudaErrorMemoryAllocation:
        return "out of memory";
    case cudaErrorInvalidConfiguration:
        return "invalid configuration argument";
    case cudaErrorNoDevice:
        return "no CUDA-capable device is detected";
    case cudaErrorInvalidDevice:
        return "invalid device ordinal";
    case cudaErrorInvalidResourceHandle:
        return "invalid resource handle";
    case cudaErrorNotReady:
        return "device not ready";
    case cudaErrorLaunchOutOfResources:
        return "too many resources requested for launch";
    default:
        return "unknown error";
    }
}

/* StarPU imports these, but StarKV never makes it call them. A call of any other function that is
 * missing ends the process too, with the dynamic linker's message. */
#define MISSING(name)                                                                              \
    void missing_##name(void) __asm__(#name);                                                      \
    void missing_##name(void)                                                                      \
    {                                                                                              \
        fault("there is no " #name);                                                               \
    }

MISSING(cudaMemcpy2D)
MISSING(cudaMemcpy2DAsync)
MISSING(cudaMemcpy3DPeer)
MISSING(cudaMemcpy3DPeerAsync)
