#include "core/executor.cc"
#include "core/mailbox.cc"
#include "core/teardown.cc"
#include "core/watcher.cc"
