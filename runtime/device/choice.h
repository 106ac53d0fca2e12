/* From the `devices` option to the devices that StarPU is to start. */
#ifndef SKV_RUNTIME_DEVICE_CHOICE_H
#define SKV_RUNTIME_DEVICE_CHOICE_H

#include "runtime/guest.h"
#include "runtime/placement.h"

#include <starkv/device.h>

#include <starpu.h>

struct skv__device_choice {
    const char *text;
    skv_device_kind kind; /* 0 for none */
    bool is_optional;
    int count; /* 0 if no numbers are given */
    unsigned ordinals[STARPU_NMAXWORKERS];
};

skv_status skv__choice_parse(const char *text, struct skv__device_choice *choice);

/* Looks for the devices, and names them in `conf`. `visible` gets the number of each kind that
 * StarPU will see, chosen or not. */
skv_status skv__choice_apply(const struct skv__device_choice *choice,
                             const struct skv__placement *placement, struct skv__visit *visit,
                             struct starpu_conf *conf, int visible[SKV_DEVICE_OPENCL + 1]);

/* Whether the devices of a StarPU that was already running include those asked for. */
skv_status skv__choice_check_running(const struct skv__device_choice *choice);

#endif
