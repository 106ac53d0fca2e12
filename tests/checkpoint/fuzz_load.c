/* A libFuzzer target for the reader. docs/checkpoint-format.md says how to run it. It works in the
 * current folder. */
#include "fuzzing.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static skv_runtime *runtime;
    if (!runtime)
        runtime = start_runtime(1);
    char path[64];
    snprintf(path, sizeof path, "fuzz-%d.skv", (int)getpid());
    struct blob file = {0};
    append_to(&file, data, size);
    reseal(file);
    try_file(runtime, "local", path, file);
    unlink(path);
    free(file.data);
    return 0;
}
