/* The lock, messages and time. */
#include "tests/double/double.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

pthread_mutex_t the_lock = PTHREAD_MUTEX_INITIALIZER;

int enter_double(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_devices);
    return pthread_mutex_lock(&the_lock);
}

void leave_double(const int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&the_lock);
}

static void say(const char *format, va_list arguments)
{
    char text[1024];
    vsnprintf(text, sizeof text, format, arguments);
    fprintf(stderr, "CUDA double: %s\n", text);
}

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void fault(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    abort();
}

void *zeroed(size_t bytes)
{
    void *block = calloc(1, bytes);
    if (!block)
        fault("the host has no memory for %zu bytes", bytes);
    return block;
}

long setting(const char *name, long otherwise)
{
    const char *text = getenv(name);
    if (!text)
        return otherwise;
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < 0)
        fault("%s is \"%s\", which is not a count", name, text);
    return value;
}

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void nap(void)
{
    pthread_mutex_unlock(&the_lock);
    nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    pthread_mutex_lock(&the_lock);
}

void check_time_limit(double since, const char *what)
{
    static long limit;
    if (!limit)
        limit = setting("STARKV_DOUBLE_TIME_LIMIT", 60);
    if (now() - since > (double)limit)
        fault("%s has waited for %ld s, and would probably wait for ever", what, limit);
}
