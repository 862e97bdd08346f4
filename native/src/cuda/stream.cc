#include "cuda/stream.h"

#include <thread>

namespace memlane::cuda {

bool IsCapturing(cu::Stream stream) {
  int status;
  const cu::Result result = cu::Driver()->cuStreamIsCapturing(stream, &status);
  if (result == cu::kCaptureImplicit) return true;
  cu::Driver::Check("cuStreamIsCapturing", result);
  return status != cu::kCaptureStatusNone;
}

void CopyRows(const std::vector<Row>& rows, size_t batch_pieces, cu::Stream stream) {
  std::vector<cu::Address> targets, sources;
  std::vector<size_t> sizes;
  const auto flush = [&] {
    if (sizes.empty()) return;
    cu::CopyAttributes attributes{cu::kSourceAccessInStreamOrder, {}, {}, 0};
    size_t first = 0, failed;
    MEMLANE_CU(cuMemcpyBatchAsync, targets.data(), sources.data(), sizes.data(), sizes.size(),
               &attributes, &first, 1, &failed, stream);
    targets.clear(), sources.clear(), sizes.clear();
  };
  const bool batches = batch_pieces > 0 && cu::Driver()->cuMemcpyBatchAsync;
  for (const Row& row : rows) {
    row.ForEachPiece([&](cu::Address target, cu::Address source, size_t size) {
      if (!batches) return MEMLANE_CU(cuMemcpyAsync, target, source, size, stream);
      targets.push_back(target), sources.push_back(source), sizes.push_back(size);
      if (sizes.size() == batch_pieces) flush();
    });
  }
  flush();
}

Stream::Stream(ContextPtr context) : context_(std::move(context)) {
  const auto scope = context_->Enter();
  cu::Stream stream;
  MEMLANE_CU(cuStreamCreate, &stream, cu::kStreamNonBlocking);
  address_ = ToAddress(stream);
}

Stream::~Stream() {
  context_->CleanUp([this] { MEMLANE_CU(cuStreamDestroy, get()); });
}

void Stream::Drain() {
  // Poll an event: cuStreamSynchronize would spin on a core for as long as the stream is blocked.
  CatchFailure([this] {
    Event end(context_);
    end.Record(get());
    end.Drain();
  });
}

Event::Event(ContextPtr context) : context_(std::move(context)) {
  const auto scope = context_->Enter();
  MEMLANE_CU(cuEventCreate, &event_, cu::kEventDisableTiming);
}

Event::~Event() {
  context_->CleanUp([this] { MEMLANE_CU(cuEventDestroy, event_); });
}

void Event::Record(cu::Stream stream) {
  const auto scope = context_->Enter();
  MEMLANE_CU(cuEventRecord, event_, stream);
}

bool Event::IsComplete() const {
  const auto scope = context_->Enter();
  const cu::Result result = cu::Driver()->cuEventQuery(event_);
  if (result == cu::kNotReady) return false;
  cu::Driver::Check("cuEventQuery", result);
  return true;
}

void Event::Drain() {
  CatchFailure([this] {
    const auto start = Clock::now();
    while (!IsComplete()) std::this_thread::sleep_for(PollInterval(Clock::now() - start, false));
  });
}

Watch::Check Event::Completes(std::shared_ptr<Event> event) {
  return [event = std::move(event)]() -> std::optional<Value> {
    try {
      return event->IsComplete() ? std::optional(Value()) : std::nullopt;
    } catch (const Failure& failure) {
      return failure;
    }
  };
}

}  // namespace memlane::cuda
