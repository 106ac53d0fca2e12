#ifndef SKV_RUNTIME_TRANSPORT_LAUNCHER_H
#define SKV_RUNTIME_TRANSPORT_LAUNCHER_H

/* The size of the job according to the MPI launcher that started this process: 0 if none did, and
 * 2 if it does not say. */
int skv__launched_ranks(void);

#endif
