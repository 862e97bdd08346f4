#include "host/counter.cc"
#include "host/counter_watch.cc"
#include "host/fd_table.cc"
#include "host/mapping.cc"
