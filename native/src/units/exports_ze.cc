#include "exports/ze_devices.cc"
#include "exports/ze_memory.cc"
#include "exports/ze_work.cc"
