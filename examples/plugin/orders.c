/* Sums a few keys in the store that is named, each rank starting at another key.
 *
 *     STARKV_PLUGINS=./allreduce.so mpirun -n 3 ./orders allreduce
 */
#include <starkv.h>
#include <stdio.h>

#define KEYS 4

static bool sum_keys(skv_runtime *runtime, skv_store *store, float values[KEYS])
{
    const int rank = skv_store_rank(store);
    for (int i = 0; i < KEYS; i++) {
        const int key = (rank + i) % KEYS;
        values[key] = (float)((key + 1) * (rank + 1));
        skv_tensor *tensor = NULL;
        if (skv_tensor_wrap(runtime, &values[key], SKV_FLOAT32, 0, NULL, &tensor) ||
            skv_pushpull(store, skv_key_int(key), tensor, NULL, -key))
            return false;
    }
    return skv_store_wait(store) == SKV_OK;
}

int main(int argc, char **argv)
{
    float values[KEYS];
    skv_runtime *runtime = NULL;
    skv_store *store = NULL;
    bool failed = skv_runtime_create(NULL, &runtime) ||
                  skv_store_create(runtime, argc > 1 ? argv[1] : "allreduce", NULL, &store) ||
                  !sum_keys(runtime, store, values);
    if (failed)
        fprintf(stderr, "%s\n", skv_last_error());
    else
        printf("rank %d: %g %g %g %g\n", skv_store_rank(store), values[0], values[1], values[2],
               values[3]);
    if (skv_runtime_destroy(runtime) && !failed) {
        fprintf(stderr, "%s\n", skv_last_error());
        return 1;
    }
    return failed;
}
