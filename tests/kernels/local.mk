if HAVE_CUNIT
check_PROGRAMS += tests/kernels/test_kernels
TESTS += tests/kernels/test_kernels
endif
tests_kernels_test_kernels_SOURCES = \
	tests/kernels/checks.c \
	tests/kernels/checks.h \
	tests/kernels/model.c \
	tests/kernels/model.h \
	tests/kernels/test_kernels.c
tests_kernels_test_kernels_LDADD = libcore.la $(CUNIT_LIBS) -lm

TESTS += tests/kernels/neon.sh
EXTRA_DIST += tests/kernels/neon.sh tests/kernels/standalone.c
