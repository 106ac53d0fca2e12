/* Short forms for tests of row-sparse tensors. */
#ifndef SKV_TESTS_SPARSE_FIXTURES_H
#define SKV_TESTS_SPARSE_FIXTURES_H

#include "fixtures.h"

/* A count and an array, as NUMBERS gives. */
#define IDS(...) COUNT(((const int64_t[]){__VA_ARGS__})), ((const int64_t[]){__VA_ARGS__})
/* In place of IDS(...), NUMBERS(...). */
#define NO_ROWS 0, NULL, 0, NULL

skv_tensor *new_sparse(skv_runtime *runtime, skv_dtype dtype, int ndim, const int64_t *shape);
/* Row-sparse and float32. */
skv_tensor *new_sparse_rows(skv_runtime *runtime, int ndim, const int64_t *shape, size_t id_count,
                            const int64_t *ids, size_t number_count, const double *numbers);
/* Row-sparse and float32: `count` rows from id `first` on, with `number` in every element. */
skv_tensor *new_row_range(skv_runtime *runtime, int ndim, const int64_t *shape, int64_t first,
                          int64_t count, double number);
/* Dense and float32. */
skv_tensor *new_dense(skv_runtime *runtime, int ndim, const int64_t *shape, size_t count,
                      const double *numbers);
/* An int64 vector. */
skv_tensor *new_ids(skv_runtime *runtime, size_t count, const int64_t *ids);

/* The ids of a row-sparse tensor, as on_host() gives them. */
struct array listed_ids(const skv_tensor *tensor);
void set_id_series(skv_tensor *tensor, int64_t first, int64_t stride);

/* LISTS(tensor, IDS(...), NUMBERS(...)) waits for the tensor first. */
#define LISTS(tensor, ...) check_lists(HERE, tensor, 0, __VA_ARGS__)
#define LISTS_ABOUT(tensor, ...) check_lists(HERE, tensor, 1e-6, __VA_ARGS__)
/* What new_row_range() makes. */
#define LISTS_RANGE(tensor, first, count, number)                                                  \
    check_lists_range(HERE, tensor, first, count, number)

void check_lists(struct place place, skv_tensor *tensor, double tolerance, size_t id_count,
                 const int64_t *ids, size_t number_count, const double *numbers);
void check_lists_range(struct place place, skv_tensor *tensor, int64_t first, int64_t count,
                       double number);

/* These pull into a new row-sparse float64 tensor. */
skv_tensor *stored_rows(skv_runtime *runtime, skv_store *store, skv_key key);
skv_tensor *pulled_rows(skv_runtime *runtime, skv_store *store, skv_key key, skv_tensor *ids);

#endif
