/* Short forms of what most tests need. Tensors are left for skv_runtime_destroy() to free. */
#ifndef SKV_TESTS_FIXTURES_H
#define SKV_TESTS_FIXTURES_H

#include "places.h"

#include <stdatomic.h>

extern const char *const store_types[3];
extern const skv_dtype all_dtypes[6];

/* 0 for `workers` or `slice_bytes` is the default. */
skv_runtime *start_runtime(int workers);
skv_store *open_store(skv_runtime *runtime, const char *type, int64_t slice_bytes);
skv_runtime_info describe_runtime(skv_runtime *runtime);
skv_device_info describe_device(skv_runtime *runtime, int device);
skv_key_info describe_key(skv_store *store, skv_key key);
size_t count_keys(skv_store *store);

/* For the end of a test that has provoked failures. */
void forget_failures(skv_runtime *runtime);

/* Zeroed memory; never null. */
void *allocate(size_t bytes);
long peak_resident_kib(void);
/* Of one core, that the process uses while this thread sleeps for a while. */
double cpu_share_while_sleeping(void);

/* ---- Tensors ---- */

/* Each gives two arguments: a count and an array. */
#define NUMBERS(...) COUNT(((const double[]){__VA_ARGS__})), ((const double[]){__VA_ARGS__})
#define SHAPE(...) (int)COUNT(((const int64_t[]){__VA_ARGS__})), ((const int64_t[]){__VA_ARGS__})

#define VECTOR(runtime, ...) new_vector(runtime, SKV_FLOAT32, NUMBERS(__VA_ARGS__))
#define VECTOR_OF(runtime, dtype, ...) new_vector(runtime, dtype, NUMBERS(__VA_ARGS__))

skv_tensor *new_zeros(skv_runtime *runtime, skv_dtype dtype, int ndim, const int64_t *shape);
skv_tensor *new_vector(skv_runtime *runtime, skv_dtype dtype, size_t count, const double *numbers);
/* A float32 vector. */
skv_tensor *new_filled(skv_runtime *runtime, int64_t elements, double number);

/* The elements, or a row-sparse tensor's packed rows, as on_host() gives them. */
struct array array_of(const skv_tensor *tensor);
/* These two do not wait for the tensor. */
void set_elements(skv_tensor *tensor, size_t count, const double *numbers);
void fill_elements(skv_tensor *tensor, double number);

/* These wait for the tensor first. PULLS pulls into a new float64 tensor. */
#define HOLDS(tensor, ...) check_holds(HERE, tensor, 0, NUMBERS(__VA_ARGS__))
#define HOLDS_ABOUT(tensor, ...) check_holds(HERE, tensor, 1e-6, NUMBERS(__VA_ARGS__))
#define HOLDS_ONLY(tensor, number) check_holds_only(HERE, tensor, number)
#define PULLS(runtime, store, key, ...) HOLDS(pulled(runtime, store, key), __VA_ARGS__)
#define PULLS_ABOUT(runtime, store, key, ...) HOLDS_ABOUT(pulled(runtime, store, key), __VA_ARGS__)

void check_element(struct place place, struct array array, size_t index, double expected,
                   double tolerance);
void check_holds(struct place place, skv_tensor *tensor, double tolerance, size_t count,
                 const double *numbers);
void check_holds_only(struct place place, skv_tensor *tensor, double number);
skv_tensor *pulled(skv_runtime *runtime, skv_store *store, skv_key key);

/* ---- Tasks and updaters ---- */

/* A task that uses one tensor, or none if `tensor` is null. */
void submit_on(skv_runtime *runtime, skv_task_function function, void *argument, skv_tensor *tensor,
               skv_access access, int priority);
void submit_fill(skv_runtime *runtime, skv_tensor *tensor, double number);
/* A task named "doomed" that writes the tensor and fails with SKV_ERR_TASK and FAILURE_TEXT. */
void submit_failure(skv_runtime *runtime, skv_tensor *tensor);
#define FAILURE_TEXT "the loss is not finite"

/* Adds one to the atomic_int at `argument`. */
skv_status count_call(void *const *data, void *argument);

/* A task that occupies a worker, and `tensor` unless it is null, until the gate is opened. */
struct gate {
    atomic_bool entered;
    atomic_bool open;
};

/* Returns once the task runs. The gate must outlive the task. */
void close_gate(struct gate *gate, skv_runtime *runtime, skv_tensor *tensor, skv_access access);
void open_gate(struct gate *gate);

/* w += g */
skv_status add_gradient(const skv_update *update, void *user);

#endif
