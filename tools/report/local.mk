tools_starkv_SOURCES += \
	tools/report/findings.h \
	tools/report/forecast.h \
	tools/report/output.h \
	tools/report/trace.h
