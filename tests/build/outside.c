/* A user's program, built against the installed library. Prints its version if a push works. */
#include <starkv.h>

#include <stdio.h>
#include <stdlib.h>

static void check(skv_status status)
{
    if (status != SKV_OK) {
        fprintf(stderr, "%s\n", skv_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    float in[] = {1, 2};
    float out[] = {0, 0};
    const int64_t shape[] = {2};
    const skv_key key = skv_key_str("weight");
    skv_runtime *runtime;
    skv_store *store;
    skv_tensor *value;
    skv_tensor *result;

    check(skv_runtime_create(NULL, &runtime));
    check(skv_store_create(runtime, "local", NULL, &store));
    check(skv_tensor_wrap(runtime, in, SKV_FLOAT32, 1, shape, &value));
    check(skv_tensor_wrap(runtime, out, SKV_FLOAT32, 1, shape, &result));
    check(skv_init(store, key, result, NULL));
    check(skv_pushpull(store, key, value, result, 0));
    check(skv_runtime_destroy(runtime));

    if (out[0] != 1 || out[1] != 2) {
        fprintf(stderr, "pushed 1 and 2, but pulled %g and %g\n", out[0], out[1]);
        return EXIT_FAILURE;
    }
    puts(skv_version());
    return EXIT_SUCCESS;
}
