#include "sparse_fixtures.h"

skv_tensor *new_sparse(skv_runtime *runtime, skv_dtype dtype, int ndim, const int64_t *shape)
{
    skv_tensor *tensor = NULL;
    OK(skv_sparse_create_on(runtime, next_place(runtime), dtype, ndim, shape, &tensor));
    return tensor;
}

struct array listed_ids(const skv_tensor *tensor)
{
    return on_host(tensor, (struct array){skv_sparse_ids(tensor), SKV_INT64,
                                          (size_t)skv_sparse_count(tensor)});
}

void set_id_series(skv_tensor *tensor, int64_t first, int64_t stride)
{
    struct array ids = listed_ids(tensor);
    for (size_t i = 0; i < ids.count; i++)
        set_integer(ids, i, first + (int64_t)i * stride);
    write_back(skv_sparse_ids(tensor), ids);
}

skv_tensor *new_sparse_rows(skv_runtime *runtime, int ndim, const int64_t *shape, size_t id_count,
                            const int64_t *ids, size_t number_count, const double *numbers)
{
    skv_tensor *tensor = new_sparse(runtime, SKV_FLOAT32, ndim, shape);
    OK(skv_sparse_resize(tensor, (int64_t)id_count));
    OK(skv_copy(skv_sparse_ids(tensor), ids, id_count * sizeof *ids));
    set_elements(tensor, number_count, numbers);
    return tensor;
}

skv_tensor *new_row_range(skv_runtime *runtime, int ndim, const int64_t *shape, int64_t first,
                          int64_t count, double number)
{
    skv_tensor *tensor = new_sparse(runtime, SKV_FLOAT32, ndim, shape);
    OK(skv_sparse_resize(tensor, count));
    set_id_series(tensor, first, 1);
    fill_elements(tensor, number);
    return tensor;
}

skv_tensor *new_dense(skv_runtime *runtime, int ndim, const int64_t *shape, size_t count,
                      const double *numbers)
{
    skv_tensor *tensor = new_zeros(runtime, SKV_FLOAT32, ndim, shape);
    set_elements(tensor, count, numbers);
    return tensor;
}

skv_tensor *new_ids(skv_runtime *runtime, size_t count, const int64_t *ids)
{
    skv_tensor *tensor = new_zeros(runtime, SKV_INT64, SHAPE((int64_t)count));
    OK(skv_copy(skv_tensor_data(tensor), ids, count * sizeof *ids));
    return tensor;
}

static void check_count(struct place place, skv_tensor *tensor, int64_t count)
{
    check_status(place, "skv_wait_read", skv_wait_read(tensor), SKV_OK);
    check_equal(place, "the row count", skv_sparse_count(tensor), count);
}

void check_lists(struct place place, skv_tensor *tensor, double tolerance, size_t id_count,
                 const int64_t *ids, size_t number_count, const double *numbers)
{
    check_count(place, tensor, (int64_t)id_count);
    const int64_t *listed = listed_ids(tensor).data;
    for (size_t i = 0; i < id_count; i++)
        check_equal(place, "an id", listed[i], ids[i]);
    struct array rows = array_of(tensor);
    check_equal(place, "the element count", (int64_t)rows.count, (int64_t)number_count);
    for (size_t i = 0; i < number_count; i++)
        check_element(place, rows, i, numbers[i], tolerance);
}

void check_lists_range(struct place place, skv_tensor *tensor, int64_t first, int64_t count,
                       double number)
{
    check_count(place, tensor, count);
    const int64_t *ids = listed_ids(tensor).data;
    for (int64_t i = 0; i < count; i++)
        check_equal(place, "an id", ids[i], first + i);
    struct array rows = array_of(tensor);
    for (size_t i = 0; i < rows.count; i++)
        check_element(place, rows, i, number, 0);
}

skv_tensor *stored_rows(skv_runtime *runtime, skv_store *store, skv_key key)
{
    skv_key_info info = describe_key(store, key);
    skv_tensor *out = new_sparse(runtime, SKV_FLOAT64, info.ndim, info.shape);
    OK(skv_pull(store, key, out, 0));
    return out;
}

skv_tensor *pulled_rows(skv_runtime *runtime, skv_store *store, skv_key key, skv_tensor *ids)
{
    skv_key_info info = describe_key(store, key);
    skv_tensor *out = new_sparse(runtime, SKV_FLOAT64, info.ndim, info.shape);
    OK(skv_row_sparse_pull(store, key, out, ids, 0));
    return out;
}
