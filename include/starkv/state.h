/* Reading and replacing what an optimizer keeps for a dense key, in any built-in store.
 *
 * `name` is one that the key's optimizer in force has, whatever its settings:
 *
 *   SGD           momentum_buffer
 *   Adam, AdamW   exp_avg, exp_avg_sq
 *   AdaGrad       sum
 *   RMSProp       square_avg, momentum_buffer, grad_avg
 *   FTRL          z, n
 *   every kind    step: how many updates the key has had, whichever rows they listed
 *                 master: the master weights of a float16 or bfloat16 key; also under an updater
 *
 * Tensors are dense. That of "step" has one int64 element. The others have the key's shape, and
 * are float64 for a float64 key and otherwise float32. An output may have any element type. State
 * is never compressed.
 *
 * State starts at 0, also under a newly installed optimizer, and master weights start as the value.
 * Updates leave alone an array that their settings do not use, such as that of a momentum of 0. */
#ifndef STARKV_STATE_H
#define STARKV_STATE_H

#include <starkv/store.h>

/* As skv_pull(): copies the state that follows from this rank's last change to the key, which
 * inside a step is the state from before. A rank may call it alone. */
SKV_API skv_status skv_pull_state(skv_store *store, skv_key key, const char *name, skv_tensor *out,
                                  int priority);

/* As skv_overwrite(): a change that every rank makes, with the same name, and that stores rank 0's
 * value. The next update goes on from it, and the rest of the state is kept. "master" also replaces
 * the key's value, with its rounding, and so clears a mark; any other name fails on a marked key.
 * A "step" below 0 or above 2^53 fails the round. */
SKV_API skv_status skv_overwrite_state(skv_store *store, skv_key key, const char *name,
                                       skv_tensor *value, int priority);

#endif
