/* The life of a tensor. */
#include "runtime/tensor.h"

#include "runtime/buffer.h"
#include "runtime/device/work.h"
#include "runtime/runtime.h"

#include <starkv/sparse.h>

#include <search.h>
#include <stdlib.h>

/* The live tensors of the process that have any bytes, ordered by address. */
static void *live_memory;
static pthread_mutex_t live_memory_lock = PTHREAD_MUTEX_INITIALIZER;

/* Overlapping tensors compare as equal. */
static int compare_memory(const void *left, const void *right)
{
    const skv_tensor *a = left;
    const skv_tensor *b = right;
    if ((uintptr_t)a->data + skv__shape_bytes(&a->shape) <= (uintptr_t)b->data)
        return -1;
    return (uintptr_t)b->data + skv__shape_bytes(&b->shape) <= (uintptr_t)a->data;
}

/* What StarPU sees of it. */
static size_t fixed_bytes(const skv_tensor *tensor)
{
    return tensor->shape.is_sparse ? 0 : skv__shape_bytes(&tensor->shape);
}

static skv_status claim_memory(const char *call, skv_tensor *tensor)
{
    if (fixed_bytes(tensor) == 0)
        return SKV_OK;
    skv_status status = SKV_OK;
    pthread_mutex_lock(&live_memory_lock);
    skv_tensor **found = tsearch(tensor, &live_memory, compare_memory);
    if (!found)
        status = SKV__NO_MEMORY(call);
    else if (*found != tensor)
        status = SKV__FAIL(SKV_ERR_INVALID, "%s: %s at %p overlaps the live tensor %s at %p", call,
                           skv__shape_text(&tensor->shape).text, tensor->data,
                           skv__shape_text(&(*found)->shape).text, (*found)->data);
    pthread_mutex_unlock(&live_memory_lock);
    return status;
}

static void disclaim_memory(skv_tensor *tensor)
{
    if (fixed_bytes(tensor) == 0)
        return;
    pthread_mutex_lock(&live_memory_lock);
    tdelete(tensor, &live_memory, compare_memory);
    pthread_mutex_unlock(&live_memory_lock);
}

/* Makes the addresses of a tensor on the caller's device memory lead to that device. */
static skv_status register_addresses(const char *call, skv_tensor *tensor)
{
    if (!tensor->device || tensor->owns_data || fixed_bytes(tensor) == 0)
        return SKV_OK;
    struct skv__block *block = malloc(sizeof *block);
    if (!block)
        return SKV__NO_MEMORY(call);
    *block = (struct skv__block){tensor->data, fixed_bytes(tensor), .device = tensor->device};
    skv_status status = skv__address_add(block);
    if (status == SKV_OK) {
        tensor->wrapped = block;
        return SKV_OK;
    }
    free(block);
    if (status == SKV_ERR_NO_MEMORY)
        return SKV__NO_MEMORY(call);
    return SKV__FAIL(status, "%s: %s at %p overlaps StarKV's own device memory", call,
                     skv__shape_text(&tensor->shape).text, tensor->data);
}

static void free_contents(const skv_tensor *tensor)
{
    if (tensor->wrapped) {
        skv__address_remove(tensor->wrapped);
        free(tensor->wrapped);
    }
    if (tensor->owns_data)
        (tensor->device ? skv__device_free : skv__pool_free)(tensor->data);
    if (tensor->shape.is_sparse) {
        (tensor->device ? skv__device_free : free)(tensor->data);
        (tensor->device ? skv__device_free : free)(tensor->ids);
    }
    skv__error_release(tensor->failure);
}

static void free_tensor(skv_tensor *tensor)
{
    free_contents(tensor);
    free(tensor);
}

static skv_status check_memory(const char *call, const void *data, const struct skv__shape *shape)
{
    if (!data && shape->elements > 0)
        return SKV__NULL_ARGUMENT(call, "data");
    if ((uintptr_t)data % skv_dtype_size(shape->dtype) != 0)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %p is not aligned for %s", call, data,
                         skv_dtype_name(shape->dtype));
    if ((uintptr_t)data > UINTPTR_MAX - skv__shape_bytes(shape))
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %s at %p runs past the end of memory", call,
                         skv__shape_text(shape).text, data);
    return SKV_OK;
}

/* Completes a tensor from a draft that has its runtime, shape and data; frees owned data on
 * failure. */
static skv_status register_tensor(const char *call, const skv_tensor *draft, skv_tensor **result)
{
    skv_tensor *tensor = malloc(sizeof *tensor);
    if (!tensor) {
        free_contents(draft);
        return SKV__NO_MEMORY(call);
    }
    *tensor = *draft;
    skv_status status = claim_memory(call, tensor);
    if (status == SKV_OK && (status = register_addresses(call, tensor)) != SKV_OK)
        disclaim_memory(tensor);
    if (status != SKV_OK) {
        free_tensor(tensor);
        return status;
    }
    tensor->handle =
        skv__buffer_register(tensor->shape.is_sparse ? NULL : tensor->data, fixed_bytes(tensor));
    tensor->home_node = starpu_data_get_home_node(tensor->handle);
    pthread_mutex_lock(&tensor->runtime->submit_lock);
    LIST_INSERT_HEAD(&tensor->runtime->tensors, tensor, link);
    pthread_mutex_unlock(&tensor->runtime->submit_lock);
    *result = tensor;
    return SKV_OK;
}

