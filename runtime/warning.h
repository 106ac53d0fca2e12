/* Telling the user of something that is no failure. */
#ifndef SKV_RUNTIME_WARNING_H
#define SKV_RUNTIME_WARNING_H

#include <starkv/base.h>

/* Calls the user's handler, so hold no lock. */
void skv__warn(const char *format, ...) SKV_PRINTF(1);

#endif
