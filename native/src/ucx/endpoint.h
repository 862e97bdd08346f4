#pragma once

#include <exception>
#include <functional>
#include <list>

#include "core/value.h"
#include "ucx/library.h"

namespace memlane::ucx {

// Active messages to and from one peer: a UCX context, its worker and one endpoint, all used by a
// single thread. The context enables no RMA or atomic feature, so it serves no put, get or atomic.
class Endpoint {
 public:
  // Valid only while the handler runs.
  struct Message {
    const uint8_t* header;
    size_t header_size;
    // An eager message's bytes are at `data`. A rendezvous message's bytes must be read with Fetch.
    void* data;
    size_t size;
    bool is_rendezvous;
    bool was_fetched = false;
  };

  using Handler = std::function<void(Message&)>;
  // Called when an operation succeeds. Its captures stay alive until UCX is done with the buffers.
  using Done = std::function<void()>;

  Endpoint(const ucp::NamedValues& settings, Handler handler);
  // Cancels the operations in flight. UCX accesses no buffer after this.
  ~Endpoint();

  const Bytes& address() const { return address_; }
  size_t max_header_bytes() const { return max_header_bytes_; }

  // The number of network interfaces on which the worker listens for TCP connections.
  size_t CountTcpDevices() const;
  // Makes the destructor destroy the worker without progressing it first.
  void Abandon() { ep_ = nullptr; }

  void Connect(const Bytes& address, Done connected);
  void Send(Bytes header, const void* data, size_t size, Done sent);
  void Fetch(Message& message, void* buffer, Done fetched);

  // Returns whether any progress was made. Throws once the connection or a callback has failed.
  bool Progress();
  // Returns true if fd() will become readable at the next event, and false if Progress must be
  // called first.
  bool Arm();
  int fd() const { return fd_; }

 private:
  struct Operation {
    Endpoint* endpoint;
    const char* call;
    Bytes header;
    Done done;
    std::list<Operation>::iterator position;
  };

  Operation& Begin(const char* call, Bytes header, Done done);
  static ucp::RequestParam ParamFor(Operation& operation);
  void CompleteIfImmediate(Operation& operation, ucp::StatusOrRequest outcome);
  static void Complete(void* request, ucp::Status status, void* operation);
  static ucp::Status Receive(void* endpoint, const void* header, size_t header_size, void* data,
                             size_t size, const ucp::AmRecvParam* param);
  // Runs `action`, unless the endpoint is closing or has failed. An exception must not unwind
  // through UCX, so it is stored for Progress to rethrow.
  template <typename Action>
  void RunCallback(Action&& action) noexcept;

  const Handler handler_;
  std::list<Operation> operations_;
  std::exception_ptr failure_;
  bool is_closing_ = false;
  std::unique_ptr<ucp::OpaqueContext, void (*)(ucp::Context)> context_;
  std::unique_ptr<ucp::OpaqueWorker, void (*)(ucp::Worker)> worker_;
  ucp::Ep ep_ = nullptr;
  Bytes address_;
  size_t max_header_bytes_;
  int fd_;
};

}  // namespace memlane::ucx
