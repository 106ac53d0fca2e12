#include "gradient_fixtures.h"

bool is_last_rank(void)
{
    return job_rank() == job_size() - 1;
}

skv_tensor *from_last_rank(skv_tensor *tensor)
{
    return is_last_rank() ? tensor : SKV_NO_GRADIENT;
}

void use_optimizer(skv_store *store, skv_optimizer optimizer)
{
    OK(skv_store_set_optimizer(store, &optimizer));
}

void use_gradient_options(skv_store *store, bool mean, double clip_value)
{
    skv_gradient_options options = {sizeof options, mean, clip_value};
    OK(skv_store_set_gradient_options(store, &options));
}

void use_compression(skv_store *store, skv_compression_kind kind, double threshold)
{
    skv_compression compression = skv_compression_of(kind, threshold);
    OK(skv_store_set_compression(store, &compression));
}

bool can_compress(const skv_store *store)
{
    return !strstr(skv_store_type(store), "nccl");
}

void step_with(skv_store *store, skv_key key, skv_tensor *gradient, skv_commit_options options)
{
    OK(skv_step_begin(store));
    OK(skv_push(store, key, gradient, 0));
    OK(skv_step_commit(store, &options));
}

double element_of(skv_tensor *tensor, size_t index)
{
    OK(skv_wait_read(tensor));
    return get_real(array_of(tensor), index);
}
