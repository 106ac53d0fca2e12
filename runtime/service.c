#include "runtime/service.h"

#include "runtime/guest.h"
#include "runtime/heap.h"
#include "runtime/runtime.h"
#include "runtime/workers.h"

#include <stdlib.h>

struct skv__service {
    pthread_mutex_t lock;
    pthread_cond_t work;
    struct skv__heap jobs;
    bool stopping;
    int thread_count;
    pthread_t threads[];
};

static _Thread_local bool is_service_thread;

bool skv__is_service_thread(void)
{
    return is_service_thread;
}

void skv__become_service_thread(const char *name)
{
    is_service_thread = true;
    pthread_setname_np(pthread_self(), name);
}

static void *serve(void *argument)
{
    struct skv__service *service = argument;
    skv__become_service_thread("starkv-service");
    pthread_mutex_lock(&service->lock);
    while (!service->stopping) {
        struct skv__job *job = skv__heap_pop(&service->jobs);
        if (job) {
            pthread_mutex_unlock(&service->lock);
            skv__job_run(job);
            pthread_mutex_lock(&service->lock);
        } else {
            pthread_cond_wait(&service->work, &service->lock);
        }
    }
    pthread_mutex_unlock(&service->lock);
    return NULL;
}

static struct skv__service *new_service(const skv_runtime *runtime)
{
    int wanted = skv__worker_count();
    struct skv__service *service = malloc(sizeof *service + (size_t)wanted * sizeof(pthread_t));
    if (!service)
        return NULL;
    *service =
        (struct skv__service){.lock = PTHREAD_MUTEX_INITIALIZER, .work = PTHREAD_COND_INITIALIZER};
    while (service->thread_count < wanted &&
           skv__start_thread(&service->threads[service->thread_count], serve, service) == 0)
        skv__placement_bind(&runtime->placement, service->threads[service->thread_count++]);
    if (service->thread_count > 0)
        return service;
    free(service);
    return NULL;
}

skv_status skv__service_start(const char *call, skv_runtime *runtime)
{
    pthread_mutex_lock(&runtime->submit_lock);
    if (!runtime->service)
        runtime->service = new_service(runtime);
    bool started = runtime->service != NULL;
    pthread_mutex_unlock(&runtime->submit_lock);
    return started ? SKV_OK : SKV__FAIL(SKV_ERR_SYSTEM, "%s: cannot start a thread", call);
}

void skv__service_stop(skv_runtime *runtime)
{
    struct skv__service *service = runtime->service;
    if (!service)
        return;
    pthread_mutex_lock(&service->lock);
    service->stopping = true;
    pthread_cond_broadcast(&service->work);
    pthread_mutex_unlock(&service->lock);
    for (int i = 0; i < service->thread_count; i++)
        pthread_join(service->threads[i], NULL);
    skv__heap_free(&service->jobs);
    free(service);
}

bool skv__service_take(skv_runtime *runtime, struct skv__job *job, int priority)
{
    struct skv__service *service = runtime->service;
    pthread_mutex_lock(&service->lock);
    bool taken = skv__heap_push(&service->jobs, job, priority);
    pthread_cond_signal(&service->work);
    pthread_mutex_unlock(&service->lock);
    return taken;
}
