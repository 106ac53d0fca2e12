/* Clocks, in milliseconds from an arbitrary start. */
#ifndef EXAMPLES_COMMON_TIMING_H
#define EXAMPLES_COMMON_TIMING_H

double wall_ms(void);

/* Processor time of all the process's threads. */
double cpu_ms(void);

void sleep_ms(double duration);

#endif
