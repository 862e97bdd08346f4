#include "keys/service.cc"
#include "keys/service_sessions.cc"
#include "keys/socket.cc"
