#include "tests/kernels/arrays.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_REPORTS = 10,
    MAX_ARRAYS = 32,
    GUARD_SIZE = 32,
    GUARD_BYTE = 0xa5
};

const skv_dtype dtypes[] = {SKV_FLOAT32,  SKV_FLOAT64, SKV_FLOAT16,
                            SKV_BFLOAT16, SKV_INT32,   SKV_INT64};
const skv_dtype halves[] = {SKV_FLOAT16, SKV_BFLOAT16};

static size_t failures;
static uint64_t random_state;

static struct {
    unsigned char *allocation;
    size_t start;
    size_t end;
} arrays[MAX_ARRAYS];
static size_t array_count;

void begin_check(void)
{
    failures = 0;
    random_state = 1;
}

bool has_check_failed(void)
{
    return failures > 0;
}

void expect(bool holds, const char *condition, const char *file, int line)
{
    if (!holds && failures++ < MAX_REPORTS)
        fprintf(stderr, "%s:%d: %s: false: %s\n", file, line, skv__kernels_name(), condition);
}

void expect_element(const char *what, struct skv__target array, size_t index, long double expected)
{
    long double actual = model_read(array.dtype, array.data, index);
    if (!model_is_same(actual, expected) && failures++ < MAX_REPORTS)
        fprintf(stderr, "%s: %s: %s element %zu is %La, not %La\n", skv__kernels_name(), what,
                skv_dtype_name(array.dtype), index, actual, expected);
}

/* SplitMix64. */
uint64_t random_bits(void)
{
    uint64_t bits = random_state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

size_t random_below(size_t limit)
{
    return random_bits() % limit;
}

size_t random_count(void)
{
    if (random_below(4) != 0)
        return random_below(40);
    return (1 + random_below(3)) * SKV__BLOCK_COUNT - 10 + random_below(30);
}

struct skv__target new_array(skv_dtype dtype, size_t count)
{
    size_t start = GUARD_SIZE + random_below(16) * skv_dtype_size(dtype);
    size_t end = start + count * skv_dtype_size(dtype);
    unsigned char *allocation = malloc(end + GUARD_SIZE);

    if (!allocation || array_count == MAX_ARRAYS)
        abort();
    memset(allocation, GUARD_BYTE, end + GUARD_SIZE);
    arrays[array_count].allocation = allocation;
    arrays[array_count].start = start;
    arrays[array_count].end = end;
    array_count++;
    return (struct skv__target){allocation + start, dtype};
}

void free_arrays(void)
{
    for (size_t i = 0; i < array_count; i++) {
        for (size_t byte = 0; byte < GUARD_SIZE; byte++) {
            EXPECT(arrays[i].allocation[arrays[i].start - 1 - byte] == GUARD_BYTE);
            EXPECT(arrays[i].allocation[arrays[i].end + byte] == GUARD_BYTE);
        }
        free(arrays[i].allocation);
    }
    array_count = 0;
}

struct skv__source as_source(struct skv__target array)
{
    return (struct skv__source){array.data, array.dtype};
}

struct skv__target clone_array(struct skv__source original, size_t count)
{
    struct skv__target clone = new_array(original.dtype, count);
    memcpy(clone.data, original.data, count * skv_dtype_size(original.dtype));
    return clone;
}

bool has_same_bytes(struct skv__source left, const void *right, size_t count)
{
    return memcmp(left.data, right, count * skv_dtype_size(left.dtype)) == 0;
}

uint64_t random_element(skv_dtype dtype)
{
    static const int fraction_bits_of[] = {
        [SKV_FLOAT32] = 23, [SKV_FLOAT64] = 52, [SKV_FLOAT16] = 10, [SKV_BFLOAT16] = 7};
    size_t width = 8 * skv_dtype_size(dtype);
    uint64_t sign = (uint64_t)1 << (width - 1);
    uint64_t bits = random_bits();

    if (model_is_integer(dtype)) {
        uint64_t small = bits >> (63 - random_below(width));
        const uint64_t choices[] = {0, sign, sign - 1, bits, small, 0 - small};
        return choices[random_below(LENGTH(choices))];
    }

    uint64_t unit = (uint64_t)1 << fraction_bits_of[dtype];
    uint64_t infinity = sign - unit;
    uint64_t one = infinity / 2 & infinity;
    uint64_t fraction = bits % unit;
    const uint64_t unusual[] = {0,
                                1,
                                fraction,
                                unit + fraction,
                                infinity - 1,
                                infinity,
                                infinity + fraction,
                                bits,
                                one + (random_below(110) - 40) * unit + fraction};
    uint64_t magnitude = one + (random_below(8) - 4) * unit + fraction;
    if (random_below(4) == 0)
        magnitude = unusual[random_below(LENGTH(unusual))];
    return magnitude ^ (random_bits() & sign);
}

void set_bits(struct skv__target array, size_t index, uint64_t bits)
{
    size_t size = skv_dtype_size(array.dtype);
    char *element = (char *)array.data + index * size;

    if (size == 2)
        memcpy(element, &(uint16_t){(uint16_t)bits}, size);
    else if (size == 4)
        memcpy(element, &(uint32_t){(uint32_t)bits}, size);
    else
        memcpy(element, &bits, size);
}

struct skv__target random_array(skv_dtype dtype, size_t count)
{
    struct skv__target array = new_array(dtype, count);
    for (size_t i = 0; i < count; i++)
        set_bits(array, i, random_element(dtype));
    return array;
}

void expect_converted(struct skv__target target, struct skv__source source, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        long double value = model_read(source.dtype, source.data, i);
        expect_element(skv_dtype_name(source.dtype), target, i,
                       model_convert(target.dtype, source.dtype, value));
    }
}
