/* The kinds of optimizer: their settings, the checks on those, and the names of both. Checkpoints
 * store these names, so they never change. */
#ifndef SKV_OPS_OPTIMIZER_H
#define SKV_OPS_OPTIMIZER_H

#include <starkv/optimizer.h>

/* Null for what is not a kind. Kinds are numbered from 1, without gaps. */
const char *skv__optimizer_name(skv_optimizer_kind kind);

/* What state[index] holds, whatever the settings. Null if the kind has no such array. */
const char *skv__state_name(skv_optimizer_kind kind, int index);

/* Of one SKV_OPTIMIZER_ flag. Null for any other value. */
const char *skv__flag_name(uint32_t flag);

/* The settings are the fields of type double, numbered from 0 and named as in the struct. The name
 * is null past the last. */
const char *skv__setting_name(size_t setting);
double *skv__setting_in(skv_optimizer *optimizer, size_t setting);
bool skv__kind_has_setting(skv_optimizer_kind kind, size_t setting);

/* Also gives equal settings equal bytes. */
skv_status skv__optimizer_check(const char *call, skv_optimizer *optimizer);

#endif
