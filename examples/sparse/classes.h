/* The two labels of a data set, such as 0 and 1, or -1 and +1. The larger is the positive class. */
#ifndef EXAMPLES_SPARSE_CLASSES_H
#define EXAMPLES_SPARSE_CLASSES_H

#include <starkv.h>

/* Starts as zeros. */
struct classes {
    int count;
    int32_t labels[2];
    int64_t first_lines[2];
};

/* Fails for a third label. */
skv_status classes_note(struct classes *classes, int32_t label, int64_t line);

/* There must be two. */
int32_t classes_positive(const struct classes *classes);

#endif
