/* Preloaded into sanitized tests. Open MPI leaks thousands of blocks as it starts, and matching
 * them with leaks.supp takes each process a second. So LeakSanitizer is told beforehand to ignore
 * what is allocated inside these functions, all of which leaks.supp covers too. */
#include <dlfcn.h>

/* Null in a program without the sanitizer, such as the launcher. */
void disable_leak_check(void) __asm__("__lsan_disable") __attribute__((weak));
void enable_leak_check(void) __asm__("__lsan_enable") __attribute__((weak));

#define IGNORE_LEAKS_IN(function, parameters, arguments)                                           \
    int function parameters;                                                                       \
    int function parameters                                                                        \
    {                                                                                              \
        __typeof__(function) *original;                                                            \
        *(void **)&original = dlsym(RTLD_NEXT, #function);                                         \
        if (disable_leak_check)                                                                    \
            disable_leak_check();                                                                  \
        int result = original arguments;                                                           \
        if (enable_leak_check)                                                                     \
            enable_leak_check();                                                                   \
        return result;                                                                             \
    }

IGNORE_LEAKS_IN(MPI_Init_thread, (int *argc, char ***argv, int required, int *provided),
                (argc, argv, required, provided))
IGNORE_LEAKS_IN(MPI_Finalize, (void), ())
IGNORE_LEAKS_IN(event_base_loop, (void *base, int flags), (base, flags))
IGNORE_LEAKS_IN(hwloc_topology_load, (void *topology), (topology))
