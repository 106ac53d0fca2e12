/* See control.h. */
#include "tests/double/double.h"

static unsigned until_failure[DOUBLE_FAILURES];
static bool is_lasting[DOUBLE_FAILURES];

bool is_due(enum double_failure failure)
{
    return until_failure[failure] > 0 ? --until_failure[failure] == 0 : is_lasting[failure];
}

static unsigned schedule(enum double_failure failure, unsigned nth, bool lasts)
{
    LOCKED;
    unsigned left = until_failure[failure];
    until_failure[failure] = nth;
    is_lasting[failure] = lasts && nth > 0;
    return left;
}

static unsigned fail(enum double_failure failure, unsigned nth)
{
    return schedule(failure, nth, false);
}

static unsigned fail_from(enum double_failure failure, unsigned nth)
{
    return schedule(failure, nth, true);
}

static bool is_among(int ordinal, int chosen)
{
    if (chosen != DOUBLE_ALL_DEVICES && !device_at(chosen))
        fault("a test asks about device %d, which does not exist", chosen);
    return chosen == DOUBLE_ALL_DEVICES || chosen == ordinal;
}

static uint64_t count(int device, enum double_counter counter)
{
    LOCKED;
    uint64_t sum = 0;
    for (int i = 0; device_at(i); i++)
        if (is_among(i, device))
            sum += device_at(i)->counts[counter];
    return sum;
}

static void limit_memory(int device, size_t bytes)
{
    LOCKED;
    for (int i = 0; device_at(i); i++)
        if (is_among(i, device))
            device_at(i)->memory_limit = bytes;
}

struct hold {
    struct work work;
    uint64_t number;
};

static bool is_released(struct work *work)
{
    return work->at.stream->releases >= ((struct hold *)work)->number;
}

static void hold(void *name)
{
    LOCKED;
    cudaStream_t stream = stream_named(name);
    struct hold *held = zeroed(sizeof *held);
    *held = (struct hold){{.step = is_released}, ++stream->holds};
    queue_work(stream, &held->work);
}

static void release(void *name)
{
    LOCKED;
    cudaStream_t stream = stream_named(name);
    if (++stream->releases > stream->holds)
        fault("a test releases a stream that it does not hold");
}

const struct double_control cuda_double_control = {count,        hold, release,
                                                   limit_memory, fail, fail_from};
