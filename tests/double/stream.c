/* CUDA's functions for streams and events. */
#include "tests/double/double.h"

#include <stdlib.h>

enum {
    REFUSALS = 2, /* queries that fail before one runs the work */
    HIGHEST_PRIORITY = -5,
    EVENT_MARK = 0x65766e74
};

struct CUevent_st {
    int mark;
    struct device *device;
    uint64_t resets; /* of the device, when it was made */
    bool has_timing;
    struct point point;
    int refusals;
    struct stamp *stamp; /* until its time is known */
    double time;
};

/* Work that tells an event the time. */
struct stamp {
    struct work work;
    cudaEvent_t event;
};

static cudaError_t query(struct point point, int *refusals)
{
    if (!is_reached(point) && (++*refusals <= REFUSALS || !try_to_reach(point)))
        return cudaErrorNotReady;
    *refusals = 0;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    if (least)
        *least = 0;
    if (greatest)
        *greatest = HIGHEST_PRIORITY;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority)
{
    LOCKED;
    (void)priority;
    *stream = new_stream(current_device(), !(flags & cudaStreamNonBlocking));
    current_device()->counts[DOUBLE_STREAMS]++;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t *stream)
{
    return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    LOCKED;
    if (stream_named(stream) != stream)
        return failed(cudaErrorInvalidResourceHandle);
    stream->is_destroyed = true;
    stream->device->counts[DOUBLE_STREAMS]--;
    return cudaSuccess;
}

#if CUDART_VERSION >= 12080
cudaError_t cudaStreamGetDevice(cudaStream_t stream, int *device)
{
    LOCKED;
    *device = stream_named(stream)->device->ordinal;
    return cudaSuccess;
}
#endif

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
    LOCKED;
    stream_named(stream);
    *status = cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t name)
{
    LOCKED;
    cudaStream_t stream = stream_named(name);
    return query(end_of(stream), &stream->refusals);
}

cudaError_t cudaStreamSynchronize(cudaStream_t name)
{
    LOCKED;
    cudaStream_t stream = stream_named(name);
    stream->device->counts[DOUBLE_STREAM_SYNCHRONIZATIONS]++;
    reach(end_of(stream), __func__);
    return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *argument)
{
    LOCKED;
    queue_host_function(stream_named(stream), function, argument);
    return cudaSuccess;
}

static cudaEvent_t checked(cudaEvent_t event)
{
    if (!event || event->mark != EVENT_MARK ||
        event->resets != event->device->counts[DOUBLE_RESETS])
        fault("%p is not an event, or no longer one", (void *)event);
    return event;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    LOCKED;
    struct device *device = current_device();
    *event = zeroed(sizeof **event);
    **event = (struct CUevent_st){.mark = EVENT_MARK,
                                  .device = device,
                                  .resets = device->counts[DOUBLE_RESETS],
                                  .has_timing = !(flags & cudaEventDisableTiming)};
    device->counts[DOUBLE_EVENTS]++;
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

static void drop_stamp(cudaEvent_t event)
{
    if (event->stamp)
        event->stamp->event = NULL;
    event->stamp = NULL;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    LOCKED;
    drop_stamp(checked(event));
    event->device->counts[DOUBLE_EVENTS]--;
    *(volatile int *)&event->mark = 0;
    free(event);
    return cudaSuccess;
}

static bool tell_time(struct work *work)
{
    cudaEvent_t event = ((struct stamp *)work)->event;
    if (event) {
        event->time = now();
        drop_stamp(event);
    }
    return true;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t name)
{
    LOCKED;
    cudaStream_t stream = stream_named(name);
    if (checked(event)->device != stream->device)
        return REFUSED(cudaErrorInvalidResourceHandle,
                       "an event of device %d is recorded on a stream of device %d",
                       event->device->ordinal, stream->device->ordinal);
    drop_stamp(event);
    event->stamp = zeroed(sizeof *event->stamp);
    *event->stamp = (struct stamp){{.step = tell_time}, event};
    event->point = queue_work(stream, &event->stamp->work);
    event->refusals = 0;
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    LOCKED;
    return query(checked(event)->point, &event->refusals);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    LOCKED;
    reach(checked(event)->point, __func__);
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    LOCKED;
    (void)flags;
    queue_wait(stream_named(stream), checked(event)->point);
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    LOCKED;
    if (!checked(start)->has_timing || !checked(end)->has_timing || !start->point.stream ||
        !end->point.stream)
        return REFUSED(cudaErrorInvalidResourceHandle, "an event has no time");
    if (start->stamp || end->stamp)
        return cudaErrorNotReady;
    *milliseconds = (float)(1e3 * (end->time - start->time));
    return cudaSuccess;
}
