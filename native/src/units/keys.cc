#include "keys/service.cc"
#include "keys/socket.cc"
