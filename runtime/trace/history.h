/* What a trace must remember of a tensor to say what its users waited for. StarPU knows, but tells
 * only a build with FxT. Every function accepts a null event, and then does nothing. */
#ifndef SKV_RUNTIME_TRACE_HISTORY_H
#define SKV_RUNTIME_TRACE_HISTORY_H

#include "runtime/trace/event.h"

#include <starkv/task.h>

#define SKV__REMEMBERED_READERS 4
#define SKV__MOST_NEEDS 1024

struct skv__release {
    double time;
    uint64_t cause;
};

struct skv__history {
    /* In the order of submission. */
    uint64_t writer;
    uint64_t readers[SKV__REMEMBERED_READERS]; /* a ring of those since */
    size_t reader_count;

    struct skv__release written;
    struct skv__release read;
};

/* The room that an event needs for that many tensors. */
static inline size_t skv__most_needs(size_t tensors)
{
    size_t most = tensors * (1 + SKV__REMEMBERED_READERS);
    return most < SKV__MOST_NEEDS ? most : SKV__MOST_NEEDS;
}

/* At submission: fills the event's needs. */
void skv__history_queue(struct skv__event *event, skv_use use);

/* The same for a wait that may be given up, which leaves the history as it is. */
void skv__history_consult(struct skv__event *event, skv_use use);

/* Once the tensor is the event's: moves its `ready` and `after` on to the tensor's release, if that
 * came later. */
void skv__history_granted(struct skv__event *event, skv_use use);

/* Just before the event releases the tensor. */
void skv__history_release(const struct skv__event *event, skv_use use);

#endif
