check_PROGRAMS += tests/report/planted
tests_report_planted_LDADD = examples/common/libcommon.la libstarkv.la

analysis_tests = tests/report/test_links tests/report/test_stalls tests/report/test_steps
if HAVE_CUNIT
check_PROGRAMS += $(analysis_tests)
TESTS += $(analysis_tests)
endif
sketch_sources = tests/report/sketch.c tests/report/sketch.h tools/statistics.c $(findings_sources)
sketch_libraries = tools/report/libreader.la tests/libharness.la
tests_report_test_links_SOURCES = tests/report/test_links.c $(sketch_sources)
tests_report_test_links_LDADD = $(sketch_libraries)
tests_report_test_stalls_SOURCES = tests/report/test_stalls.c $(sketch_sources)
tests_report_test_stalls_LDADD = $(sketch_libraries)
tests_report_test_steps_SOURCES = tests/report/test_steps.c $(sketch_sources)
tests_report_test_steps_LDADD = $(sketch_libraries)

check_PROGRAMS += tests/report/list_events
tests_report_list_events_SOURCES = tests/report/list_events.c tools/json_out.c
tests_report_list_events_LDADD = tools/report/libreader.la libstarkv.la
reader_tests = tests/report/bad_files.sh tests/report/command.sh tests/report/reader.sh
TESTS += $(reader_tests)
EXTRA_DIST += $(reader_tests) tests/report/format-1.json tests/report/large_trace.py \
	tests/report/reader_common.sh

if HAVE_CUNIT
check_PROGRAMS += tests/report/test_forecast
TESTS += tests/report/test_forecast
endif
tests_report_test_forecast_SOURCES = \
	tests/report/ideal_run.c \
	tests/report/ideal_run.h \
	tests/report/test_forecast.c \
	tools/statistics.c \
	$(forecast_sources)
tests_report_test_forecast_LDADD = examples/common/libcommon.la tests/libharness.la
TESTS += tests/report/forecast.sh
EXTRA_DIST += bench/what_if tests/report/forecast.sh

planted_tests = tests/report/planted_links.sh tests/report/planted_ranks.sh
TESTS += $(planted_tests)
EXTRA_DIST += $(planted_tests) tests/report/planted_common.sh
