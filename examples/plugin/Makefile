# Builds against an installed StarKV, wherever this folder is copied.
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -Wall

starkv = $(shell $(PKG_CONFIG) --cflags --libs starkv)
mpi = $(foreach name,mpi_cflags mpi_libs,$(shell $(PKG_CONFIG) --variable=$(name) starkv))

all: allreduce.so orders

allreduce.so: allreduce.c
	$(CC) $(CFLAGS) -shared -fPIC -o $@ $< $(starkv) $(mpi)

orders: orders.c
	$(CC) $(CFLAGS) -o $@ $< $(starkv)

.PHONY: all
