// The part of libucp's and libucs's ABI that memlane calls, declared here so that building needs no
// UCX. native/abi-check compares it with the headers of UCX 1.16 and 1.22. UCX reads only the
// fields that a structure's mask names, so each structure ends with the last field that memlane
// uses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>

namespace memlane::ucp {

using Status = int8_t;
using Config = struct OpaqueConfig*;
using Context = struct OpaqueContext*;
using Worker = struct OpaqueWorker*;
using Ep = struct OpaqueEp*;
// ucs_status_ptr_t: null if the operation is complete, a negative Status if it failed, and
// otherwise a request.
using StatusOrRequest = void*;

constexpr Status kOk = 0;
constexpr Status kInProgress = 1;
constexpr Status kBusy = -15;
constexpr Status kLastError = -100;

constexpr uint64_t kParamFeatures = 1 << 0;
constexpr uint64_t kFeatureWakeup = 1 << 4;
constexpr uint64_t kFeatureAm = 1 << 6;

struct Params {
  uint64_t field_mask;
  uint64_t features;
};

struct WorkerParams {
  uint64_t field_mask;
};

constexpr uint64_t kAttrAddress = 1 << 1;
constexpr uint64_t kAttrMaxAmHeader = 1 << 3;

struct WorkerAttr {
  uint64_t field_mask;
  int thread_mode;
  uint32_t address_flags;
  uint8_t* address;
  size_t address_length;
  size_t max_am_header;
};

constexpr uint64_t kEpAddress = 1 << 0;
constexpr uint64_t kEpErrMode = 1 << 1;
constexpr uint64_t kEpErrHandler = 1 << 2;
constexpr int kErrModePeer = 1;
constexpr uint32_t kCloseForce = 1 << 0;

struct ErrHandler {
  void (*cb)(void* arg, Ep, Status);
  void* arg;
};

struct EpParams {
  uint64_t field_mask;
  const uint8_t* address;
  int err_mode;
  ErrHandler err_handler;
};

constexpr uint64_t kRecvRendezvous = 1 << 17;

struct AmRecvParam {
  uint64_t recv_attr;
};

constexpr uint64_t kHandlerId = 1 << 0;
constexpr uint64_t kHandlerFlags = 1 << 1;
constexpr uint64_t kHandlerCb = 1 << 2;
constexpr uint64_t kHandlerArg = 1 << 3;
constexpr uint32_t kAmWholeMessage = 1 << 0;

struct AmHandlerParam {
  uint64_t field_mask;
  unsigned id;
  uint32_t flags;
  Status (*cb)(void* arg, const void* header, size_t header_length, void* data, size_t length,
               const AmRecvParam*);
  void* arg;
};

constexpr uint32_t kOpCallback = 1 << 1;
constexpr uint32_t kOpUserData = 1 << 2;
constexpr uint32_t kOpFlags = 1 << 4;
constexpr uint32_t kOpMemoryType = 1 << 6;
constexpr int kMemoryHost = 0;

struct RequestParam {
  uint32_t op_attr_mask;
  uint32_t flags;
  void* request;
  union {
    void (*send)(void* request, Status, void* user_data);
    void (*recv_am)(void* request, Status, size_t length, void* user_data);
  } cb;
  uint64_t datatype;
  void* user_data;
  void* reply_buffer;
  int memory_type;
  void* recv_info;
  void* memh;
};

constexpr int kAsyncModeThread = 1;
constexpr uint8_t kEventRead = 1 << 0;
constexpr uint8_t kEventError = 1 << 2;
using EventHandler = void (*)(int fd, uint8_t events, void* arg);

// As X(result, name, parameters).
// clang-format off
#define MEMLANE_UCP_FUNCTIONS(X)                                                                   \
  X(const char*, ucs_status_string, (Status))                                                      \
  X(Status, ucs_async_set_event_handler, (int, int, uint8_t, EventHandler, void*, void*))          \
  X(Status, ucs_async_modify_handler, (int, uint8_t))                                              \
  X(Status, ucs_async_remove_handler, (int, int))                                                  \
  X(void, ucp_get_version, (unsigned*, unsigned*, unsigned*))                                      \
  X(Status, ucp_config_read, (const char*, const char*, Config*))                                  \
  X(Status, ucp_config_modify, (Config, const char*, const char*))                                 \
  X(void, ucp_config_release, (Config))                                                            \
  X(Status, ucp_init_version, (unsigned, unsigned, const Params*, Config, Context*))               \
  X(void, ucp_cleanup, (Context))                                                                  \
  X(void, ucp_context_print_info, (Context, FILE*))                                                \
  X(Status, ucp_worker_create, (Context, const WorkerParams*, Worker*))                            \
  X(void, ucp_worker_destroy, (Worker))                                                            \
  X(Status, ucp_worker_query, (Worker, WorkerAttr*))                                               \
  X(void, ucp_worker_release_address, (Worker, uint8_t*))                                          \
  X(Status, ucp_worker_set_am_recv_handler, (Worker, const AmHandlerParam*))                       \
  X(unsigned, ucp_worker_progress, (Worker))                                                       \
  X(Status, ucp_worker_get_efd, (Worker, int*))                                                    \
  X(Status, ucp_worker_arm, (Worker))                                                              \
  X(Status, ucp_ep_create, (Worker, const EpParams*, Ep*))                                         \
  X(StatusOrRequest, ucp_ep_flush_nbx, (Ep, const RequestParam*))                                  \
  X(StatusOrRequest, ucp_ep_close_nbx, (Ep, const RequestParam*))                                  \
  X(StatusOrRequest, ucp_am_send_nbx,                                                              \
    (Ep, unsigned, const void*, size_t, const void*, size_t, const RequestParam*))                 \
  X(StatusOrRequest, ucp_am_recv_data_nbx, (Worker, void*, void*, size_t, const RequestParam*))    \
  X(Status, ucp_request_check_status, (void*))                                                     \
  X(void, ucp_request_free, (void*))
// clang-format on

}  // namespace memlane::ucp
