# What the StarPU that was found can do.

# SKV_IF_STARPU(CONDITION, IF-TRUE, IF-FALSE)
# CONDITION is for the preprocessor, on the macros of <starpu_config.h>.
AC_DEFUN([SKV_IF_STARPU], [
  skv_saved_cppflags=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $STARPU_CFLAGS"
  AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#include <starpu_config.h>
#if !($1)
#error no
#endif
int unused;
    ]])], [skv_holds=yes], [skv_holds=no])
  CPPFLAGS=$skv_saved_cppflags
  AS_IF([test $skv_holds = yes], [$2], [$3])
])

# SKV_CHECK_CPU_SLOTS
# StarPU's number of CPU workers is capped when StarPU is compiled.
AC_DEFUN([SKV_CHECK_CPU_SLOTS], [
  AC_MSG_CHECKING([how many CPU workers StarPU allows])
  skv_saved_cppflags=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS $STARPU_CFLAGS"
  AC_COMPUTE_INT([skv_slots], [STARPU_MAXCPUS], [[#include <starpu_config.h>]],
    [AC_MSG_ERROR([StarPU's headers do not compile. See config.log.])])
  CPPFLAGS=$skv_saved_cppflags
  AC_MSG_RESULT([$skv_slots])
  STARPU_SUMMARY="$STARPU_SUMMARY, up to $skv_slots CPU workers"

  skv_cores=`lscpu -p=core,socket 2>/dev/null | sed '/^@%:@/d' | sort -u | wc -l`
  AS_IF([test $skv_slots -lt $skv_cores], [
    STARPU_SUMMARY="$STARPU_SUMMARY for this machine's $skv_cores cores (see tools/build-starpu)"
    AC_MSG_WARN([this StarPU can use only $skv_slots of this machine's $skv_cores cores in one process.
tools/build-starpu builds one that can use them all.])])
])
