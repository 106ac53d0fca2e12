check_PROGRAMS += tests/report/planted
tests_report_planted_LDADD = examples/common/libcommon.la libstarkv.la
