/* OpenCL takes a buffer only as an argument of its own, and without an offset. */
#define EACH_ARRAY(use)                                                                            \
    use(0), use(1), use(2), use(3), use(4), use(5), use(6), use(7), use(8), use(9), use(10),       \
        use(11), use(12), use(13), use(14), use(15), use(16), use(17), use(18), use(19), use(20)
#define PARAMETER(i) __global char *buffer##i
#define ADDRESS(i) offsets.of[i] < 0 ? 0 : buffer##i + offsets.of[i]

struct offsets {
    int64_t of[SKV__ARRAYS]; /* -1 for no array */
};

#define KERNEL(name, do_item)                                                                      \
    __kernel void name(EACH_ARRAY(PARAMETER), struct offsets offsets, struct skv__call call)       \
    {                                                                                              \
        struct skv__arrays arrays = {{EACH_ARRAY(ADDRESS)}};                                       \
        for (int64_t item = get_global_id(0); item < call.items; item += get_global_size(0))       \
            do_item(&call, &arrays, item);                                                         \
    }

KERNEL(convert_items, skv__convert_item)
KERNEL(pass_items, skv__pass_item)
KERNEL(rows_items, skv__rows_item)
KERNEL(encode_items, skv__encode_item)
KERNEL(decode_items, skv__decode_item)
KERNEL(columns_items, skv__columns_item)
