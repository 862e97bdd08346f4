#include "net/address.cc"
#include "net/tcp.cc"
