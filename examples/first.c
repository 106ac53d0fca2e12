/* One step of SGD on the sum of all ranks' gradients. README.md quotes what follows. */
#include <starkv.h>
#include <stdio.h>

int main(void)
{
    float weight[] = {10, 20, 30};
    float gradient[] = {2, 4, 6};
    const int64_t shape[] = {3};
    const skv_key key = skv_key_str("weight");
    const skv_optimizer sgd = skv_sgd(0.5);
    skv_runtime *runtime = NULL;
    skv_store *store = NULL;
    skv_tensor *w = NULL, *g = NULL;

    bool failed = skv_runtime_create(NULL, &runtime) ||
                  skv_store_create(runtime, "dist_sync", NULL, &store) ||
                  skv_store_set_optimizer(store, &sgd) ||
                  skv_tensor_wrap(runtime, weight, SKV_FLOAT32, 1, shape, &w) ||
                  skv_tensor_wrap(runtime, gradient, SKV_FLOAT32, 1, shape, &g) ||
                  skv_init(store, key, w, NULL) ||     /* the store takes rank 0's weight */
                  skv_pushpull(store, key, g, w, 0) || /* returns at once */
                  skv_wait_read(w);                    /* weight -= 0.5 * sum of gradients */
    if (!failed)
        printf("rank %d: %g %g %g\n", skv_store_rank(store), weight[0], weight[1], weight[2]);
    if (skv_runtime_destroy(runtime) || failed) {
        fprintf(stderr, "%s\n", skv_last_error());
        return 1;
    }
    return 0;
}
