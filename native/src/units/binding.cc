#include "binding/addon.cc"
#include "binding/arguments.cc"
#include "binding/environment.cc"
#include "binding/values.cc"
