/* StarPU's view of a tensor: plain bytes with a 64-bit size, which its own vectors lack. */
#ifndef SKV_RUNTIME_BUFFER_H
#define SKV_RUNTIME_BUFFER_H

#include <starkv/starpu.h>

/* `data` is wherever skv__device_of() says, and that memory node becomes the handle's home. */
starpu_data_handle_t skv__buffer_register(void *data, size_t bytes);

#endif
