#include "ucx/endpoint.h"

#include <cstring>

#include "core/clock.h"
#include "core/scope_exit.h"

namespace memlane::ucx {
namespace {

using ucp::Api;

constexpr unsigned kMessageId = 0;

ucp::Context NewContext(const ucp::NamedValues& settings) {
  ucp::Config config;
  MEMLANE_UCP(ucp_config_read, nullptr, nullptr, &config);
  const ScopeExit release([&] { Api().ucp_config_release(config); });
  for (const auto& [name, value] : settings) {
    ucp::Check(name.c_str(), Api().ucp_config_modify(config, name.c_str(), value.c_str()));
  }
  const ucp::Params params{ucp::kParamFeatures, ucp::kFeatureAm | ucp::kFeatureWakeup};
  ucp::Context context;
  MEMLANE_UCP(ucp_init_version, 1, 16, &params, config, &context);
  return context;
}

ucp::Worker NewWorker(ucp::Context context) {
  const ucp::WorkerParams params{};
  ucp::Worker worker;
  MEMLANE_UCP(ucp_worker_create, context, &params, &worker);
  return worker;
}

// Returns kInProgress if `outcome` is a request.
ucp::Status StatusOf(ucp::StatusOrRequest outcome) {
  const auto number = reinterpret_cast<intptr_t>(outcome);
  return number <= 0 && number >= ucp::kLastError ? number : ucp::kInProgress;
}

}  // namespace

Endpoint::Endpoint(const ucp::NamedValues& settings, Handler handler)
    : handler_(std::move(handler)),
      context_(NewContext(settings), Api().ucp_cleanup),
      worker_(NewWorker(context_.get()), Api().ucp_worker_destroy) {
  const ucp::AmHandlerParam receiver{
      ucp::kHandlerId | ucp::kHandlerFlags | ucp::kHandlerCb | ucp::kHandlerArg, kMessageId,
      ucp::kAmWholeMessage, Receive, this};
  MEMLANE_UCP(ucp_worker_set_am_recv_handler, worker_.get(), &receiver);
  MEMLANE_UCP(ucp_worker_get_efd, worker_.get(), &fd_);

  ucp::WorkerAttr attributes{};
  attributes.field_mask = ucp::kAttrAddress | ucp::kAttrMaxAmHeader;
  MEMLANE_UCP(ucp_worker_query, worker_.get(), &attributes);
  const ScopeExit release(
      [&] { Api().ucp_worker_release_address(worker_.get(), attributes.address); });
  address_.assign(attributes.address, attributes.address + attributes.address_length);
  max_header_bytes_ = attributes.max_am_header;
}

Endpoint::~Endpoint() {
  is_closing_ = true;
  if (!ep_) return;
  ucp::RequestParam param{};
  param.op_attr_mask = ucp::kOpFlags;
  param.flags = ucp::kCloseForce;
  void* const request = Api().ucp_ep_close_nbx(ep_, &param);
  if (StatusOf(request) != ucp::kInProgress) return;
  // A forced close does not wait for the peer. The timeout is for a hung device.
  const auto deadline = Clock::now() + std::chrono::seconds(1);
  while (Api().ucp_request_check_status(request) == ucp::kInProgress && Clock::now() < deadline) {
    Api().ucp_worker_progress(worker_.get());
  }
  Api().ucp_request_free(request);
}

// UCP names its transports only in this report, as "tcp/eth0".
size_t Endpoint::CountTcpDevices() const {
  char* report = nullptr;
  size_t size, count = 0;
  FILE* const stream = open_memstream(&report, &size);
  if (!stream) throw SystemFailure("open_memstream");
  const ScopeExit release([&] { free(report); });
  Api().ucp_context_print_info(context_.get(), stream);
  CheckSystem("fclose", fclose(stream));
  for (const char* at = report; at && (at = std::strstr(at, " tcp/")); ++at) ++count;
  return count;
}

void Endpoint::Connect(const Bytes& address, Done connected) {
  const auto on_error = [](void* endpoint, ucp::Ep, ucp::Status status) {
    static_cast<Endpoint*>(endpoint)->RunCallback([&] { ucp::Check("UCX's connection", status); });
  };
  const ucp::EpParams params{ucp::kEpAddress | ucp::kEpErrMode | ucp::kEpErrHandler,
                             address.data(),
                             ucp::kErrModePeer,
                             {on_error, this}};
  MEMLANE_UCP(ucp_ep_create, worker_.get(), &params, &ep_);
  Operation& operation = Begin("ucp_ep_flush_nbx", {}, std::move(connected));
  const ucp::RequestParam param = ParamFor(operation);
  CompleteIfImmediate(operation, Api().ucp_ep_flush_nbx(ep_, &param));
}

void Endpoint::Send(Bytes header, const void* data, size_t size, Done sent) {
  Operation& operation = Begin("ucp_am_send_nbx", std::move(header), std::move(sent));
  const ucp::RequestParam param = ParamFor(operation);
  CompleteIfImmediate(operation,
                      Api().ucp_am_send_nbx(ep_, kMessageId, operation.header.data(),
                                            operation.header.size(), data, size, &param));
}

void Endpoint::Fetch(Message& message, void* buffer, Done fetched) {
  Operation& operation = Begin("ucp_am_recv_data_nbx", {}, std::move(fetched));
  ucp::RequestParam param = ParamFor(operation);
  param.cb.recv_am = [](void* request, ucp::Status status, size_t, void* operation) {
    Complete(request, status, operation);
  };
  message.was_fetched = true;
  CompleteIfImmediate(operation, Api().ucp_am_recv_data_nbx(worker_.get(), message.data, buffer,
                                                            message.size, &param));
}

bool Endpoint::Progress() {
  const bool progressed = !failure_ && Api().ucp_worker_progress(worker_.get());
  // Throw only on a call that makes no progress, so that the caller first sees the results of
  // messages that arrived together with the failure.
  if (failure_ && !progressed) std::rethrow_exception(failure_);
  return progressed;
}

bool Endpoint::Arm() {
  const ucp::Status status = Api().ucp_worker_arm(worker_.get());
  if (status == ucp::kBusy || failure_) return false;
  ucp::Check("ucp_worker_arm", status);
  return true;
}

Endpoint::Operation& Endpoint::Begin(const char* call, Bytes header, Done done) {
  operations_.push_front({this, call, std::move(header), std::move(done), {}});
  operations_.front().position = operations_.begin();
  return operations_.front();
}

ucp::RequestParam Endpoint::ParamFor(Operation& operation) {
  ucp::RequestParam param{};
  param.op_attr_mask = ucp::kOpCallback | ucp::kOpUserData | ucp::kOpMemoryType;
  param.cb.send = Complete;
  param.user_data = &operation;
  param.memory_type = ucp::kMemoryHost;
  return param;
}

void Endpoint::CompleteIfImmediate(Operation& operation, ucp::StatusOrRequest outcome) {
  const ucp::Status status = StatusOf(outcome);
  if (status != ucp::kInProgress) Complete(nullptr, status, &operation);
}

void Endpoint::Complete(void* request, ucp::Status status, void* user_data) {
  if (request) Api().ucp_request_free(request);
  Operation& operation = *static_cast<Operation*>(user_data);
  operation.endpoint->RunCallback([&] {
    ucp::Check(operation.call, status);
    const Done done = std::move(operation.done);
    operation.endpoint->operations_.erase(operation.position);
    if (done) done();
  });
}

ucp::Status Endpoint::Receive(void* argument, const void* header, size_t header_size, void* data,
                              size_t size, const ucp::AmRecvParam* param) {
  auto* const endpoint = static_cast<Endpoint*>(argument);
  Message message{static_cast<const uint8_t*>(header), header_size, data, size,
                  (param->recv_attr & ucp::kRecvRendezvous) != 0};
  endpoint->RunCallback([&] { endpoint->handler_(message); });
  return message.was_fetched ? ucp::kInProgress : ucp::kOk;
}

template <typename Action>
void Endpoint::RunCallback(Action&& action) noexcept {
  if (is_closing_ || failure_) return;
  try {
    action();
  } catch (...) {
    if (!failure_) failure_ = std::current_exception();
  }
}

}  // namespace memlane::ucx