static skv_status draft_tensor(const char *call, skv_runtime *runtime, skv_dtype dtype, int ndim,
                               const int64_t *shape, skv_tensor **result, skv_tensor *draft)
{
    if (!result)
        return SKV__NULL_ARGUMENT(call, "tensor");
    *result = NULL;
    if (!runtime)
        return SKV__NULL_ARGUMENT(call, "runtime");
    *draft = (skv_tensor){.runtime = runtime};
    return skv__shape_init(call, &draft->shape, dtype, ndim, shape);
}

static skv_status allocate_zeros(const char *call, skv_tensor *draft)
{
    size_t bytes = skv__shape_bytes(&draft->shape);
    draft->owns_data = true;
    draft->data = draft->device ? skv__device_alloc(draft->device, bytes)
                                : skv__pool_alloc_zeros(&draft->runtime->pool, bytes);
    if (!draft->data)
        return SKV__FAIL(SKV_ERR_NO_MEMORY, "%s: out of %smemory for %s", call,
                         draft->device ? "device " : "", skv__shape_text(&draft->shape).text);
    if (!draft->device)
        return SKV_OK;
    skv__work_begin(draft->device);
    skv__work_zero(draft->data, bytes);
    return skv__work_end_call(call);
}

static skv_status allocate_no_rows(const char *call, skv_tensor *draft)
{
    if (draft->shape.ndim == 0)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: a row-sparse tensor needs at least one dimension",
                         call);
    draft->shape.is_sparse = true;
    draft->ids = draft->device ? skv__device_alloc(draft->device, 1) : malloc(sizeof *draft->ids);
    draft->data = draft->device ? skv__device_alloc(draft->device, 1) : malloc(1);
    return draft->ids && draft->data ? SKV_OK : SKV__NO_MEMORY(call);
}

static skv_status create(const char *call, skv_status (*allocate)(const char *, skv_tensor *),
                         skv_runtime *runtime, int device, skv_dtype dtype, int ndim,
                         const int64_t *shape, skv_tensor **tensor)
{
    skv_tensor draft;
    skv_status status = draft_tensor(call, runtime, dtype, ndim, shape, tensor, &draft);
    if (status == SKV_OK)
        status = skv__device_by_number(call, device, &draft.device);
    if (status != SKV_OK)
        return status;
    status = allocate(call, &draft);
    if (status == SKV_OK)
        return register_tensor(call, &draft, tensor);
    free_contents(&draft);
    return status;
}

skv_status skv_tensor_create(skv_runtime *runtime, skv_dtype dtype, int ndim, const int64_t *shape,
                             skv_tensor **tensor)
{
    return create(__func__, allocate_zeros, runtime, SKV_HOST, dtype, ndim, shape, tensor);
}

skv_status skv_tensor_create_on(skv_runtime *runtime, int device, skv_dtype dtype, int ndim,
                                const int64_t *shape, skv_tensor **tensor)
{
    return create(__func__, allocate_zeros, runtime, device, dtype, ndim, shape, tensor);
}

skv_status skv_sparse_create(skv_runtime *runtime, skv_dtype dtype, int ndim, const int64_t *shape,
                             skv_tensor **tensor)
{
    return create(__func__, allocate_no_rows, runtime, SKV_HOST, dtype, ndim, shape, tensor);
}

skv_status skv_sparse_create_on(skv_runtime *runtime, int device, skv_dtype dtype, int ndim,
                                const int64_t *shape, skv_tensor **tensor)
{
    return create(__func__, allocate_no_rows, runtime, device, dtype, ndim, shape, tensor);
}

static skv_status expect_host_memory(const char *call, skv_tensor *draft)
{
    struct skv__device *device = NULL;
    if (fixed_bytes(draft) > 0 && (skv__device_locate(call, draft->data, &device) || device))
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %p is device memory; see skv_tensor_wrap_cuda()",
                         call, draft->data);
    return SKV_OK;
}

