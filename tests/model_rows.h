/* The model's tensors and keys, seen as rows. An object whose `elements.data` is null is absent. */
#ifndef SKV_TESTS_MODEL_ROWS_H
#define SKV_TESTS_MODEL_ROWS_H

#include "program.h"

/* A tensor's contents: `count` packed rows. A dense tensor has no ids, and all its rows. */
struct rows {
    struct array elements;
    int64_t *ids;
    size_t count;
    size_t length; /* of one row */
    size_t height; /* the first extent */
};

/* A key or a sum: every row in its place, and whether it is listed. */
struct table {
    struct array elements;
    bool *listed;
    size_t length;
    size_t height;
    bool sparse;
};

struct array new_array(skv_dtype dtype, size_t count);
void discard_array(struct array *array);
struct array row_at(struct array array, size_t length, size_t row);

/* Zeros. `count` is ignored for a dense layout. */
struct rows new_rows(const struct layout *layout, size_t count);
void discard_rows(struct rows *rows);

/* Zeros, with no row listed. */
struct table new_table(skv_dtype dtype, size_t height, size_t length, bool sparse);
void discard_table(struct table *table);

/* A sum may be absent at first. It stays sparse for as long as all its terms are. */
void add_rows(struct table *sum, struct rows term);
void add_table(struct table *sum, struct table term);

/* A tensor's value: repeated rows are added up, and the result has the tensor's type. */
struct table table_of(struct rows rows);

/* What a pull, and a pull of the rows that `ids` names, write to a tensor of that layout. */
struct rows read_table(struct table table, const struct layout *layout);
struct rows gather_rows(struct table table, struct rows ids, const struct layout *layout);

#endif
