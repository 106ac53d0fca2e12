/* usage: tests/double/scenes NAME */
#include "config.h"

#include "tests/double/scenes.h"

#include "ops/kernels/device/plan.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BYTES = 64,
    FILLED = 7
};

void expect(bool holds, const char *text, const char *file, int line)
{
    if (!holds) {
        fprintf(stderr, "%s:%d: not true: %s\n", file, line, text);
        _exit(1);
    }
}

void *memory_on(int device, size_t bytes)
{
    void *memory;
    OK(cudaSetDevice(device));
    OK(cudaMalloc(&memory, bytes));
    return memory;
}

cudaStream_t stream_on(int device)
{
    cudaStream_t stream;
    OK(cudaSetDevice(device));
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static void follow(cudaStream_t stream, cudaStream_t earlier)
{
    cudaEvent_t event;
    OK(cudaEventCreate(&event));
    OK(cudaEventRecord(event, earlier));
    OK(cudaStreamWaitEvent(stream, event, 0));
    OK(cudaEventDestroy(event));
}

static int first_byte(const void *memory, cudaStream_t stream)
{
    unsigned char byte;
    OK(cudaMemcpyAsync(&byte, memory, 1, cudaMemcpyDeviceToHost, stream));
    OK(cudaStreamSynchronize(stream));
    return byte;
}

/* One stream fills an array, a side stream copies it, and the first reads the copy. */
static int through_side_stream(bool waits_before, bool waits_after)
{
    cudaStream_t stream = stream_on(0), side = stream_on(0);
    void *filled = memory_on(0, BYTES), *copy = memory_on(0, BYTES);
    OK(cudaMemsetAsync(filled, FILLED, BYTES, stream));
    if (waits_before)
        follow(side, stream);
    OK(cudaMemcpyAsync(copy, filled, BYTES, cudaMemcpyDeviceToDevice, side));
    if (waits_after)
        follow(stream, side);
    return first_byte(copy, stream);
}

static void missing_waits_show(void)
{
    EXPECT(through_side_stream(true, true) == FILLED);
    EXPECT(through_side_stream(false, true) == DOUBLE_POISON);
    EXPECT(through_side_stream(true, false) == DOUBLE_POISON);
}

static void default_stream_orders_blocking_streams_only(void)
{
    cudaStream_t blocking, other = stream_on(0);
    OK(cudaStreamCreate(&blocking));
    void *memory = memory_on(0, BYTES);
    OK(cudaMemset(memory, FILLED, BYTES));
    EXPECT(first_byte(memory, other) == DOUBLE_POISON);
    EXPECT(first_byte(memory, blocking) == FILLED);
    EXPECT(double_control()->count(0, DOUBLE_DEFAULT_STREAM_USES) == 1);
    EXPECT(double_control()->count(1, DOUBLE_CONTEXTS) == 0);
}

static void set_flag(void *flag)
{
    *(atomic_bool *)flag = true;
}

static void held_stream_waits(void)
{
    cudaStream_t stream = stream_on(0);
    atomic_bool has_run = false;
    double_control()->hold(stream);
    OK(cudaLaunchHostFunc(stream, set_flag, &has_run));
    for (int i = 0; i < 30; i++)
        EXPECT(cudaStreamQuery(stream) == cudaErrorNotReady && !has_run);
    double_control()->release(stream);
    while (!has_run)
        usleep(100);
    OK(cudaStreamSynchronize(stream));
}

static void errors_come_when_asked_for(void)
{
    void *memory = memory_on(0, BYTES), *more;
    double_control()->fail(DOUBLE_FAIL_ALLOCATION, 2);
    OK(cudaMalloc(&more, BYTES));
    EXPECT(cudaMalloc(&more, BYTES) == cudaErrorMemoryAllocation);
    double_control()->limit_memory(0, (size_t)3 * BYTES);
    EXPECT(cudaMalloc(&more, BYTES + 1) == cudaErrorMemoryAllocation);
    OK(cudaMalloc(&more, BYTES));
    EXPECT(cudaMemcpy((char *)more + 1, memory, BYTES, cudaMemcpyDefault) == cudaErrorInvalidValue);
}

/* Both of CUB's ways: one tile, and sweeps. */
static void sort_is_stable(void)
{
    for (int64_t count = 100; count <= 10000; count *= 100) {
        size_t bytes = (size_t)count * sizeof(int64_t);
        int64_t *ids = malloc(3 * bytes);
        EXPECT(ids);
        int64_t *sorted = ids + count, *positions = sorted + count;
        for (int64_t i = 0; i < count; i++)
            ids[i] = (i * 7919 % 41 - 20) * 1000000007;
        int64_t *arrays = memory_on(0, 3 * bytes);
        size_t scratch_bytes = skv__cuda_kernels.sort_scratch_bytes(count);
        struct skv__id_sort sort = {count,
                                    {arrays, SKV_INT64},
                                    arrays + count,
                                    arrays + 2 * count,
                                    memory_on(0, scratch_bytes),
                                    scratch_bytes};
        OK(cudaMemcpy(arrays, ids, bytes, cudaMemcpyHostToDevice));
        OK(skv__cuda_kernels.sort(&(struct skv__launch){0}, &sort));
        OK(cudaMemcpy(sorted, sort.sorted, 2 * bytes, cudaMemcpyDeviceToHost));
        for (int64_t i = 0; i < count; i++)
            EXPECT(sorted[i] == ids[positions[i]] &&
                   (i == 0 || sorted[i - 1] < sorted[i] ||
                    (sorted[i - 1] == sorted[i] && positions[i - 1] < positions[i])));
        sort.scratch_bytes--; /* which one tile does not use */
        EXPECT(count == 100 || skv__cuda_kernels.sort(&(struct skv__launch){0}, &sort));
        free(ids);
    }
}

static void convert_on_device_0(void *to, const void *from, size_t count)
{
    struct skv__pass pass = {count, &(struct skv__source){from, SKV_FLOAT16}, 1,
                             .value = {to, SKV_FLOAT32}};
    OK(cudaSetDevice(0));
    OK(skv__plan_pass(&(struct skv__launch){0}, &pass, skv__cuda_kernels.queue));
    OK(cudaDeviceSynchronize());
}

static void kernel_on_host_memory(void)
{
    convert_on_device_0(memory_on(0, BYTES), &(float){0}, 1);
}

static void kernel_on_another_device(void)
{
    convert_on_device_0(memory_on(0, BYTES), memory_on(1, BYTES), 1);
}

static void kernel_misaligned(void)
{
    convert_on_device_0((char *)memory_on(0, BYTES) + 2, memory_on(0, BYTES), 1);
}

static void kernel_overruns(void)
{
    convert_on_device_0(memory_on(0, BYTES), memory_on(0, BYTES), BYTES / sizeof(float) + 1);
}

static void host_reads_device(void)
{
    printf("%d\n", *(char *)memory_on(0, BYTES));
}

static void free_too_soon(void)
{
    void *memory = memory_on(0, BYTES);
    OK(cudaMemsetAsync(memory, 0, BYTES, stream_on(0)));
    OK(cudaFree(memory));
}

static const struct scene cuda_scenes[] = {SCENE(missing_waits_show),
                                           SCENE(default_stream_orders_blocking_streams_only),
                                           SCENE(held_stream_waits),
                                           SCENE(errors_come_when_asked_for),
                                           SCENE(sort_is_stable),
                                           SCENE(kernel_on_host_memory),
                                           SCENE(kernel_on_another_device),
                                           SCENE(kernel_misaligned),
                                           SCENE(kernel_overruns),
                                           SCENE(host_reads_device),
                                           SCENE(free_too_soon),
                                           {0}};

static void play_if_among(const struct scene *scenes, const char *name)
{
    for (; scenes->name; scenes++) {
        if (strcmp(scenes->name, name) == 0) {
            scenes->play();
            exit(0);
        }
    }
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2 && double_control());
    play_if_among(cuda_scenes, argv[1]);
#ifdef HAVE_NCCL
    play_if_among(nccl_scenes, argv[1]);
#endif
    fprintf(stderr, "there is no scene %s\n", argv[1]);
    return 2;
}
