/* The folder for StarPU's calibration files. StarPU aborts if it cannot write there, or if it reads
 * a file that another rank is writing. So each process gets a private one, unless the user has
 * named a usable one through STARPU_PERF_MODEL_DIR or STARPU_HOME. */
#ifndef SKV_RUNTIME_CALIBRATION_H
#define SKV_RUNTIME_CALIBRATION_H

#include <starkv/base.h>

#include <limits.h>
#include <sys/types.h>

struct skv__calibration {
    char path[PATH_MAX];
    bool is_private;
    pid_t creator; /* 0 unless it is open */
    int lock;      /* a descriptor that keeps other processes out of a shared folder, or -1 */
};

skv_status skv__calibration_open(struct skv__calibration *folder, bool may_share);

/* Once StarPU has started. */
void skv__calibration_unlock(struct skv__calibration *folder);

/* Once StarPU has stopped: removes a private folder. */
void skv__calibration_close(struct skv__calibration *folder);

#endif
