#include "model_rows.h"

#include "fixtures.h"

#include <stdlib.h>

struct array new_array(skv_dtype dtype, size_t count)
{
    return (struct array){allocate(count * element_bytes(dtype)), dtype, count};
}

void discard_array(struct array *array)
{
    free(array->data);
    array->data = NULL;
}

struct array row_at(struct array array, size_t length, size_t row)
{
    char *start = (char *)array.data + row * length * element_bytes(array.dtype);
    return (struct array){start, array.dtype, length};
}

struct rows new_rows(const struct layout *layout, size_t count)
{
    struct rows rows = {.length = layout->row_length, .height = (size_t)layout->shape[0]};
    rows.count = layout->sparse ? count : rows.height;
    rows.elements = new_array(layout->dtype, rows.count * rows.length);
    rows.ids = layout->sparse ? allocate(count * sizeof *rows.ids) : NULL;
    return rows;
}

void discard_rows(struct rows *rows)
{
    discard_array(&rows->elements);
    free(rows->ids);
    rows->ids = NULL;
}

struct table new_table(skv_dtype dtype, size_t height, size_t length, bool sparse)
{
    return (struct table){new_array(dtype, height * length), allocate(height * sizeof(bool)),
                          length, height, sparse};
}

void discard_table(struct table *table)
{
    discard_array(&table->elements);
    free(table->listed);
    *table = (struct table){0};
}

/* A row starts from its first term and not from zero, which would lose the sign of -0. */
static void add_row(struct table *sum, size_t row, struct array term)
{
    if (sum->listed[row])
        add_array(row_at(sum->elements, sum->length, row), term);
    else
        convert_array(row_at(sum->elements, sum->length, row), term);
    sum->listed[row] = true;
}

void add_rows(struct table *sum, struct rows term)
{
    if (!sum->elements.data)
        *sum = new_table(sum_type(term.elements.dtype), term.height, term.length, true);
    sum->sparse = sum->sparse && term.ids;
    for (size_t i = 0; i < term.count; i++)
        add_row(sum, term.ids ? (size_t)term.ids[i] : i, row_at(term.elements, term.length, i));
}

void add_table(struct table *sum, struct table term)
{
    if (!term.elements.data)
        return;
    if (!sum->elements.data)
        *sum = new_table(term.elements.dtype, term.height, term.length, true);
    sum->sparse = sum->sparse && term.sparse;
    for (size_t row = 0; row < term.height; row++)
        if (term.listed[row])
            add_row(sum, row, row_at(term.elements, term.length, row));
}

struct table table_of(struct rows rows)
{
    struct table table = {0};
    add_rows(&table, rows);
    struct array narrowed = new_array(rows.elements.dtype, table.elements.count);
    convert_array(narrowed, table.elements);
    discard_array(&table.elements);
    table.elements = narrowed;
    return table;
}

static struct rows pack_rows(struct table table, const bool *wanted, const struct layout *layout)
{
    size_t count = 0;
    for (size_t row = 0; row < table.height; row++)
        count += wanted[row];
    struct rows rows = new_rows(layout, count);
    for (size_t row = 0, next = 0; row < table.height; row++) {
        if (!wanted[row])
            continue;
        rows.ids[next] = (int64_t)row;
        convert_array(row_at(rows.elements, rows.length, next++),
                      row_at(table.elements, table.length, row));
    }
    return rows;
}

struct rows read_table(struct table table, const struct layout *layout)
{
    if (layout->sparse)
        return pack_rows(table, table.listed, layout);
    struct rows rows = new_rows(layout, 0);
    convert_array(rows.elements, table.elements);
    return rows;
}

struct rows gather_rows(struct table table, struct rows ids, const struct layout *layout)
{
    struct array list = ids.ids ? (struct array){ids.ids, SKV_INT64, ids.count} : ids.elements;
    if (!layout->sparse) {
        struct rows rows = new_rows(layout, 0);
        for (size_t i = 0; i < list.count; i++)
            convert_array(row_at(rows.elements, rows.length, i),
                          row_at(table.elements, table.length, (size_t)get_integer(list, i)));
        return rows;
    }
    bool *wanted = allocate(table.height * sizeof *wanted);
    for (size_t i = 0; i < list.count; i++)
        wanted[get_integer(list, i)] = true;
    struct rows rows = pack_rows(table, wanted, layout);
    free(wanted);
    return rows;
}
