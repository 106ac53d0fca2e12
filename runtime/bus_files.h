/* StarPU measures its buses whenever it finds no files that match the machine. That takes seconds,
 * uses every visible GPU, chosen or not, and ends with cudaDeviceReset() on each, which destroys
 * what the caller has there. So we write the files ourselves, with nominal speeds. */
#ifndef SKV_RUNTIME_BUS_FILES_H
#define SKV_RUNTIME_BUS_FILES_H

#include "runtime/guest.h"

#include <starkv/base.h>

/* In an empty folder, for a StarPU that is started during this visit and sees that many devices. */
skv_status skv__bus_files_write(const char *folder, struct skv__visit *visit, int cuda_devices,
                                int opencl_devices);

#endif
