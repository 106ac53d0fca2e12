/* Begins the OpenCL program. The build adds the shared headers, and opencl_kernels.cl; the host
 * defines skv__real and the element types. */
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define INT64_MAX LONG_MAX
#define INT64_MIN LONG_MIN

typedef skv__real skv__lanes;
#define SKV__ELEMENT static inline
#define SKV__FORMULA static inline
#define SKV__SQUARE_ROOT sqrt
#define SKV__GLOBAL __global
