/* Stores whose back end is a public table. */
#ifndef SKV_OPS_PLUGIN_PLUGIN_H
#define SKV_OPS_PLUGIN_PLUGIN_H

#include "ops/backend.h"

/* Serves the table in the store's type. */
extern const struct skv__backend skv__plugin_backend;

/* The broadcast and the pushpull of "teststore": on one rank, both give their input. */
skv_status skv__echo_request(void *state, skv_request *request);

/* Loads what STARKV_PLUGINS names and has not been loaded through it. */
skv_status skv__load_listed_plugins(const char *call);

#endif
