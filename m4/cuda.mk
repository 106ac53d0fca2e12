# Compiles each .cu file that a library names in its SOURCES.

# nvcc hands the options that it does not know, libtool's -fPIC among them, to the host's compiler.
AM_NVCCFLAGS = --forward-unknown-to-host-compiler -std=c++17 $(CUDA_ARCH_FLAGS) \
	-fvisibility=hidden $(WARNING_NVCCFLAGS)
# A GPU's results have the same bits as a CPU's.
EXACT_NVCCFLAGS = --fmad=false --prec-div=true --prec-sqrt=true --ftz=false -ffp-contract=off

nvcc_says = $(nvcc_says_$(V))
nvcc_says_ = $(nvcc_says_$(AM_DEFAULT_VERBOSITY))
nvcc_says_0 = @echo "  NVCC    " $@;

SUFFIXES = .cu
.cu.lo:
	$(nvcc_says)$(LIBTOOL) $(AM_V_lt) --tag=CC --mode=compile $(NVCC) $(DEFS) $(AM_CPPFLAGS) \
		$(CPPFLAGS) $(AM_NVCCFLAGS) $(NVCCFLAGS) $(EXACT_NVCCFLAGS) \
		-MD -MP -MT $@ -MF $*.cu.d -c -o $@ $<

cuda_dependencies = $(patsubst %,%.d,$(filter %.cu,$(SOURCES)))
CLEANFILES += $(cuda_dependencies)
-include $(cuda_dependencies)
