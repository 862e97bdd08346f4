#include "exports/cuda_devices.cc"
#include "exports/cuda_memory.cc"
#include "exports/cuda_work.cc"
