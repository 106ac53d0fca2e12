/* Streams as queues whose work runs as late as it may, on the thread that waits for it. */
#include "tests/double/double.h"

#include <signal.h>
#include <stdlib.h>

/* A host function that nothing waits for runs after this many seconds. */
#define HOST_FUNCTION_DELAY 1e-3

/* Points outlive their streams, so no stream is ever freed. */
static cudaStream_t streams, retired_streams;
static cudaStream_t default_streams[MOST_DEVICES];
static uint64_t visit;

static int wantable_count;
static pthread_cond_t has_wantable = PTHREAD_COND_INITIALIZER;

struct host_call {
    struct work work;
    cudaHostFn_t function;
    void *argument;
    double queued_at;
    bool has_returned;
};

/* The one whose turn has come. */
static struct host_call *due_call;

static void retire_streams(void)
{
    for (cudaStream_t *link = &streams; *link;) {
        cudaStream_t stream = *link;
        if (stream->is_destroyed && !stream->first) {
            *link = stream->next;
            stream->next = retired_streams;
            retired_streams = stream;
        } else {
            link = &stream->next;
        }
    }
}

cudaStream_t new_stream(struct device *device, bool is_blocking)
{
    retire_streams();
    cudaStream_t stream = zeroed(sizeof *stream);
    *stream = (struct CUstream_st){.device = device, .is_blocking = is_blocking, .next = streams};
    return streams = stream;
}

cudaStream_t stream_named(cudaStream_t name)
{
    static _Thread_local cudaStream_t thread_streams[MOST_DEVICES];
    if (!name || name == cudaStreamLegacy || name == cudaStreamPerThread) {
        struct device *device = current_device();
        device->counts[DOUBLE_DEFAULT_STREAM_USES]++;
        cudaStream_t *own =
            &(name == cudaStreamPerThread ? thread_streams : default_streams)[device->ordinal];
        if (!*own || (*own)->is_destroyed)
            *own = new_stream(device, true);
        return *own;
    }
    for (cudaStream_t stream = streams; stream; stream = stream->next)
        if (stream == name && !stream->is_destroyed)
            return stream;
    fault("%p is not a stream, or no longer one", (void *)name);
}

bool is_reached(struct point point)
{
    return !point.stream || point.stream->done >= point.ticket;
}

void discard_work(struct work *work)
{
    for (int i = 0; i < work->use_count; i++)
        work->uses[i]->users--;
    free(work);
}

/* Awaited streams go first, so that they get nothing from this one that they did not wait for. */
static bool advance(struct point point) // NOLINT(misc-no-recursion): it follows the waits
{
    cudaStream_t stream = point.stream;
    if (is_reached(point))
        return true;
    for (struct work *work = stream->first; work && work->at.ticket <= point.ticket;
         work = work->next) {
        if (work->last_visit != visit) {
            work->last_visit = visit;
            advance(work->awaited);
        }
    }
    while (!is_reached(point)) {
        struct work *work = stream->first;
        if (!is_reached(work->awaited) || (work->step && !work->step(work)))
            return false;
        stream->first = work->next;
        stream->done++;
        wantable_count -= work->is_wanted != NULL;
        discard_work(work);
    }
    return true;
}

static bool advance_afresh(struct point point)
{
    visit++;
    return advance(point);
}

static void run_wanted_work(void)
{
    for (cudaStream_t stream = streams; stream && wantable_count; stream = stream->next) {
        struct work *work = stream->first;
        while (work) {
            if (!work->is_wanted || !work->is_wanted(work))
                work = work->next;
            else
                work = advance_afresh(work->at) ? stream->first : NULL;
        }
    }
}

bool try_to_reach(struct point point)
{
    if (advance_afresh(point))
        return true;
    run_wanted_work();
    if (advance_afresh(point))
        return true;
    nap();
    return false;
}

void reach(struct point point, const char *caller)
{
    for (double since = now(); !try_to_reach(point);)
        check_time_limit(since, caller);
}

/* Host functions run here and without the lock, since they may take locks of their own. */
static void *run_in_background(void *unused)
{
    LOCKED;
    for (;;) {
        while (wantable_count == 0)
            pthread_cond_wait(&has_wantable, &the_lock);
        run_wanted_work();
        if (!due_call) {
            nap();
            continue;
        }
        struct host_call *call = due_call;
        pthread_mutex_unlock(&the_lock);
        call->function(call->argument);
        pthread_mutex_lock(&the_lock);
        call->has_returned = true;
        due_call = NULL;
    }
    return unused;
}

static void wake_background(void)
{
    static bool is_started;
    if (!is_started) {
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        pthread_t thread;
        if (pthread_create(&thread, NULL, run_in_background, NULL) != 0)
            fault("cannot start a thread");
        pthread_detach(thread);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        is_started = true;
    }
    pthread_cond_signal(&has_wantable);
}

static struct point append(cudaStream_t stream, struct work *work)
{
    work->at = (struct point){stream, ++stream->queued};
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->last = work;
    if (work->is_wanted && wantable_count++ == 0)
        wake_background();
    return work->at;
}

static struct work *new_wait(struct point point)
{
    struct work *wait = zeroed(sizeof *wait);
    wait->awaited = point;
    return wait;
}

/* The default stream and the device's blocking streams wait for each other. */
struct point end_of(cudaStream_t stream)
{
    cudaStream_t default_stream = default_streams[stream->device->ordinal];
    for (cudaStream_t other = streams; other && stream->is_blocking; other = other->next)
        if (other != stream && other->first && other->is_blocking &&
            other->device == stream->device &&
            (stream == default_stream || other == default_stream))
            append(stream, new_wait(other->last->at));
    return (struct point){stream, stream->queued};
}

struct point queue_work(cudaStream_t stream, struct work *work)
{
    end_of(stream);
    return append(stream, work);
}

void queue_wait(cudaStream_t stream, struct point point)
{
    if (!is_reached(point))
        queue_work(stream, new_wait(point));
}

static bool step_host_call(struct work *work)
{
    struct host_call *call = (struct host_call *)work;
    if (!call->has_returned && !due_call)
        due_call = call;
    return call->has_returned;
}

static bool is_overdue(struct work *work)
{
    return now() - ((struct host_call *)work)->queued_at > HOST_FUNCTION_DELAY;
}

void queue_host_function(cudaStream_t stream, cudaHostFn_t function, void *argument)
{
    struct host_call *call = zeroed(sizeof *call);
    *call = (struct host_call){
        {.step = step_host_call, .is_wanted = is_overdue}, function, argument, now(), false};
    queue_work(stream, &call->work);
}

void drain_device(struct device *device, const char *caller)
{
    cudaStream_t all = new_stream(device, false);
    for (cudaStream_t stream = streams; stream; stream = stream->next)
        if (stream->device == device && stream->first && stream != all)
            queue_wait(all, stream->last->at);
    all->is_destroyed = true;
    reach(end_of(all), caller);
}

void destroy_streams(struct device *device)
{
    for (cudaStream_t stream = streams; stream; stream = stream->next)
        stream->is_destroyed |= stream->device == device;
    device->counts[DOUBLE_STREAMS] = 0;
}
