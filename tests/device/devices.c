#include "tests/device/devices.h"

#include <inttypes.h>
#include <stdlib.h>

skv_status start_with(const char *devices, skv_runtime **runtime)
{
    const char *chosen = getenv("STARKV_DEVICES");
    setenv("STARKV_DEVICES", "opencl", !chosen || strcmp(chosen, "none") == 0);
    setenv("POCL_DEVICES", "pthread pthread", 0);
    skv_runtime_options options = {.size = sizeof options, .workers = 2, .devices = devices};
    return skv_runtime_create(&options, runtime);
}

skv_runtime *start_devices(void)
{
    skv_runtime *runtime;
    skv_status status = start_with(NULL, &runtime);
    if (status == SKV_ERR_UNSUPPORTED)
        skip_test(skv_last_error());
    OK(status);
    if (skv_device_count(runtime) < 2) {
        OK(skv_runtime_destroy(runtime));
        skip_test("needs two devices");
    }
    return runtime;
}

skv_tensor *new_integers(skv_runtime *runtime, int device, int64_t count)
{
    skv_tensor *tensor;
    OK(skv_tensor_create_on(runtime, device, SKV_INT32, 1, &count, &tensor));
    return tensor;
}

skv_tensor *new_sequence(skv_runtime *runtime, int device, int64_t count, int32_t first)
{
    skv_tensor *tensor = new_integers(runtime, device, count);
    int32_t *numbers = allocate((size_t)count * sizeof *numbers);
    for (int32_t i = 0; i < count; i++)
        numbers[i] = first + i;
    OK(skv_copy(skv_tensor_data(tensor), numbers, (size_t)count * sizeof *numbers));
    free(numbers);
    return tensor;
}

void check_sequence(struct place place, const void *data, int64_t count, int32_t first)
{
    int32_t *numbers = allocate((size_t)count * sizeof *numbers);
    OK(skv_copy(numbers, data, (size_t)count * sizeof *numbers));
    for (int32_t i = 0; i < count; i++)
        if (numbers[i] != first + i)
            fail_at(place, "element %" PRId32 " is %" PRId32 ", not %" PRId32, i, numbers[i],
                    first + i);
    free(numbers);
}
