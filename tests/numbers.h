/* Arithmetic on the six element types, written for clarity and without the library. */
#ifndef SKV_TESTS_NUMBERS_H
#define SKV_TESTS_NUMBERS_H

#include <starkv/base.h>

struct array {
    void *data;
    skv_dtype dtype;
    size_t count;
};

bool is_integer_type(skv_dtype dtype);
size_t element_bytes(skv_dtype dtype);
/* float32 for the half types; otherwise the type itself. */
skv_dtype sum_type(skv_dtype dtype);

double get_real(struct array array, size_t index);
/* Rounds to nearest even. Into an integer type it truncates and saturates, with 0 for NaN. */
void set_real(struct array array, size_t index, double number);

/* For arrays of an integer type. */
int64_t get_integer(struct array array, size_t index);
/* Wraps around into int32; rounds once into a floating type. */
void set_integer(struct array array, size_t index, int64_t number);

/* Rounds to float32 or float64. A sum or product of two float32 values that is computed as a
 * double and rounded by this has the bits of the float32 operation. */
double round_to(skv_dtype dtype, double number);

void convert_array(struct array target, struct array source);
/* target += source, in the target's type; both are integer or both floating. */
void add_array(struct array target, struct array source);

/* The first index where the bits differ, or `count`. All NaNs count as the same. */
size_t first_difference(struct array left, struct array right);

#endif
