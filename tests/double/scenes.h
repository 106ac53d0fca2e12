/* Small uses of CUDA and NCCL, right and wrong, that teeth.sh runs on the double. */
#ifndef SKV_TESTS_DOUBLE_SCENES_H
#define SKV_TESTS_DOUBLE_SCENES_H

#include "tests/double/control.h"

#include <cuda_runtime_api.h>
#include <stdbool.h>

#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)
#define OK(call) EXPECT((call) == 0)

void expect(bool holds, const char *text, const char *file, int line);

/* Both make the device current. */
void *memory_on(int device, size_t bytes);
cudaStream_t stream_on(int device);

/* Each ends the process with status 0 unless a check fails or the double finds a fault. */
struct scene {
    const char *name;
    void (*play)(void);
};

// clang-format off
#define SCENE(function) {#function, function}
// clang-format on

/* The last has no name. */
extern const struct scene nccl_scenes[];

#endif
