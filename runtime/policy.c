/* StarKV's StarPU scheduling policy: priority order, and idle workers that sleep. StarPU's own
 * policies all spin, on cores that the caller computes on. */
#include "runtime/policy.h"

#include "runtime/heap.h"
#include "runtime/util.h"

#include <starkv/starpu.h>

#include <limits.h>
#include <sched.h>
#include <starpu_scheduler.h>
#include <stdatomic.h>
#include <stdlib.h>

/* A new task ends a nap at once. The limits serve StarPU's other business with a worker. */
#define SHORTEST_NAP 0.002
#define LONGEST_NAP 0.1

/* StarPU does not say when a copy has ended. A device's worker polls at first, and then naps for
 * this part of the time since it last heard of one. */
#define COPY_POLLING 200e-6
#define COPY_PATIENCE 0.125

/* It polls a running task for this long. A nap then delays little. */
#define TASK_POLLING 0.1

/* Tasks are queued by who can take them, so that a worker never searches another's backlog. */
enum {
    FOR_CPUS = STARPU_NMAXWORKERS, /* those below are for one worker each */
    FOR_DEVICES,
    FOR_ANY,
    QUEUES
};

struct context {
    struct skv__heap ready[QUEUES];
    struct starpu_task_list overflow; /* what the heaps had no memory for */
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t work; /* for CPU workers */
    pthread_cond_t device_work[STARPU_MAXNODES];
    atomic_bool has_devices;
    struct context contexts[STARPU_NMAX_SCHED_CTXS + 1];
    int context_count;
    uint64_t pushed;
    double roused_at;
    double copy_expected_at;
} policy = {.lock = PTHREAD_MUTEX_INITIALIZER, .work = PTHREAD_COND_INITIALIZER};

/* The tasks that this thread's workers have started and not ended. */
static _Thread_local struct {
    int count;
    double last_start;
    bool move_data;
} running;

/* A thread that blocks inside a scheduling operation must let StarPU observe its worker. */
static void lock_policy(void)
{
    if (pthread_mutex_trylock(&policy.lock) == 0)
        return;
    starpu_worker_relax_on();
    pthread_mutex_lock(&policy.lock);
    starpu_worker_relax_off();
}

static bool is_cpu(int worker)
{
    return starpu_worker_get_type(worker) == STARPU_CPU_WORKER;
}

static pthread_cond_t *alarm_of(int worker)
{
    return is_cpu(worker) ? &policy.work
                          : &policy.device_work[starpu_worker_get_memory_node((unsigned)worker)];
}

static void wake_devices(void)
{
    for (size_t i = 0; policy.has_devices && i < STARPU_MAXNODES; i++)
        pthread_cond_broadcast(&policy.device_work[i]);
}

void skv__policy_rouse(void)
{
    lock_policy();
    policy.roused_at = skv__now();
    pthread_cond_broadcast(&policy.work);
    wake_devices();
    pthread_mutex_unlock(&policy.lock);
}

void skv__policy_expect_copy(void)
{
    if (!policy.has_devices)
        return;
    lock_policy();
    policy.copy_expected_at = skv__now();
    pthread_mutex_unlock(&policy.lock);
    wake_devices();
}

/* Whether running the task on this worker takes a copy, before or afterwards. */
static bool moves_data(struct starpu_task *task)
{
    if (!policy.has_devices || !task->cl)
        return false;
    unsigned node = starpu_worker_get_local_memory_node();
    for (unsigned i = 0; i < STARPU_TASK_GET_NBUFFERS(task); i++) {
        starpu_data_handle_t handle = STARPU_TASK_GET_HANDLE(task, i);
        if (starpu_data_get_home_node(handle) != (int)node || !starpu_data_is_on_node(handle, node))
            return true;
    }
    return false;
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
    for (size_t i = 0; i < QUEUES; i++)
        skv__heap_free(&policy.contexts[context].ready[i]);
    if (--policy.context_count == 0)
        policy.has_devices = false;
    pthread_mutex_unlock(&policy.lock);
}

static void prepare_alarms(void)
{
    for (size_t i = 0; i < STARPU_MAXNODES; i++)
        pthread_cond_init(&policy.device_work[i], NULL);
}

static void add_workers(unsigned context, int *workers, unsigned count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_alarms);
    for (unsigned i = 0; i < count; i++) {
        starpu_sched_ctx_worker_shares_tasks_lists(workers[i], (int)context);
        if (!is_cpu(workers[i]))
            policy.has_devices = true;
    }
}

