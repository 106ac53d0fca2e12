/* What the kernels' checks share: expectations, seeded random numbers, and guarded arrays. */
#ifndef SKV_TESTS_KERNELS_ARRAYS_H
#define SKV_TESTS_KERNELS_ARRAYS_H

#include "ops/kernels/set.h"
#include "tests/kernels/model.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)

extern const skv_dtype dtypes[6];
extern const skv_dtype halves[2];

/* Also restarts the random numbers. */
void begin_check(void);
bool has_check_failed(void);

void expect(bool holds, const char *condition, const char *file, int line);
void expect_element(const char *what, struct skv__target array, size_t index, long double expected);
void expect_converted(struct skv__target target, struct skv__source source, size_t count);

uint64_t random_bits(void);
size_t random_below(size_t limit);

/* Short, or near a multiple of the block. */
size_t random_count(void);

/* Mostly near 1, where sums round and cancel; otherwise zeros, subnormals, the largest numbers,
 * infinities, NaNs, the integers' limits, and anything at all. */
uint64_t random_element(skv_dtype dtype);

/* Each is between guard bytes, and aligned to its element only. It lives until free_arrays(). */
struct skv__target new_array(skv_dtype dtype, size_t count);
struct skv__target random_array(skv_dtype dtype, size_t count);
struct skv__target clone_array(struct skv__source original, size_t count);
void free_arrays(void);

struct skv__source as_source(struct skv__target array);
void set_bits(struct skv__target array, size_t index, uint64_t bits);
bool has_same_bytes(struct skv__source left, const void *right, size_t count);

#endif
