# Tests of the build system and of the maintainers' scripts.
build_tests = \
	tests/build/configure.sh \
	tests/build/exports.sh \
	tests/build/install.sh \
	tests/build/testhosts.sh

TESTS += $(build_tests)
EXTRA_DIST += $(build_tests) tests/build/common.sh tests/build/leaks.supp tests/build/outside.c

AM_TESTS_ENVIRONMENT += \
	export CC='$(CC)' NM='$(NM)' SANITIZER_CFLAGS='$(SANITIZER_CFLAGS)' \
		PKG_CONFIG='$(PKG_CONFIG)' PKG_CONFIG_PATH='$(PKG_CONFIG_PATH)';

# Open MPI has no frame pointers and unloads its plug-ins, so only the slow unwinder finds a frame
# that leaks.supp can name. The caller's own options come last, and win.
if SANITIZED
AM_TESTS_ENVIRONMENT += \
	export ASAN_OPTIONS="detect_leaks=1:fast_unwind_on_malloc=0:allocator_may_return_null=1:$$ASAN_OPTIONS" \
		LSAN_OPTIONS="suppressions=$(abs_top_srcdir)/tests/build/leaks.supp:print_suppressions=0:$$LSAN_OPTIONS" \
		UBSAN_OPTIONS="print_stacktrace=1:$$UBSAN_OPTIONS";
endif
