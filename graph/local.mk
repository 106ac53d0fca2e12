libcore_la_SOURCES += \
	graph/declare.c \
	graph/declare.h \
	graph/dot.c \
	graph/graph.c \
	graph/graph.h \
	graph/keys.c \
	graph/keys.h \
	graph/order.c \
	graph/parameters.c \
	graph/priorities.c \
	graph/replay.c \
	graph/text.c \
	graph/text.h
