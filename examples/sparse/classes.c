#include "examples/sparse/classes.h"

#include <inttypes.h>

skv_status classes_note(struct classes *classes, int32_t label, int64_t line)
{
    for (int i = 0; i < classes->count; i++)
        if (classes->labels[i] == label)
            return SKV_OK;
    if (classes->count == 2)
        return skv_fail(SKV_ERR_INVALID,
                        "label %" PRId32 " is a third class, after %" PRId32 " and %" PRId32
                        "; the training and test data must share two labels",
                        label, classes->labels[0], classes->labels[1]);
    classes->labels[classes->count] = label;
    classes->first_lines[classes->count++] = line;
    return SKV_OK;
}

int32_t classes_positive(const struct classes *classes)
{
    return classes->labels[classes->labels[1] > classes->labels[0]];
}
