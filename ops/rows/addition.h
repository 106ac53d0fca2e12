/* Adding a row-sparse tensor to another tensor. */
#ifndef SKV_OPS_ROWS_ADDITION_H
#define SKV_OPS_ROWS_ADDITION_H

#include <starkv/base.h>

/* Inside work, with access to both. `sum` has the value's extents and its sum type. It is dense, or
 * row-sparse with ascending ids, and then gains the rows that it lacks. Repeated rows are added one
 * by one, as in a push. Fails with a message that has no context. */
skv_status skv__add_rows(skv_tensor *sum, const skv_tensor *value);

#endif
