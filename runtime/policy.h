#ifndef SKV_RUNTIME_POLICY_H
#define SKV_RUNTIME_POLICY_H

/* Makes sleeping workers return to StarPU's loop soon and often, for what does not pass through
 * the policy's queue: shutdown, and tasks pinned to a worker. */
void skv__policy_rouse(void);

/* The same for devices' workers, which carry out StarPU's copies. Cheap without devices. */
void skv__policy_expect_copy(void);

#endif
