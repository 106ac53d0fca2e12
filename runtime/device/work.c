#include "runtime/device/work.h"

#include "runtime/device/driver.h"
#include "runtime/device/queue.h"
#include "runtime/util.h"

#include <starpu.h>

/* A job, an updater inside it, and a public call inside that need three. */
#define MOST_NESTED 8

struct frame {
    struct skv__device *place;
    struct skv__error *failure;
    struct skv__block *scratch;
};

/* What a thread has queued since it last waited. */
struct queue {
    struct skv__device *device; /* null: nothing */
    void *stream;
    struct skv__side_stream *side; /* null for the worker's own stream */
    /* To be returned afterwards, in this order; those with a target fill it first. */
    struct skv__block *first;
    struct skv__block *last;
    size_t staged_bytes;
    uintptr_t targets_start; /* around all of those targets */
    uintptr_t targets_end;
};

static _Thread_local struct thread {
    size_t depth;
    struct frame frames[MOST_NESTED];
    struct queue queue;
    const struct skv__driver *entered; /* that has changed the thread's current device */
    int device_before;
} self;

static struct frame *top(void)
{
    return &self.frames[SKV__CLAMP(self.depth, 1, MOST_NESTED) - 1];
}

bool skv__inside_work(void)
{
    return self.depth > 0;
}

struct skv__device *skv__work_place(void)
{
    return self.depth > 0 ? top()->place : NULL;
}

void skv__work_begin(struct skv__device *place)
{
    if (self.depth++ < MOST_NESTED)
        *top() = (struct frame){.place = place};
}

void skv__work_fail(struct skv__error *error)
{
    skv__error_keep_first(&top()->failure, error);
}

bool skv__work_check(const struct skv__device *device, const char *action, const char *why)
{
    if (why)
        skv__work_fail(skv__error_new(SKV_ERR_SYSTEM, "device %d (%s) could not %s: %s",
                                      device->index, device->name, action, why));
    return !why;
}

static void return_blocks(struct skv__block *block, bool fill_targets)
{
    for (struct skv__block *next; block; block = next) {
        next = block->next;
        if (block->target && fill_targets)
            memcpy(block->target, block->address, block->target_bytes);
        skv__block_return(block);
    }
}

/* Returns it once what is queued has ended. */
static void retire(struct skv__block *block)
{
    struct queue *queue = &self.queue;
    block->next = NULL;
    if (!queue->device) {
        skv__block_return(block);
        return;
    }
    *(queue->first ? &queue->last->next : &queue->first) = block;
    queue->last = block;
}

void skv__device_free(void *address)
{
    struct skv__block *block = address ? skv__block_at(address) : NULL;
    if (block)
        retire(block);
}

bool skv__work_wait(void)
{
    struct queue queue = self.queue;
    if (queue.device) {
        self.queue = (struct queue){0};
        const char *why = queue.device->driver->wait(queue.stream);
        /* The queue may hold work of the outer pairs. */
        for (size_t i = 0; why && i + 1 < SKV__MIN(self.depth, MOST_NESTED); i++)
            skv__error_keep_first(&self.frames[i].failure,
                                  skv__error_new(SKV_ERR_SYSTEM, "device %d (%s) failed: %s",
                                                 queue.device->index, queue.device->name, why));
        return_blocks(queue.first, skv__work_check(queue.device, "finish its work", why));
        if (queue.side)
            skv__side_stream_return(queue.device, queue.side);
    }
    return !top()->failure;
}

static bool enter(struct skv__device *device)
{
    if (!device->driver->enter)
        return true;
    if (!self.entered)
        self.device_before = SKV__NO_DEVICE_ENTERED;
    self.entered = device->driver;
    return skv__work_check(device, "be made current",
                           device->driver->enter(device, &self.device_before));
}

bool skv__work_stream(struct skv__device *device, void **stream)
{
    struct queue *queue = &self.queue;
    if (top()->failure)
        return false;
    if (queue->device != device) {
        if (!skv__work_wait() || !enter(device))
            return false;
        if (starpu_worker_get_id() == device->worker)
            queue->stream = device->driver->worker_stream(device);
        else if (skv__work_check(device, "open a stream",
                                 skv__side_stream_take(device, &queue->side)))
            queue->stream = queue->side->stream;
        else
            return false;
        queue->device = device;
    }
    *stream = queue->stream;
    return true;
}

/* Gives the frame's failure. Its scratch memory follows the queue. */
static struct skv__error *leave_frame(void)
{
    struct frame frame = *top();
    if (self.depth-- > MOST_NESTED)
        return skv__error_retain(frame.failure);
    for (struct skv__block *next; frame.scratch; frame.scratch = next) {
        next = frame.scratch->next;
        retire(frame.scratch);
    }
    self.frames[self.depth].failure = NULL;
    if (self.entered && self.depth == 0) {
        self.entered->leave(self.device_before);
        self.entered = NULL;
    }
    return frame.failure;
}

struct skv__error *skv__work_end(void)
{
    skv__work_wait();
    return leave_frame();
}

skv_status skv__work_end_call(const char *call)
{
    struct skv__error *failure = skv__work_end();
    if (!failure)
        return SKV_OK;
    skv_status status = SKV__FAIL(failure->status, "%s: %s", call, failure->message);
    skv__error_release(failure);
    return status;
}

struct skv__work_rest skv__work_suspend(void)
{
    if (self.queue.side)
        skv__work_wait();
    struct skv__work_rest rest = {.failure = leave_frame()};
    rest.blocks = self.queue.first;
    self.queue = (struct queue){0};
    return rest;
}

struct skv__error *skv__work_complete(struct skv__work_rest rest)
{
    return_blocks(rest.blocks, true);
    return rest.failure;
}

void skv__work_lacks_memory(const struct skv__device *device, size_t bytes)
{
    if (device)
        skv__work_fail(skv__error_new(SKV_ERR_NO_MEMORY, "out of memory for %zu bytes on device %d",
                                      bytes, device->index));
    else
        skv__work_fail(skv__error_new(SKV_ERR_NO_MEMORY, "out of memory for %zu bytes", bytes));
}

void *skv__work_scratch(struct skv__device *device, size_t bytes)
{
    struct frame *frame = top();
    struct skv__block *block = frame->failure ? NULL : skv__block_take(device, bytes);
    if (!block) {
        if (!frame->failure)
            skv__work_lacks_memory(device, bytes);
        return NULL;
    }
    block->next = frame->scratch;
    frame->scratch = block;
    return block->address;
}

bool skv__work_has_failed(void)
{
    return top()->failure != NULL;
}

struct skv__device *skv__queue_device(void)
{
    return self.queue.device;
}

size_t skv__queue_staged_bytes(void)
{
    return self.queue.staged_bytes;
}

void skv__queue_stage(struct skv__block *block, void *target, size_t bytes)
{
    struct queue *queue = &self.queue;
    if (queue->device)
        queue->staged_bytes += block->bytes;
    if (target) {
        uintptr_t start = (uintptr_t)target;
        queue->targets_start = queue->targets_end ? SKV__MIN(queue->targets_start, start) : start;
        queue->targets_end = SKV__MAX(queue->targets_end, start + bytes);
    }
    block->target = target;
    block->target_bytes = bytes;
    retire(block);
}

bool skv__queue_settle(const void *address, size_t bytes)
{
    uintptr_t start = (uintptr_t)address;
    if (start < self.queue.targets_end && self.queue.targets_start < start + bytes)
        return skv__work_wait();
    return !top()->failure;
}
