#include "runtime/wait.h"

#include "runtime/hold.h"
#include "runtime/runtime.h"
#include "runtime/service.h"
#include "runtime/tensor.h"
#include "runtime/transport/transport.h"

#include <starpu.h>

/* A wait returns one failure. The others are kept in case waits on tensors report that one. */
#define FAILURES_PER_ORIGIN 16

void skv__counters_done(skv_runtime *runtime, struct skv__counter *const *counters, size_t count)
{
    bool awaited = false;
    pthread_mutex_lock(&runtime->lock);
    for (size_t i = 0; i < count; i++) {
        struct skv__counter *counter = counters[i];
        size_t value = atomic_fetch_sub(&counter->value, 1) - 1;
        if (value == 0 || value == counter->low_water) {
            counter->cause = skv__is_recording(&runtime->recorder) ? skv__cause() : 0;
            awaited |= counter->watchers > 0;
        }
    }
    if (awaited)
        pthread_cond_broadcast(&runtime->changed);
    pthread_mutex_unlock(&runtime->lock);
}

void skv__wait_begin(skv_runtime *runtime)
{
    atomic_fetch_add(&runtime->waiters, 1);
    skv__unpark_holds(runtime);
    if (runtime->transport)
        skv__transport_wake(runtime->transport);
}

void skv__wait_end(skv_runtime *runtime)
{
    atomic_fetch_sub(&runtime->waiters, 1);
}

struct skv__event *skv__wait_event(const char *call, skv_runtime *runtime, size_t most_needs)
{
    return skv__event_open(&runtime->recorder, &(struct skv__label){SKV__WAIT_EVENT, .name = call},
                           most_needs);
}

struct skv__event *skv__drain_event(const char *call, skv_runtime *runtime, const char *kind,
                                    const char *store)
{
    struct skv__label label = {SKV__WAIT_EVENT, .name = call, .kind = kind, .subject.store = store};
    return skv__event_open(&runtime->recorder, &label, 0);
}

void skv__wait_event_close(struct skv__event *event, uint64_t ended_by)
{
    if (event)
        event->after = ended_by;
    skv__event_close(event);
}

uint64_t skv__counter_wait(const char *call, skv_runtime *runtime, struct skv__counter *counter,
                           size_t at_most)
{
    bool blocks = counter->value > at_most;
    struct skv__event *event = blocks && call ? skv__wait_event(call, runtime, 0) : NULL;
    if (blocks)
        skv__wait_begin(runtime);
    /* Locks even if the count is down, because the thread that lowered it may still be here. */
    pthread_mutex_lock(&runtime->lock);
    counter->watchers++;
    while (blocks && counter->value > at_most)
        pthread_cond_wait(&runtime->changed, &runtime->lock);
    counter->watchers--;
    uint64_t cause = blocks ? counter->cause : 0;
    pthread_mutex_unlock(&runtime->lock);
    if (blocks)
        skv__wait_end(runtime);
    skv__wait_event_close(event, cause);
    return cause;
}

void skv__runtime_drain(const char *call, skv_runtime *runtime)
{
    struct skv__event *event = skv__drain_event(call, runtime, "all", NULL);
    skv__wait_event_close(event, skv__counter_wait(NULL, runtime, &runtime->pending, 0));
}

bool skv__inside_task(void)
{
    return starpu_worker_get_id() >= 0 || skv__is_service_thread();
}

skv_status skv__check_may_wait(const char *call)
{
    if (skv__inside_task())
        return SKV__FAIL(SKV_ERR_STATE, "%s: cannot wait inside a task or an updater", call);
    return SKV_OK;
}

/* Needs `lock`. Drops the entries of `origin`, and those with the cause of `error`. */
static void forget_failures(skv_runtime *runtime, const void *origin,
                            const struct skv__error *error)
{
    size_t kept = 0;
    for (size_t i = 0; i < runtime->failure_count; i++) {
        struct skv__logged_failure failure = runtime->failures[i];
        if (origin == runtime || failure.origin == origin || failure.error->cause == error->cause)
            skv__error_release(failure.error);
        else
            runtime->failures[kept++] = failure;
    }
    runtime->failure_count = kept;
}

void skv__log_failure(skv_runtime *runtime, struct skv__error *error, const void *origin)
{
    pthread_mutex_lock(&runtime->lock);
    size_t same_origin = 0;
    bool known = false;
    for (size_t i = 0; i < runtime->failure_count; i++) {
        if (runtime->failures[i].origin == origin) {
            same_origin++;
            known |= runtime->failures[i].error->cause == error->cause;
        }
    }
    if (!known && same_origin < FAILURES_PER_ORIGIN &&
        runtime->failure_count < SKV__LOGGED_FAILURES)
        runtime->failures[runtime->failure_count++] =
            (struct skv__logged_failure){skv__error_retain(error), origin};
    pthread_mutex_unlock(&runtime->lock);
}

void skv__move_failures(skv_runtime *runtime, const void *from, const void *to)
{
    pthread_mutex_lock(&runtime->lock);
    for (size_t i = 0; i < runtime->failure_count; i++)
        if (runtime->failures[i].origin == from)
            runtime->failures[i].origin = to;
    pthread_mutex_unlock(&runtime->lock);
}

static struct skv__error *take_first(skv_runtime *runtime, const void *origin, bool forgets_later)
{
    struct skv__error *first = NULL;
    pthread_mutex_lock(&runtime->lock);
    for (size_t i = 0; i < runtime->failure_count && !first; i++)
        if (origin == runtime || runtime->failures[i].origin == origin)
            first = skv__error_retain(runtime->failures[i].error);
    if (first)
        forget_failures(runtime, forgets_later ? origin : NULL, first);
    pthread_mutex_unlock(&runtime->lock);
    return first;
}

struct skv__error *skv__take_failure(skv_runtime *runtime, const void *origin)
{
    return take_first(runtime, origin, true);
}

struct skv__error *skv__take_cause(skv_runtime *runtime, const void *origin)
{
    return take_first(runtime, origin, false);
}

skv_status skv__report_failure(skv_runtime *runtime, struct skv__error *error)
{
    if (error) {
        pthread_mutex_lock(&runtime->lock);
        forget_failures(runtime, NULL, error);
        pthread_mutex_unlock(&runtime->lock);
    }
    return skv__error_report(error);
}

skv_status skv_wait_all(skv_runtime *runtime)
{
    if (!runtime)
        return SKV__NULL_ARGUMENT(__func__, "runtime");
    skv_status status = skv__check_may_wait(__func__);
    if (status != SKV_OK)
        return status;
    skv__runtime_drain(__func__, runtime);
    if (skv__device_count() > 0) {
        skv__tensors_call_home(runtime);
        skv__counter_wait(NULL, runtime, &runtime->pending, 0);
    }
    return skv__error_report(skv__take_failure(runtime, runtime));
}
