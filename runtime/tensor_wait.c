/* Waiting for one tensor, and asking whether a wait would block. */
#include "runtime/policy.h"
#include "runtime/runtime.h"
#include "runtime/tensor.h"

struct tensor_wait {
    struct skv__hold hold;
    struct skv__counter waiting;
    bool removes_mark;
    struct skv__error *failure;
    struct skv__event *event;
};

static void wait_granted(struct skv__hold *hold)
{
    struct tensor_wait *wait = hold->context;
    skv_tensor *tensor = hold->use.tensor;
    skv_runtime *runtime = tensor->runtime;
    wait->failure = skv__error_retain(tensor->failure);
    if (wait->removes_mark)
        skv__error_assign(&tensor->failure, NULL);
    skv__history_granted(wait->event, hold->use);
    skv__hold_release(hold);
    skv__counter_done(runtime, &wait->waiting);
}

/* Gives the tensor's mark. */
static struct skv__error *wait_for(const char *call, skv_tensor *tensor, skv_access access,
                                   bool removes_mark)
{
    skv_runtime *runtime = tensor->runtime;
    struct tensor_wait wait = {
        .hold = {.use = {tensor, access}, .granted = wait_granted, .context = &wait},
        .waiting = {.value = 1},
        .removes_mark = removes_mark,
        .event = skv__wait_event(call, runtime, skv__most_needs(1)),
    };
    skv__history_queue(wait.event, wait.hold.use);
    bool probing = tensor->probing.value > 0;
    skv__hold_request(&wait.hold);
    uint64_t last_operation = 0;
    if (runtime->schedule == SKV_SCHEDULE_SERIAL && wait.waiting.value > 0)
        last_operation = skv__counter_wait(NULL, runtime, &runtime->operations, 0);
    bool was_granted = wait.waiting.value == 0;
    skv__counter_wait(NULL, runtime, &wait.waiting, 0);
    /* An earlier test's hold ends with ours; a test after this wait must not find it. */
    if (probing)
        skv__counter_wait(NULL, runtime, &tensor->probing, 0);
    if (wait.event)
        wait.event->ready = wait.event->start;
    if (wait.event && last_operation && was_granted)
        wait.event->after = last_operation;
    skv__event_close(wait.event);
    return wait.failure;
}

void skv__tensor_drain(skv_tensor *tensor)
{
    skv__error_release(wait_for("skv_tensor_destroy", tensor, SKV_READ_WRITE, false));
    skv__counter_wait(NULL, tensor->runtime, &tensor->probing, 0);
}

static void came_home(void *argument)
{
    skv_tensor *tensor = argument;
    skv_runtime *runtime = tensor->runtime;
    starpu_data_release_on_node(tensor->handle, tensor->home_node);
    skv__counter_done(runtime, &runtime->pending);
}

void skv__tensors_call_home(skv_runtime *runtime)
{
    skv_tensor *tensor;
    pthread_mutex_lock(&runtime->submit_lock);
    LIST_FOREACH (tensor, &runtime->tensors, link) {
        if (!tensor->has_left)
            continue;
        tensor->has_left = false;
        skv__counter_add(&runtime->pending);
        skv__policy_expect_copy();
        starpu_data_acquire_on_node_cb(tensor->handle, tensor->home_node, STARPU_RW, came_home,
                                       tensor);
    }
    pthread_mutex_unlock(&runtime->submit_lock);
}

skv_status skv__tensor_wait(const char *call, skv_tensor *tensor, skv_access access)
{
    skv_status status = skv__check_tensor_wait(call, tensor);
    if (status != SKV_OK)
        return status;
    return skv__report_failure(tensor->runtime,
                               wait_for(call, tensor, access, access == SKV_READ_WRITE));
}

skv_status skv_wait_read(skv_tensor *tensor)
{
    return skv__tensor_wait(__func__, tensor, SKV_READ);
}

skv_status skv_wait_write(skv_tensor *tensor)
{
    return skv__tensor_wait(__func__, tensor, SKV_READ_WRITE);
}

static void probe_granted(struct skv__hold *hold)
{
    skv_tensor *tensor = hold->use.tensor;
    skv__hold_release(hold);
    skv__counter_done(tensor->runtime, &tensor->probing);
}

/* StarPU's own test fails while other readers are pending, so this queues a reader and sees whether
 * it passes at once. One that stays queued delays nothing. */
static bool is_readable(skv_tensor *tensor)
{
    pthread_mutex_lock(&tensor->runtime->submit_lock);
    if (tensor->probing.value == 0) {
        skv__counter_add(&tensor->probing);
        tensor->probe = (struct skv__hold){.use = {tensor, SKV_READ}, .granted = probe_granted};
        skv__hold_request(&tensor->probe);
    }
    bool readable = tensor->probing.value == 0;
    pthread_mutex_unlock(&tensor->runtime->submit_lock);
    return readable;
}

static bool is_writable(skv_tensor *tensor)
{
    if (starpu_data_acquire_on_node_try(tensor->handle, tensor->home_node, STARPU_RW) != 0)
        return false;
    starpu_data_release_on_node(tensor->handle, tensor->home_node);
    return true;
}

static skv_status test(const char *call, skv_tensor *tensor, skv_access access, bool *ready)
{
    if (!ready)
        return SKV__NULL_ARGUMENT(call, "ready");
    *ready = false;
    skv_status status = skv__check_tensor_wait(call, tensor);
    if (status != SKV_OK)
        return status;
    *ready = access == SKV_READ ? is_readable(tensor) : is_writable(tensor);
    if (*ready)
        return skv__tensor_wait(call, tensor, access);
    skv__unpark_holds(tensor->runtime);
    return SKV_OK;
}

skv_status skv_test_read(skv_tensor *tensor, bool *ready)
{
    return test(__func__, tensor, SKV_READ, ready);
}

skv_status skv_test_write(skv_tensor *tensor, bool *ready)
{
    return test(__func__, tensor, SKV_READ_WRITE, ready);
}
