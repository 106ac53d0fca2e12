/* skv_sparse_retain(): rows of a tensor by id, as an ordinary task. */
#include "ops/rows/selection.h"

#include "runtime/runtime.h"
#include "runtime/tensor.h"

#include <starkv/sparse.h>

struct retain {
    skv_tensor *input;
    skv_tensor *ids;
    skv_tensor *out;
};

/* Fills `packed`, which is zeros, with the wanted rows that the input has. */
static bool collect(const skv_tensor *input, const struct skv__selection *wanted, void *packed)
{
    struct skv__rows rows = skv__rows_of(input);
    struct skv__selection listed = {0};
    if (input->shape.is_sparse && !skv__select(&listed, &input->runtime->pool, &rows, 1))
        return false;
    for (int64_t i = 0, next = 0; i < wanted->count; i++) {
        struct skv__target row = skv__elements_at(packed, rows.dtype, i * rows.width);
        while (next < listed.count && listed.ids[next] < wanted->ids[i])
            next++;
        if (!input->shape.is_sparse)
            skv__convert(row, skv__row_at(&rows, wanted->ids[i]), (size_t)rows.width);
        else if (next < listed.count && listed.ids[next] == wanted->ids[i])
            skv__selection_sum(&listed, next, 0, rows.width, row);
    }
    skv__selection_free(&listed);
    return true;
}

static skv_status run_retain(void *const *data, void *argument)
{
    (void)data;
    const struct retain *retain = argument;
    const struct skv__shape *shape = &retain->input->shape;
    struct skv__rows input = skv__rows_of(retain->input);
    struct skv__rows ids = skv__ids_of(retain->ids);
    skv_status status = skv__check_ids(&ids, shape->extents[0]);
    if (status == SKV_OK)
        status = skv__check_ids(&input, shape->extents[0]);
    if (status != SKV_OK)
        return status;

    /* Through a buffer, because the output may be either of the other two. */
    struct skv__pool *pool = &retain->input->runtime->pool;
    struct skv__selection wanted;
    void *packed = NULL;
    if (skv__select(&wanted, pool, &ids, 1))
        packed =
            skv__pool_alloc_zeros(pool, wanted.count * input.width * skv_dtype_size(input.dtype));
    if (packed && collect(retain->input, &wanted, packed))
        status = skv__selection_prepare(&wanted, shape, &retain->out, 1);
    else
        status = SKV__FAIL(SKV_ERR_NO_MEMORY, "out of memory");
    for (int64_t i = 0; status == SKV_OK && i < wanted.count; i++)
        skv__selection_put(&wanted, i, input.width, 0, input.width,
                           skv__as_source(skv__elements_at(packed, input.dtype, i * input.width)),
                           retain->out);
    skv__pool_free(packed);
    skv__selection_free(&wanted);
    return status;
}

skv_status skv_sparse_retain(skv_tensor *input, skv_tensor *ids, skv_tensor *out, int priority)
{
    static const char *const roles[] = {"input", "tensor of ids", "output"};
    const skv_use uses[] = {{input, SKV_READ}, {ids, SKV_READ}, {out, SKV_WRITE}};
    for (size_t i = 0; i < 3; i++) {
        const char *problem = skv__tensor_problem(uses[i].tensor, i ? input->runtime : NULL);
        if (problem)
            return SKV__FAIL(SKV_ERR_INVALID, "%s: the %s %s", __func__, roles[i], problem);
    }
    skv_status status = skv__check_fetch(__func__, "the input", &input->shape, ids, out);
    if (status != SKV_OK)
        return status;
    struct retain retain = {input, ids, out};
    return skv_submit(input->runtime, &(skv_task){.size = sizeof(skv_task),
                                                  .name = __func__,
                                                  .function = run_retain,
                                                  .argument = &retain,
                                                  .argument_size = sizeof retain,
                                                  .uses = uses,
                                                  .use_count = 3,
                                                  .priority = priority});
}