static int queue_for(const struct starpu_task *task)
{
    int allowed = 0;
    int worker = 0;
    for (unsigned i = 0; i < task->workerids_len; i++) {
        allowed += __builtin_popcount(task->workerids[i]);
        if (task->workerids[i])
            worker = 32 * (int)i + __builtin_ctz(task->workerids[i]);
    }
    if (allowed == 1 && worker < (int)starpu_worker_get_count())
        return worker;
    if (!(task->where & STARPU_CPU))
        return FOR_DEVICES;
    return task->where == STARPU_CPU || !policy.has_devices ? FOR_CPUS : FOR_ANY;
}

static int push_task(struct starpu_task *task)
{
    struct context *context = &policy.contexts[task->sched_ctx];
    int queue = queue_for(task);
    bool any_cpu_will_do = !task->cl->can_execute && !task->workerids_len;
    lock_policy();
    context->ready[queue].inserted = policy.pushed++;
    if (!skv__heap_push(&context->ready[queue], task, task->priority))
        starpu_task_list_push_back(&context->overflow, task);
    starpu_push_task_end(task);
    any_cpu_will_do &= policy.context_count == 1;
    pthread_mutex_unlock(&policy.lock);
    if (queue < FOR_CPUS)
        pthread_cond_broadcast(alarm_of(queue));
    else if (queue != FOR_DEVICES)
        (any_cpu_will_do ? pthread_cond_signal : pthread_cond_broadcast)(&policy.work);
    if (queue > FOR_CPUS)
        wake_devices();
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

static struct starpu_task *take_task(struct context *context, int worker)
{
    struct skv__heap *queues[] = {&context->ready[is_cpu(worker) ? FOR_CPUS : FOR_DEVICES],
                                  &context->ready[worker], &context->ready[FOR_ANY]};
    struct starpu_task *task = skv__heaps_pop_if(queues, SKV__COUNT(queues), runs_here);
    struct starpu_task_list *overflow = &context->overflow;
    if (!task && !starpu_task_list_empty(overflow) && runs_here(starpu_task_list_front(overflow)))
        task = starpu_task_list_pop_front(overflow);
    return task;
}

/* Needs the lock. A device's worker polls its kernels and copies in the loop that calls us. */
static double nap_for(int worker)
{
    if (!is_cpu(worker)) {
        double now = skv__now();
        double quiet = now - policy.copy_expected_at;
        if (now - running.last_start > TASK_POLLING)
            running.count = 0;
        return running.count > 0 || quiet < COPY_POLLING
                   ? 0
                   : SKV__MIN(quiet * COPY_PATIENCE, SHORTEST_NAP);
    }
    /* Other contexts have other queues, and without devices nobody else serves other memory. */
    if (policy.context_count > 1 || (starpu_memory_nodes_get_count() > 1 && !policy.has_devices))
        return SHORTEST_NAP;
    return SKV__CLAMP(skv__now() - policy.roused_at, SHORTEST_NAP, LONGEST_NAP);
}

static struct starpu_task *pop_task(unsigned context)
{
    int worker = starpu_worker_get_id();
    lock_policy();
    struct starpu_task *task = take_task(&policy.contexts[context], worker);
    double nap = task ? 0 : nap_for(worker);
    if (nap > 0) {
        starpu_worker_relax_on();
        skv__nap(alarm_of(worker), &policy.lock, nap);
        task = take_task(&policy.contexts[context], worker);
    }
    pthread_mutex_unlock(&policy.lock);
    if (nap > 0)
        starpu_worker_relax_off();
    else if (!task)
        sched_yield();
    if (task && moves_data(task))
        skv__policy_expect_copy();
    return task;
}

/* StarPU does not tell us the end of its own pinned tasks, so none of those is counted. */
static void task_starts(struct starpu_task *task, unsigned context)
{
    (void)context;
    if (!policy.has_devices)
        return;
    running.count += !task->execute_on_a_specific_worker;
    running.last_start = skv__now();
    running.move_data |= moves_data(task);
}

/* Its handles may be gone. */
static void task_has_ended(struct starpu_task *task, unsigned context)
{
    (void)context;
    if (running.count > 0)
        running.count -= !task->execute_on_a_specific_worker;
    if (running.move_data)
        skv__policy_expect_copy();
    running.move_data &= running.count > 0;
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
        .pre_exec_hook = task_starts,
        .post_exec_hook = task_has_ended,
        .push_task_notify = pinned_task_pushed,
        .policy_name = "starkv",
        .policy_description = "priority order, ties in order, idle workers asleep",
        .worker_type = STARPU_WORKER_LIST,
    };
    return &description;
}
