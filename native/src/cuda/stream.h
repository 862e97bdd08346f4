#pragma once

#include "core/row.h"
#include "core/watcher.h"
#include "cuda/context.h"

namespace memlane::cuda {

// Whether work on this stream would join a capture, or, on the legacy stream, invalidate one.
bool IsCapturing(cu::Stream stream);

// Enqueues a copy for each piece: in batches of `batch_pieces`, or one by one if that is 0.
void CopyRows(const std::vector<Row>& rows, size_t batch_pieces, cu::Stream stream);

// A stream that does not synchronize with the default stream.
class Stream : public Addressed {
 public:
  explicit Stream(ContextPtr context);
  ~Stream() override;

  void Drain() override;

 private:
  cu::Stream get() const { return ToPointer<cu::OpaqueStream>(address_); }

  const ContextPtr context_;
};

class Event : public Resource {
 public:
  static constexpr const char* kName = "a CUDA event";

  explicit Event(ContextPtr context);
  ~Event() override;

  void Record(cu::Stream stream);
  // Queries the event. Throws if the work before it failed.
  bool IsComplete() const;
  void Drain() override;

  // Returns a check that polls the event. The driver's blocking wait is no faster, and cannot be
  // cancelled.
  static Watch::Check Completes(std::shared_ptr<Event> event);

 private:
  const ContextPtr context_;
  cu::Event event_ = nullptr;
};

}  // namespace memlane::cuda
