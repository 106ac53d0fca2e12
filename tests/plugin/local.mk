# Tests of custom stores and of `starkv conform`.
plugin_tests = tests/plugin/test_registry tests/plugin/test_requests

if HAVE_CUNIT
check_PROGRAMS += $(plugin_tests)
TESTS += $(plugin_tests)
endif
EXTRA_DIST += examples/plugin/Makefile examples/plugin/allreduce.c examples/plugin/orders.c

AM_TESTS_ENVIRONMENT += export MPI_CFLAGS='$(MPI_CFLAGS)' MPI_LIBS='$(MPI_LIBS)';

tests_plugin_test_registry_SOURCES = tests/plugin/keeper.c tests/plugin/keeper.h \
	tests/plugin/test_registry.c
tests_plugin_test_registry_LDADD = tests/graph/libnodes.la
tests_plugin_test_requests_SOURCES = tests/plugin/test_requests.c tests/trace/recorded.c
tests_plugin_test_requests_LDADD = tests/graph/libnodes.la $(YAJL_LIBS)
