/* A back end of one process with every optional part: it keeps values, applies SGD with momentum,
 * and saves and loads. */
#ifndef SKV_TESTS_PLUGIN_KEEPER_H
#define SKV_TESTS_PLUGIN_KEEPER_H

#include <starkv.h>

skv_backend keeper_table(void);

#endif
