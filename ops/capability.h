/* What a store can do beyond broadcast and pushpull. */
#ifndef SKV_OPS_CAPABILITY_H
#define SKV_OPS_CAPABILITY_H

#include <starkv/base.h>

enum skv__capability {
    SKV__CAN_OPTIMIZE,
    SKV__CAN_RUN_UPDATERS,
    SKV__CAN_STEP,
    SKV__CAN_COMPRESS,
    SKV__CAN_CHECKPOINT,
    SKV__CAPABILITIES
};

/* Refuses `call`, with the reason, if the store lacks the capability. */
skv_status skv__require(const char *call, const skv_store *store, enum skv__capability capability);

#endif
