# The runtime's devices: two of OpenCL's, or those that STARKV_DEVICES names.

device_tests = \
	tests/device/test_compute \
	tests/device/test_damage \
	tests/device/test_memory \
	tests/device/test_start \
	tests/device/test_work

if HAVE_CUNIT
check_PROGRAMS += $(device_tests)
TESTS += $(device_tests)
endif

EXTRA_DIST += tests/device/on_double.sh
if HAVE_CUNIT
if HAVE_CUDA
check_PROGRAMS += tests/device/test_cuda
TESTS += tests/device/on_double.sh
endif
endif

tests_device_test_cuda_SOURCES = \
	tests/device/devices.c \
	tests/device/devices.h \
	tests/device/test_cuda.c
tests_device_test_cuda_LDADD = tests/libharness.la $(CUDA_LIBS)

tests_device_test_memory_SOURCES = \
	tests/device/devices.c \
	tests/device/devices.h \
	tests/device/test_memory.c \
	tests/trace/recorded.c
tests_device_test_memory_LDADD = tests/libharness.la $(YAJL_LIBS)

tests_device_test_start_SOURCES = \
	tests/device/devices.c \
	tests/device/devices.h \
	tests/device/test_start.c
tests_device_test_start_LDADD = tests/libharness.la $(STARPU_LIBS)

# These reach hidden names, so they have the harness without the shared library.
tests_device_test_work_SOURCES = \
	tests/device/devices.c \
	tests/device/devices.h \
	tests/device/test_work.c
tests_device_test_work_LDADD = $(tests_libharness_la_OBJECTS) libcore.la $(CUNIT_LIBS) -lm

tests_device_test_compute_SOURCES = \
	tests/device/devices.c \
	tests/device/devices.h \
	tests/device/test_compute.c
tests_device_test_compute_LDADD = $(tests_device_test_work_LDADD)

# On real GPUs if there are any; nccl.sh runs it on the test double.
if HAVE_CUNIT
check_PROGRAMS += tests/device/test_nccl
TESTS += tests/device/test_nccl
if HAVE_NCCL
TESTS += tests/device/nccl.sh
endif
endif
EXTRA_DIST += tests/device/nccl.sh
tests_device_test_nccl_SOURCES = tests/device/test_nccl.c tests/trace/recorded.c
tests_device_test_nccl_LDADD = $(tests_device_test_work_LDADD) $(YAJL_LIBS)

tests_device_test_damage_SOURCES = \
	tests/device/devices.c \
	tests/device/devices.h \
	tests/device/test_damage.c
tests_device_test_damage_LDADD = $(tests_device_test_work_LDADD)
