# Compiler flags that every object needs.

# SKV_EXACT_ARITHMETIC
# Results have the same bits everywhere only if the compiler neither fuses nor reorders arithmetic.
# EXACT_CFLAGS goes at the end of CFLAGS, where it outranks the user's flags and reaches targets
# with flags of their own, and into AM_CFLAGS, where it survives `make CFLAGS=...`.
AC_DEFUN([SKV_EXACT_ARITHMETIC], [
  AC_SUBST([EXACT_CFLAGS], ["-std=c11 -ffp-contract=off"])
  CFLAGS="$CFLAGS $EXACT_CFLAGS"

  AC_MSG_CHECKING([whether $CC has C11 with atomics])
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <stdatomic.h>]], [[atomic_int n = 0; return n;]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     SKV_MISSING([A C11 compiler that accepts $EXACT_CFLAGS], [gcc])])

  AC_MSG_CHECKING([whether floating-point arithmetic is exact])
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[
#if defined __FAST_MATH__ || defined __ASSOCIATIVE_MATH__ || __FINITE_MATH_ONLY__
#error inexact
#endif
    ]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([StarKV needs exact arithmetic. Remove -Ofast, -ffast-math and the like from CFLAGS.])])
])

# SKV_SANITIZERS
# Sets SANITIZER_CFLAGS, which a program that links a sanitized library needs too.
AC_DEFUN([SKV_SANITIZERS], [
  AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers@<:@=LIST@:>@],
      [build with -fsanitize=LIST @<:@address,undefined@:>@; any finding ends the program])],
    [], [enable_sanitizers=no])
  AS_IF([test "$enable_sanitizers" = yes], [enable_sanitizers=address,undefined])

  AC_SUBST([SANITIZER_CFLAGS], [""])
  AS_IF([test "$enable_sanitizers" != no], [
    SANITIZER_CFLAGS="-fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"
    CFLAGS="$CFLAGS $SANITIZER_CFLAGS"
    AC_MSG_CHECKING([whether $CC links with -fsanitize=$enable_sanitizers])
    AC_LINK_IFELSE([AC_LANG_PROGRAM()],
      [AC_MSG_RESULT([yes])],
      [AC_MSG_RESULT([no])
       SKV_MISSING([Support for -fsanitize=$enable_sanitizers], [gcc, or libclang-rt-dev for clang])])])
  AM_CONDITIONAL([SANITIZED], [test "$enable_sanitizers" != no])
])
