#include "tests/device/usage.h"

#include "tests/double/control.h"

static struct device_usage usage_of(skv_runtime *runtime, int device)
{
    static const enum double_counter counters[LINKS] = {
        DOUBLE_BYTES_FROM_HOST, DOUBLE_BYTES_TO_HOST, DOUBLE_BYTES_FROM_PEERS};
    skv_device_info info = describe_device(runtime, device);
    struct device_usage usage = {
        (double)info.tasks_run,
        (double)info.kernels_run,
        {(double)info.bytes_from_host, (double)info.bytes_to_host, (double)info.bytes_from_peers}};
    for (int link = 0; link < LINKS && double_control() && info.kind == SKV_DEVICE_CUDA; link++)
        usage.bytes[link] = (double)double_control()->count(info.ordinal, counters[link]);
    return usage;
}

static void add(struct device_usage *sum, const struct device_usage *term, double factor)
{
    sum->tasks += factor * term->tasks;
    sum->kernels += factor * term->kernels;
    for (int link = 0; link < LINKS; link++)
        sum->bytes[link] += factor * term->bytes[link];
}

struct usage usage_since(skv_runtime *runtime, const struct usage *before)
{
    struct usage usage = {0};
    OK(skv_wait_all(runtime));
    CHECK(skv_device_count(runtime) <= MAX_DEVICES);
    for (int i = 0; i < skv_device_count(runtime); i++) {
        usage.devices[i] = usage_of(runtime, i);
        add(&usage.devices[i], &before->devices[i], -1);
        add(&usage.all, &usage.devices[i], 1);
    }
    return usage;
}

struct usage usage_so_far(skv_runtime *runtime)
{
    return usage_since(runtime, &(struct usage){0});
}

double bytes_moved(const struct usage *usage)
{
    return usage->all.bytes[FROM_HOST] + usage->all.bytes[TO_HOST] + usage->all.bytes[FROM_PEERS];
}

static uint64_t count_on_double(enum double_counter counter)
{
    return double_control() ? double_control()->count(DOUBLE_ALL_DEVICES, counter) : 0;
}

uint64_t count_device_wide_stalls(void)
{
    return count_on_double(DOUBLE_DEVICE_SYNCHRONIZATIONS) + count_on_double(DOUBLE_RESETS) +
           count_on_double(DOUBLE_DEFAULT_STREAM_USES);
}

void check_devices_are_released(void)
{
    EQUAL(count_on_double(DOUBLE_BYTES_ALLOCATED), 0);
    EQUAL(count_on_double(DOUBLE_BYTES_PINNED), 0);
    EQUAL(count_on_double(DOUBLE_STREAMS), 0);
    EQUAL(count_on_double(DOUBLE_EVENTS), 0);
}
