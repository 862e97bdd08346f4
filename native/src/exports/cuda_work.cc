// Streams, events, copies and kernels. A stream is passed as its address, since it may belong to
// the user.
#include "binding/exports.h"
#include "cuda/counters.h"
#include "cuda/module.h"
#include "cuda/nvrtc.h"
#include "cuda/stream.h"

namespace memlane {
namespace {

using cuda::Context;
using cuda::Event;
using cuda::Kernel;
using cuda::Module;
using cuda::Nvrtc;
using Job = Exports::Job;

cu::Stream StreamAt(const Arguments& args, int index) {
  return ToPointer<cu::OpaqueStream>(args.Uint64(index));
}

void ExportStreams(Exports& exports) {
  exports.Add("cudaCreateStream", [](const Arguments& args) -> Value {
    return std::make_shared<cuda::Stream>(args.Handle<Context>(0));
  });

  exports.Add("cudaCopy", [](const Arguments& args) -> Value {
    const auto scope = args.Handle<Context>(0)->Enter();
    const size_t size = args.Size(4);
    const uint64_t source = args.AddressOrView(2, size), target = args.AddressOrView(3, size);
    MEMLANE_CU(cuMemcpyAsync, target, source, size, StreamAt(args, 1));
    // V8 may move or free a view's bytes once this call returns.
    if (args.IsView(2) || args.IsView(3)) MEMLANE_CU(cuStreamSynchronize, StreamAt(args, 1));
    return {};
  });

  exports.AddSyncAndAsync("cudaCopyRows", Executor::ForCopies(), [](const Arguments& args) {
    return Job([context = args.Handle<Context>(0), stream = StreamAt(args, 1),
                rows = args.Structs<Row>(2), batch_pieces = args.Size(3)] {
      const auto scope = context->Enter();
      cuda::CopyRows(rows, batch_pieces, stream);
      return Value();
    });
  });

  exports.Add("cudaZero", [](const Arguments& args) -> Value {
    const auto scope = args.Handle<Context>(0)->Enter();
    MEMLANE_CU(cuMemsetD8Async, args.Uint64(2), 0, args.Size(3), StreamAt(args, 1));
    return {};
  });

  exports.Add("cudaSynchronize", [](const Arguments& args) -> Value {
    const auto scope = args.Handle<Context>(0)->Enter();
    MEMLANE_CU(cuStreamSynchronize, StreamAt(args, 1));
    return {};
  });

  exports.Add("cudaStreamIsCapturing", [](const Arguments& args) -> Value {
    const auto scope = args.Handle<Context>(0)->Enter();
    return cuda::IsCapturing(StreamAt(args, 1));
  });

  exports.Add("cudaStreamWaitValue", [](const Arguments& args) -> Value {
    const auto context = args.Handle<Context>(0);
    const auto scope = context->Enter();
    context->EnqueueStreamWait(StreamAt(args, 1), [&] {
      MEMLANE_CU(cuStreamWaitValue64, StreamAt(args, 1), args.Uint64(2), args.Uint64(3),
                 cu::kWaitAtLeast);
    });
    return {};
  });
}

void ExportEvents(Exports& exports) {
  exports.Add("cudaCreateEvent", [](const Arguments& args) -> Value {
    return std::make_shared<Event>(args.Handle<Context>(0));
  });

  exports.Add("cudaRecordEvent", [](const Arguments& args) -> Value {
    args.Handle<Event>(0)->Record(StreamAt(args, 1));
    return {};
  });

  exports.Add("cudaEventHappened",
              [](const Arguments& args) -> Value { return args.Handle<Event>(0)->IsComplete(); });

  exports.Add("cudaWatchCounters", [](const Arguments& args) -> Value {
    auto context = args.Handle<Context>(0);
    const cu::Stream stream = StreamAt(args, 1);
    auto spans = args.Structs<cuda::Span>(2);
    auto goals = args.Structs<cuda::Goal>(3);
    return std::make_shared<cuda::GpuCountersWatch>(std::move(context), stream, std::move(spans),
                                                    std::move(goals), args.Callback(4));
  });

  exports.Add("cudaWatchEvent", [](const Arguments& args) -> Value {
    return std::make_shared<Watch>(Watch::Kind::kEvent, Event::Completes(args.Handle<Event>(0)),
                                   args.Callback(1));
  });
}

void ExportKernels(Exports& exports) {
  const auto executor = [](const Arguments& args) -> Executor& {
    return *args.Handle<Context>(0)->ModuleExecutor(args.Boolean(2));
  };
  exports.AddSyncAndAsync("cudaLoadModule", executor, [](const Arguments& args) {
    const Arguments::View view = args.ViewOf(1);
    return Job([context = args.Handle<Context>(0), resident = args.Boolean(2),
                image = std::string(view.data, view.data + view.size)] {
      return std::make_shared<Module>(context, image, resident);
    });
  });

  exports.Add("cudaFindKernel", [](const Arguments& args) -> Value {
    return std::make_shared<Kernel>(args.Handle<Module>(0), args.String(1));
  });

  exports.Add("cudaParameterSizes",
              [](const Arguments& args) { return args.Handle<Kernel>(0)->ParameterSizes(); });

  exports.Add("cudaAllowSharedBytes", [](const Arguments& args) -> Value {
    args.Handle<Kernel>(0)->AllowSharedBytes(args.Int(1));
    return {};
  });

  exports.Add("cudaLaunch", [](const Arguments& args) -> Value {
    const Arguments::View parameters = args.ViewOf(3);
    args.Handle<Kernel>(0)->Launch(StreamAt(args, 1), args.Struct<Kernel::Shape>(2),
                                   parameters.data, parameters.size);
    return {};
  });
}

void ExportCompiler(Exports& exports) {
  exports.AddAsync("nvrtcOpen", Executor::ForCalls(), [](const Arguments& args) {
    return Job([name = args.String(0)] { return std::make_shared<Nvrtc>(name); });
  });

  exports.Add("nvrtcArchitectures", [](const Arguments& args) -> Value {
    List architectures;
    for (const int number : args.Handle<Nvrtc>(0)->Architectures()) {
      architectures.push_back(Number(number));
    }
    return architectures;
  });

  exports.AddAsync("nvrtcCompile", Executor::ForCompiles(), [](const Arguments& args) {
    return Job([nvrtc = args.Handle<Nvrtc>(0), source = args.String(1), name = args.String(2),
                options = args.Strings(3)] { return nvrtc->Compile(source, name, options); });
  });
}

}  // namespace

void ExportCudaWork(Exports& exports) {
  ExportStreams(exports);
  ExportEvents(exports);
  ExportKernels(exports);
  ExportCompiler(exports);
}

}  // namespace memlane
