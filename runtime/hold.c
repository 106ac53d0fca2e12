#include "runtime/hold.h"

#include "runtime/runtime.h"
#include "runtime/tensor.h"

static bool park(struct skv__hold *hold)
{
    skv_runtime *runtime = hold->use.tensor->runtime;
    pthread_mutex_lock(&runtime->lock);
    bool parked = runtime->waiters == 0 && !runtime->handles_shared;
    if (parked)
        STAILQ_INSERT_TAIL(&runtime->parked, hold, parked);
    pthread_mutex_unlock(&runtime->lock);
    return parked;
}

static void acquired(void *argument)
{
    struct skv__hold *hold = argument;
    if (!hold->serial || !park(hold))
        hold->granted(hold);
}

void skv__hold_request(struct skv__hold *hold)
{
    starpu_data_acquire_on_node_cb(hold->use.tensor->handle, STARPU_MAIN_RAM,
                                   skv__starpu_mode(hold->use.access), acquired, hold);
}

void skv__hold_release(struct skv__hold *hold)
{
    starpu_data_release_on_node(hold->use.tensor->handle, STARPU_MAIN_RAM);
}

void skv__unpark_holds(skv_runtime *runtime)
{
    struct skv__hold_list holds = STAILQ_HEAD_INITIALIZER(holds);
    pthread_mutex_lock(&runtime->lock);
    STAILQ_CONCAT(&holds, &runtime->parked);
    pthread_mutex_unlock(&runtime->lock);
    while (!STAILQ_EMPTY(&holds)) {
        struct skv__hold *hold = STAILQ_FIRST(&holds);
        STAILQ_REMOVE_HEAD(&holds, parked);
        hold->granted(hold);
    }
}
