checkpoint_tests = tests/checkpoint/test_resume

if HAVE_CUNIT
check_LTLIBRARIES += tests/checkpoint/libtraining.la
check_PROGRAMS += $(checkpoint_tests)
TESTS += $(checkpoint_tests)
endif

tests_checkpoint_libtraining_la_SOURCES = \
	tests/checkpoint/files.c \
	tests/checkpoint/files.h \
	tests/checkpoint/training.c \
	tests/checkpoint/training.h

tests_checkpoint_test_resume_LDADD = tests/checkpoint/libtraining.la tests/libsuite.la
