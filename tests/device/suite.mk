# The stores' tests on devices. suite.c says how to run some alone.

suite_on_opencl = tests/device/suite_opencl.sh tests/device/trace.sh
suite_on_double = \
	tests/device/suite_2_gpus.sh \
	tests/device/suite_4_gpus.sh \
	tests/device/suite_teeth.sh
suite_on_cuda = tests/device/suite_no_gpus.sh tests/device/suite_real_gpus.sh
EXTRA_DIST += $(suite_on_opencl) $(suite_on_double) $(suite_on_cuda) tests/device/common.sh

if HAVE_CUNIT
check_PROGRAMS += tests/device/suite
if HAVE_OPENCL
TESTS += $(suite_on_opencl)
endif
if HAVE_CUDA
check_PROGRAMS += tests/device/test_faults tests/double/hasty_ids tests/double/hasty_stream
TESTS += $(suite_on_double) $(suite_on_cuda)
packed_tests += tests/device/suite_real_gpus.sh
endif
endif

# A test uses a device only if it asks for one.
AM_TESTS_ENVIRONMENT += \
	export STARKV_DEVICES=none POCL_CACHE_DIR='$(abs_top_builddir)/tests/device/pocl-cache';

tests_device_suite_SOURCES = \
	$(tests_test_property_SOURCES) \
	tests/checkpoint/test_resume.c \
	tests/device/suite.c \
	tests/device/suite_keys.c \
	tests/device/suite_rows.c \
	tests/device/usage.c \
	tests/device/usage.h \
	tests/test_accumulate.c \
	tests/test_async.c \
	tests/test_compression.c \
	tests/test_dense.c \
	tests/test_distributed.c \
	tests/test_failures.c \
	tests/test_gradients.c \
	tests/test_initializers.c \
	tests/test_keys.c \
	tests/test_leave.c \
	tests/test_mismatch.c \
	tests/test_norm.c \
	tests/test_orders.c \
	tests/test_sparse.c \
	tests/test_sparse_costs.c \
	tests/test_sparse_errors.c \
	tests/test_state.c \
	tests/test_threads.c \
	tests/test_updates.c \
	tests/trace/recorded.c
tests_device_suite_LDADD = $(checkpoint_libraries) $(STARPU_LIBS) $(YAJL_LIBS)

tests_device_test_faults_SOURCES = tests/device/test_faults.c tests/device/usage.c
tests_device_test_faults_LDADD = tests/libharness.la

# For suite_teeth.sh. A copy of one source file, less one wait, takes that file's place.
hasty_sources = tests/device/suite.c tests/device/usage.c tests/test_sparse.c
hasty_libraries = $(tests_libharness_la_OBJECTS) libcore.la $(CUNIT_LIBS) -lm
tests_double_hasty_ids_SOURCES = $(hasty_sources)
nodist_tests_double_hasty_ids_SOURCES = tests/double/hasty_dense.c
tests_double_hasty_ids_LDADD = $(hasty_libraries)
tests_double_hasty_stream_SOURCES = $(hasty_sources)
nodist_tests_double_hasty_stream_SOURCES = tests/double/hasty_work.c
tests_double_hasty_stream_LDADD = $(hasty_libraries)

tests/double/hasty_dense.c: ops/compute/dense.c
	$(AM_V_GEN)sed 's/return skv__work_wait() ? copy : NULL;/return copy;/' $< >$@
tests/double/hasty_work.c: runtime/device/work.c
	$(AM_V_GEN)sed 's/queue.device->driver->wait(queue.stream)/NULL/' $< >$@
CLEANFILES += tests/double/hasty_dense.c tests/double/hasty_work.c

clean-local: clean-pocl-cache
clean-pocl-cache:
	rm -rf tests/device/pocl-cache
