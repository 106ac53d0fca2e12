/* StarKV's StarPU scheduling policy: one queue in priority order, and idle CPU workers that sleep.
 * StarPU's own policies all spin, on cores that the caller computes on. */
#include "runtime/policy.h"

#include "runtime/heap.h"
#include "runtime/util.h"

#include <starkv/starpu.h>

#include <limits.h>
#include <starpu_scheduler.h>
#include <stdlib.h>

/* A new task ends a nap at once. The limits serve StarPU's other business with a worker. */
#define SHORTEST_NAP 0.002
#define LONGEST_NAP 0.1

static struct {
    pthread_mutex_t lock;
    pthread_cond_t work;
    struct {
        struct skv__heap ready;
        struct starpu_task_list overflow; /* what the heap had no memory for */
    } contexts[STARPU_NMAX_SCHED_CTXS + 1];
    int context_count;
    double roused_at;
} policy = {.lock = PTHREAD_MUTEX_INITIALIZER, .work = PTHREAD_COND_INITIALIZER};

/* A thread that blocks inside a scheduling operation must let StarPU observe its worker. */
static void lock_policy(void)
{
    if (pthread_mutex_trylock(&policy.lock) == 0)
        return;
    starpu_worker_relax_on();
    pthread_mutex_lock(&policy.lock);
    starpu_worker_relax_off();
}

void skv__policy_rouse(void)
{
    lock_policy();
    policy.roused_at = skv__now();
    pthread_cond_broadcast(&policy.work);
    pthread_mutex_unlock(&policy.lock);
}

static void init_context(unsigned context)
{
    pthread_mutex_lock(&policy.lock);
    starpu_task_list_init(&policy.contexts[context].overflow);
    policy.context_count++;
    policy.roused_at = skv__now();
    pthread_mutex_unlock(&policy.lock);
    if (!starpu_sched_ctx_min_priority_is_set(context))
        starpu_sched_ctx_set_min_priority(context, INT_MIN);
    if (!starpu_sched_ctx_max_priority_is_set(context))
        starpu_sched_ctx_set_max_priority(context, INT_MAX);
}

static void deinit_context(unsigned context)
{
    pthread_mutex_lock(&policy.lock);
    skv__heap_free(&policy.contexts[context].ready);
    policy.context_count--;
    pthread_mutex_unlock(&policy.lock);
}

static void add_workers(unsigned context, int *workers, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        starpu_sched_ctx_worker_shares_tasks_lists(workers[i], (int)context);
}

static int push_task(struct starpu_task *task)
{
    unsigned context = task->sched_ctx;
    bool any_cpu_will_do = !task->cl->can_execute && !task->workerids_len;
    lock_policy();
    if (!skv__heap_push(&policy.contexts[context].ready, task, task->priority))
        starpu_task_list_push_back(&policy.contexts[context].overflow, task);
    starpu_push_task_end(task);
    any_cpu_will_do &= policy.context_count == 1;
    pthread_mutex_unlock(&policy.lock);
    if (any_cpu_will_do)
        pthread_cond_signal(&policy.work);
    else
        pthread_cond_broadcast(&policy.work);
    return 0;
}

static bool runs_here(void *task)
{
    unsigned implementation;
    if (!starpu_worker_can_execute_task_first_impl((unsigned)starpu_worker_get_id(), task,
                                                   &implementation))
        return false;
    starpu_task_set_implementation(task, implementation);
    return true;
}

static struct starpu_task *take_task(unsigned context)
{
    struct starpu_task *task = skv__heap_pop_if(&policy.contexts[context].ready, runs_here);
    struct starpu_task_list *overflow = &policy.contexts[context].overflow;
    if (!task && !starpu_task_list_empty(overflow) && runs_here(starpu_task_list_front(overflow)))
        task = starpu_task_list_pop_front(overflow);
    return task;
}

static struct starpu_task *pop_task(unsigned context)
{
    lock_policy();
    struct starpu_task *task = take_task(context);
    /* A device's worker polls its copies and kernels in the same loop, so it never sleeps. */
    if (task || starpu_worker_get_type(starpu_worker_get_id()) != STARPU_CPU_WORKER) {
        pthread_mutex_unlock(&policy.lock);
        return task;
    }
    /* With devices or other contexts, a CPU worker also has transfers or other queues to serve. */
    bool has_other_duties = policy.context_count > 1 || starpu_memory_nodes_get_count() > 1;
    double nap = has_other_duties
                     ? SHORTEST_NAP
                     : SKV__CLAMP(skv__now() - policy.roused_at, SHORTEST_NAP, LONGEST_NAP);
    starpu_worker_relax_on();
    skv__nap(&policy.work, &policy.lock, nap);
    task = take_task(context);
    pthread_mutex_unlock(&policy.lock);
    starpu_worker_relax_off();
    return task;
}

static void pinned_task_pushed(struct starpu_task *task, int worker, int perf_worker,
                               unsigned context)
{
    (void)task, (void)worker, (void)perf_worker, (void)context;
    skv__policy_rouse();
}

struct starpu_sched_policy *skv_starpu_policy(void)
{
    static struct starpu_sched_policy description = {
        .init_sched = init_context,
        .deinit_sched = deinit_context,
        .add_workers = add_workers,
        .push_task = push_task,
        .pop_task = pop_task,
        .push_task_notify = pinned_task_pushed,
        .policy_name = "starkv",
        .policy_description = "priority order, ties in order, idle CPU workers asleep",
        .worker_type = STARPU_WORKER_LIST,
    };
    return &description;
}