static skv_status expect_cuda_memory(const char *call, skv_tensor *draft)
{
    skv_status status = skv__need_cuda(call, &draft->device);
    size_t bytes = fixed_bytes(draft);
    /* A tensor with no elements may have any address, and is on the first GPU. */
    if (status != SKV_OK || bytes == 0)
        return status;
    struct skv__device *at_end = NULL;
    status = skv__device_locate(call, draft->data, &draft->device);
    if (status != SKV_OK)
        return status;
    if (!draft->device || draft->device->kind != SKV_DEVICE_CUDA)
        return SKV__FAIL(SKV_ERR_INVALID,
                         "%s: %p is not CUDA device memory; for host or managed memory see "
                         "skv_tensor_wrap()",
                         call, draft->data);
    if (skv__device_locate(call, (char *)draft->data + bytes - 1, &at_end) != SKV_OK ||
        at_end != draft->device)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %s at %p runs past the end of device memory", call,
                         skv__shape_text(&draft->shape).text, draft->data);
    return SKV_OK;
}

static skv_status wrap(const char *call, skv_status (*expect)(const char *, skv_tensor *),
                       skv_runtime *runtime, void *data, skv_dtype dtype, int ndim,
                       const int64_t *shape, skv_tensor **tensor)
{
    skv_tensor draft;
    skv_status status = draft_tensor(call, runtime, dtype, ndim, shape, tensor, &draft);
    if (status == SKV_OK)
        status = check_memory(call, data, &draft.shape);
    if (status != SKV_OK)
        return status;
    draft.data = data;
    status = expect(call, &draft);
    return status == SKV_OK ? register_tensor(call, &draft, tensor) : status;
}

skv_status skv_tensor_wrap(skv_runtime *runtime, void *data, skv_dtype dtype, int ndim,
                           const int64_t *shape, skv_tensor **tensor)
{
    return wrap(__func__, expect_host_memory, runtime, data, dtype, ndim, shape, tensor);
}

skv_status skv_tensor_wrap_cuda(skv_runtime *runtime, void *data, skv_dtype dtype, int ndim,
                                const int64_t *shape, skv_tensor **tensor)
{
    return wrap(__func__, expect_cuda_memory, runtime, data, dtype, ndim, shape, tensor);
}

const char *skv__tensor_problem(const skv_tensor *tensor, const skv_runtime *runtime)
{
    if (!tensor)
        return "is null";
    if (!tensor->runtime)
        return "is SKV_NO_GRADIENT, which can only be pushed";
    return runtime && tensor->runtime != runtime ? "belongs to another runtime" : NULL;
}

skv_status skv__check_tensor_wait(const char *call, const skv_tensor *tensor)
{
    const char *problem = skv__tensor_problem(tensor, NULL);
    return problem ? SKV__FAIL(SKV_ERR_INVALID, "%s: the tensor %s", call, problem)
                   : skv__check_may_wait(call);
}

skv_status skv_tensor_destroy(skv_tensor *tensor)
{
    if (!tensor)
        return SKV_OK;
    skv_status status = skv__check_tensor_wait(__func__, tensor);
    if (status != SKV_OK)
        return status;

    skv_runtime *runtime = tensor->runtime;
    pthread_mutex_lock(&runtime->submit_lock);
    const char *obstacle = tensor->graphs > 0 ? "part of a graph; destroy the graph first" : NULL;
    if (tensor->promised > 0)
        obstacle = "an output of a step that is still open";
    if (!obstacle)
        LIST_REMOVE(tensor, link);
    pthread_mutex_unlock(&runtime->submit_lock);
    if (obstacle)
        return SKV__FAIL(SKV_ERR_STATE, "%s: the tensor is %s", __func__, obstacle);

    skv__tensor_drain(tensor);
    starpu_data_unregister(tensor->handle);
    disclaim_memory(tensor);
    free_tensor(tensor);
    return SKV_OK;
}

size_t skv__uses_add(skv_use *uses, size_t *count, skv_use use)
{
    skv_tensor *tensor = use.tensor;
    if (tensor->slot < *count && uses[tensor->slot].tensor == tensor) {
        uses[tensor->slot].access |= use.access;
    } else {
        tensor->slot = (*count)++;
        uses[tensor->slot] = use;
    }
    return tensor->slot;
}

void *skv_tensor_data(const skv_tensor *tensor)
{
    return tensor ? tensor->data : NULL;
}

int skv_tensor_device(const skv_tensor *tensor)
{
    return tensor && tensor->device ? tensor->device->index : SKV_HOST;
}

skv_dtype skv_tensor_dtype(const skv_tensor *tensor)
{
    return tensor ? tensor->shape.dtype : 0;
}

int skv_tensor_ndim(const skv_tensor *tensor)
{
    return tensor ? tensor->shape.ndim : 0;
}

const int64_t *skv_tensor_shape(const skv_tensor *tensor)
{
    return tensor ? tensor->shape.extents : NULL;
}

int64_t skv_tensor_elements(const skv_tensor *tensor)
{
    return tensor ? tensor->shape.elements : 0;
}

starpu_data_handle_t skv_tensor_handle(skv_tensor *tensor)
{
    if (skv__tensor_problem(tensor, NULL))
        return NULL;
    if (!atomic_exchange(&tensor->runtime->handles_shared, true))
        skv__unpark_holds(tensor->runtime);
    return tensor->handle;
}
