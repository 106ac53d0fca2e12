# The stores' tests on devices. suite.c says how to run some alone.

if HAVE_CUNIT
check_PROGRAMS += tests/device/suite
endif

tests_device_suite_SOURCES = \
	$(tests_test_property_SOURCES) \
	tests/device/suite.c \
	tests/device/suite_keys.c \
	tests/device/suite_rows.c \
	tests/device/usage.c \
	tests/device/usage.h \
	tests/test_async.c \
	tests/test_dense.c \
	tests/test_distributed.c \
	tests/test_failures.c \
	tests/test_initializers.c \
	tests/test_keys.c \
	tests/test_leave.c \
	tests/test_mismatch.c \
	tests/test_orders.c \
	tests/test_sparse.c \
	tests/test_sparse_costs.c \
	tests/test_sparse_errors.c \
	tests/test_threads.c \
	tests/test_updates.c \
	tests/trace/recorded.c
tests_device_suite_LDADD = tests/libharness.la $(STARPU_LIBS) $(YAJL_LIBS)
