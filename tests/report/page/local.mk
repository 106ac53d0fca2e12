page_tests = tests/report/page/page.sh tests/report/page/svg.sh
TESTS += $(page_tests)
EXTRA_DIST += \
	$(page_tests) \
	tests/report/page/browser.py \
	tests/report/page/ring.py \
	tests/report/page/test_page.py \
	tests/report/page/test_svg.py
