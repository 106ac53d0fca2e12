if HAVE_CUNIT
check_PROGRAMS += tests/trace/test_trace
TESTS += tests/trace/test_trace
endif
tests_trace_test_trace_SOURCES = \
	tests/trace/recorded.c \
	tests/trace/recorded.h \
	tests/trace/test_trace.c
tests_trace_test_trace_LDADD = tests/libharness.la $(YAJL_LIBS)

TESTS += tests/trace/format.sh
EXTRA_DIST += tests/trace/check_format.py tests/trace/format.sh
