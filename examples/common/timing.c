#include "examples/common/timing.h"

#include <errno.h>
#include <stdint.h>
#include <time.h>

static double read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

double wall_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

double cpu_ms(void)
{
    return read_ms(CLOCK_PROCESS_CPUTIME_ID);
}

void sleep_ms(double duration)
{
    int64_t nanoseconds = (int64_t)(duration * 1e6);
    struct timespec left = {.tv_sec = nanoseconds / 1000000000,
                            .tv_nsec = nanoseconds % 1000000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}
