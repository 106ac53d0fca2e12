kernel_tests = \
	tests/kernels/test_kernels \
	tests/kernels/test_optimizers \
	tests/kernels/test_torch

if HAVE_CUNIT
check_PROGRAMS += $(kernel_tests)
TESTS += $(kernel_tests)
endif
tests_kernels_test_kernels_SOURCES = \
	tests/kernels/arrays.c \
	tests/kernels/arrays.h \
	tests/kernels/checks.c \
	tests/kernels/checks.h \
	tests/kernels/conversions.c \
	tests/kernels/gradients.c \
	tests/kernels/known_passes.c \
	tests/kernels/model.c \
	tests/kernels/model.h \
	tests/kernels/random_passes.c \
	tests/kernels/test_kernels.c
tests_kernels_test_kernels_LDADD = libcore.la $(CUNIT_LIBS) -lm
tests_kernels_test_optimizers_LDADD = tests/libsuite.la -lm
tests_kernels_test_torch_LDADD = tests/libharness.la -lm
EXTRA_DIST += tests/kernels/torch_results.py tests/kernels/torch_results.txt

if !SANITIZED
TESTS += tests/kernels/neon.sh
endif
EXTRA_DIST += tests/kernels/neon.sh tests/kernels/standalone.c
