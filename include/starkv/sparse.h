/* Row-sparse tensors, and fetching rows by id.
 *
 * A row-sparse tensor has a shape (R, d1, ...), a list of row ids, and for each of them a packed
 * row of d1 * ... elements. An unlisted row reads as zeros. It can be a value or an output of every
 * operation in store.h, on any key of its shape, mixed freely with dense tensors.
 *
 * The library writes ids in ascending order without repeats. The caller may list them in any order,
 * and repeated rows add up. Ids are checked when the tensor is read: one outside 0 to R - 1 fails
 * that operation, with SKV_ERR_INVALID at the next wait. */
#ifndef STARKV_SPARSE_H
#define STARKV_SPARSE_H

#include <starkv/store.h>

/* A row-sparse tensor with no rows; `ndim` is at least 1. Its memory follows its rows, not R. */
SKV_API skv_status skv_sparse_create(skv_runtime *runtime, skv_dtype dtype, int ndim,
                                     const int64_t *shape, skv_tensor **tensor);

SKV_API bool skv_tensor_is_sparse(const skv_tensor *tensor);

/* The count and the ids are contents, like the rows at skv_tensor_data(): wait for the tensor
 * before you read or change them, or do it in a task that uses it. Whatever writes the tensor may
 * move both arrays. These give 0 and null for a dense tensor. */
SKV_API int64_t skv_sparse_count(const skv_tensor *tensor);
SKV_API int64_t *skv_sparse_ids(const skv_tensor *tensor);

/* Sets the number of rows. The first rows and ids are kept, and added ones are zeros. */
SKV_API skv_status skv_sparse_resize(skv_tensor *tensor, int64_t count);

/* Replaces the contents with copies of `count` ids and rows. */
SKV_API skv_status skv_sparse_assign(skv_tensor *tensor, int64_t count, const int64_t *ids,
                                     const void *rows);

/* ---- Rows by id ----
 *
 * `ids` is a dense int32 or int64 tensor of any shape, or a row-sparse tensor, which stands for its
 * list of ids. They may be in any order, repeated or none, and may still be being computed. `out`
 * may be `ids` itself, and may have any element type. Its kind chooses the form of the result:
 *
 *   row-sparse  It has the source's shape, and gets exactly the distinct ids. A row that the source
 *               lacks is listed, with zeros or its initial value.
 *   dense       A look-up: its ith row is that of the ith id. Its shape is any extents that
 * multiply to the number of ids, followed by the source's d1, ...
 */

/* As skv_pull(), for some rows of a dense or row-sparse key. Only those rows travel. */
SKV_API skv_status skv_row_sparse_pull(skv_store *store, skv_key key, skv_tensor *out,
                                       skv_tensor *ids, int priority);

/* `id_count` is `count`, for one list for each output, or 1, for one list for all. The outputs of a
 * key that share an id tensor share one fetch. An output may not be the ids of another fetch. */
SKV_API skv_status skv_row_sparse_pull_many(skv_store *store, const skv_entry *outs, size_t count,
                                            skv_tensor *const *ids, size_t id_count, int priority);

/* Takes rows of `input`, which is row-sparse or dense, as a task. `out` may be `input`. */
SKV_API skv_status skv_sparse_retain(skv_tensor *input, skv_tensor *ids, skv_tensor *out,
                                     int priority);

#endif
