TESTS += tests/report/page/page.sh
EXTRA_DIST += \
	tests/report/page/browser.py \
	tests/report/page/page.sh \
	tests/report/page/ring.py \
	tests/report/page/test_page.py
