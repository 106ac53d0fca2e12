# Tests of custom stores and of `starkv conform`.
plugin_tests = tests/plugin/test_registry tests/plugin/test_requests

if HAVE_CUNIT
check_PROGRAMS += $(plugin_tests)
TESTS += $(plugin_tests)
endif

plugin_scripts = \
	tests/plugin/conform.sh \
	tests/plugin/ctypes.sh \
	tests/plugin/devices.sh \
	tests/plugin/example.sh
TESTS += $(plugin_scripts)
EXTRA_DIST += $(plugin_scripts) \
	examples/plugin/Makefile \
	examples/plugin/allreduce.c \
	examples/plugin/orders.c \
	tests/plugin/common.sh \
	tests/plugin/faulty.c \
	tests/plugin/in_python.py \
	tests/plugin/replicas.c

tests_plugin_test_registry_SOURCES = tests/plugin/keeper.c tests/plugin/keeper.h \
	tests/plugin/test_registry.c
tests_plugin_test_registry_LDADD = tests/graph/libnodes.la
tests_plugin_test_requests_SOURCES = tests/plugin/test_requests.c tests/trace/recorded.c
tests_plugin_test_requests_LDADD = tests/graph/libnodes.la $(YAJL_LIBS)
