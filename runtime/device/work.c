#include "runtime/device/work.h"

#include "runtime/device/driver.h"
#include "runtime/util.h"

#include <starpu.h>

/* A job, an updater inside it, and a public call inside that need three. */
#define MOST_NESTED 8

/* A copy goes through pinned memory in pieces, and waits when this much is under way. */
#define PIECE_BYTES ((size_t)4 << 20)
#define MOST_STAGED_BYTES (8 * PIECE_BYTES)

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

/* Fails the work unless `why` is null. */
static bool succeeded(const struct skv__device *device, const char *action, const char *why)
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
        return_blocks(queue.first, succeeded(queue.device, "finish its work", why));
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
    return succeeded(device, "be made current", device->driver->enter(device, &self.device_before));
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
        else if (succeeded(device, "open a stream", skv__side_stream_take(device, &queue->side)))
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

static void fail_for_memory(const struct skv__device *device, size_t bytes)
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
            fail_for_memory(device, bytes);
        return NULL;
    }
    block->next = frame->scratch;
    frame->scratch = block;
    return block->address;
}

/* ---- Copies ---- */

/* Streams touch no host memory but ours, so only a target that is still to be filled needs a wait.
 */
static bool host_is_ready(const void *address, size_t bytes)
{
    const struct queue *queue = &self.queue;
    if ((uintptr_t)address < queue->targets_end &&
        queue->targets_start < (uintptr_t)address + bytes)
        return skv__work_wait();
    return !top()->failure;
}

static bool queue_copy(struct skv__device *device, struct skv__location to,
                       struct skv__location from, size_t bytes)
{
    void *stream;
    return skv__work_stream(device, &stream) &&
           succeeded(device, "copy", device->driver->copy(stream, to, from, bytes));
}

static void fill_later(struct skv__block *block, void *target, size_t bytes)
{
    struct queue *queue = &self.queue;
    block->target = target;
    block->target_bytes = bytes;
    uintptr_t start = (uintptr_t)target;
    queue->targets_start = queue->targets_end ? SKV__MIN(queue->targets_start, start) : start;
    queue->targets_end = SKV__MAX(queue->targets_end, start + bytes);
}

static void copy_through_host(struct skv__location to, struct skv__location from, size_t bytes)
{
    if (self.queue.staged_bytes >= MOST_STAGED_BYTES && !skv__work_wait())
        return;
    struct skv__block *block = skv__block_take_pinned(bytes);
    if (!block) {
        fail_for_memory(NULL, bytes);
        return;
    }
    struct skv__location middle = {NULL, block->address};
    bool is_fetched = from.device ? queue_copy(from.device, middle, from, bytes)
                                  : host_is_ready(from.address, bytes);
    if (is_fetched && !from.device)
        memcpy(block->address, from.address, bytes);
    if (is_fetched && to.device)
        queue_copy(to.device, to, middle, bytes);
    else if (is_fetched)
        fill_later(block, to.address, bytes);
    if (self.queue.device)
        self.queue.staged_bytes += block->bytes;
    retire(block);
}

/* Of the two ends, the one whose stream spares us a wait. */
static struct skv__device *copier(struct skv__device *to, struct skv__device *from)
{
    struct skv__device *busy = self.queue.device ? self.queue.device : top()->place;
    return busy == from ? from : to;
}

void skv__work_copy_between(struct skv__device *to_device, void *to,
                            struct skv__device *from_device, const void *from, size_t bytes)
{
    if (bytes == 0 || top()->failure)
        return;
    if (!to_device && !from_device) {
        if (host_is_ready(to, bytes) && host_is_ready(from, bytes))
            memcpy(to, from, bytes);
        return;
    }
    bool is_direct = to_device == from_device ||
                     (to_device && from_device && to_device->driver == from_device->driver &&
                      to_device->driver->copies_between_devices);
    size_t piece = is_direct ? bytes : PIECE_BYTES;
    for (size_t done = 0; done < bytes && !top()->failure; done += piece) {
        struct skv__location target = {to_device, (char *)to + done};
        struct skv__location source = {from_device, (char *)from + done};
        if (is_direct)
            queue_copy(copier(to_device, from_device), target, source, bytes);
        else
            copy_through_host(target, source, SKV__MIN(piece, bytes - done));
    }
    if (!top()->failure)
        skv__device_count_copy(to_device, from_device, bytes);
}

void skv__work_copy(void *to, const void *from, size_t bytes)
{
    skv__work_copy_between(skv__device_of(to), to, skv__device_of(from), from, bytes);
}

void skv__work_zero(void *to, size_t bytes)
{
    if (bytes == 0)
        return;
    struct skv__device *device = skv__device_of(to);
    void *stream;
    if (!device && host_is_ready(to, bytes))
        memset(to, 0, bytes);
    else if (device && skv__work_stream(device, &stream))
        succeeded(device, "clear memory", device->driver->zero(stream, to, bytes));
}
