/* The programs report their own failures as the library does: with skv_fail() and a status. */
#ifndef EXAMPLES_COMMON_TRY_H
#define EXAMPLES_COMMON_TRY_H

#include <starkv.h>

/* Returns a failed call's status from the enclosing function. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        skv_status try_status = (call);                                                            \
        if (try_status != SKV_OK)                                                                  \
            return try_status;                                                                     \
    } while (0)

#endif
