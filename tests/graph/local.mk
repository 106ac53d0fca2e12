graph_tests = \
	tests/graph/test_compile \
	tests/graph/test_course \
	tests/graph/test_dot \
	tests/graph/test_failures \
	tests/graph/test_memory \
	tests/graph/test_property \
	tests/graph/test_schedule \
	tests/graph/test_trace \
	tests/graph/test_training \
	tests/graph/test_values

if HAVE_CUNIT
check_LTLIBRARIES += tests/graph/libnodes.la
check_PROGRAMS += $(graph_tests)
TESTS += $(graph_tests)
endif

tests_graph_libnodes_la_SOURCES = tests/graph/nodes.c tests/graph/nodes.h
tests_graph_libnodes_la_LIBADD = tests/libharness.la

tests_graph_test_property_SOURCES = \
	tests/graph/random_graph.c \
	tests/graph/random_graph.h \
	tests/graph/reference.c \
	tests/graph/test_property.c

tests_graph_test_trace_SOURCES = tests/graph/test_trace.c tests/trace/recorded.c
tests_graph_test_training_SOURCES = tests/graph/test_training.c tests/trace/recorded.c

tests_graph_test_compile_LDADD = tests/graph/libnodes.la
tests_graph_test_course_LDADD = tests/graph/libnodes.la
tests_graph_test_dot_LDADD = tests/graph/libnodes.la
tests_graph_test_failures_LDADD = tests/graph/libnodes.la
tests_graph_test_property_LDADD = tests/graph/libnodes.la
tests_graph_test_schedule_LDADD = tests/graph/libnodes.la
tests_graph_test_trace_LDADD = tests/graph/libnodes.la $(YAJL_LIBS)
tests_graph_test_training_LDADD = tests/graph/libnodes.la $(YAJL_LIBS)
tests_graph_test_values_LDADD = tests/graph/libnodes.la

# With its own copy of the library, whose allocations it can make fail.
tests_graph_test_memory_LDADD = libcore.la tests/graph/libnodes.la
tests_graph_test_memory_LDFLAGS = \
	-Wl,--wrap=calloc,--wrap=malloc,--wrap=reallocarray,--wrap=strdup,--wrap=tsearch \
	-Wl,--wrap=skv__pool_alloc
