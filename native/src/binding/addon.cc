// The addon's entry point: the table of exports, and the few functions that use V8 directly.
#include "binding/environment.h"

namespace memlane {
namespace {

using Info = const Nan::FunctionCallbackInfo<v8::Value>&;

const std::vector<Exports::Entry>& Table() {
  static const Exports* const table = [] {
    auto* exports = new Exports;
    for (auto add :
         {ExportProcess, ExportHost, ExportLists, ExportKeys, ExportUcx, ExportCudaDevices,
          ExportCudaMemory, ExportCudaWork, ExportZeDevices, ExportZeMemory, ExportZeWork}) {
      add(*exports);
    }
    return exports;
  }();
  return table->entries();
}

void Throw(const std::string& name, Failure failure) {
  if (std::strcmp(failure.source, "argument") == 0) failure.message = name + ": " + failure.message;
  Nan::ThrowError(ToJavaScript(std::move(failure)));
}

void Dispatch(Info info) {
  const Exports::Entry& entry = Table()[info.Data().As<v8::Uint32>()->Value()];
  Environment& environment = Environment::Get();
  Arguments::Call call{info};
  const Arguments arguments(call);

  Value outcome = CatchFailure([&]() -> Value {
    if (entry.call) return entry.call(arguments);
    if (!entry.executor) return entry.prepare(arguments)();
    Exports::Job job = entry.prepare(arguments);
    info.GetReturnValue().Set(environment.Run(entry.executor(arguments), std::move(job)));
    return {};
  });

  if (Failure* const failure = std::get_if<Failure>(&outcome)) {
    environment.Unlisten(call.listener);
    Throw(entry.name, std::move(*failure));
  } else if (!std::holds_alternative<std::monostate>(outcome)) {
    const auto result = ToJavaScript(std::move(outcome));
    Handle* const handle = call.listener ? environment.Unwrap(result) : nullptr;
    if (handle) handle->listener = call.listener;
    info.GetReturnValue().Set(result);
  }
}

void Release(Info info) {
  Handle* const handle = Environment::Get().Unwrap(info[0]);
  if (!handle) return Throw("release", BadArgument("argument 1 must be a handle"));
  v8::Local<v8::Promise> done;
  if (Environment::Get().Release(*handle, true).ToLocal(&done)) info.GetReturnValue().Set(done);
}

void KeepAlive(Info info) {
  const Handle* const handle = Environment::Get().Unwrap(info[0]);
  if (!handle || !info[1]->IsBoolean()) {
    return Throw("keepAlive", BadArgument("the arguments must be a handle and a boolean"));
  }
  Environment::Get().KeepAlive(handle->listener, info[1]->IsTrue());
}

void KeepAliveForGpuReleases(Info info) {
  if (!info[0]->IsBoolean())
    return Throw("keepAliveForGpuReleases", BadArgument("argument 1 must be a boolean"));
  Environment::Get().KeepAliveForGpuReleases(info[0]->IsTrue());
}

void Detach(Info info) {
  const auto private_key = Nan::New("memlane:pages").ToLocalChecked();
  if (!info[0]->IsArrayBuffer() ||
      !Nan::HasPrivate(info[0].As<v8::Object>(), private_key).FromMaybe(false)) {
    return Throw("detach", BadArgument("argument 1 must be a buffer from mappingBuffer"));
  }
  // Newer versions of Node set their own detach key on an untransferable buffer. Replace it with
  // ours.
  const auto buffer = info[0].As<v8::ArrayBuffer>();
  buffer->SetDetachKey(private_key);
  buffer->Detach(private_key).FromMaybe(false);
}

void Discard(Info info) {
  if (!info[0]->IsArrayBufferView())
    return Throw("discard", BadArgument("argument 1 must be an ArrayBufferView"));
  const auto buffer = info[0].As<v8::ArrayBufferView>()->Buffer();
  // A buffer with a detach key throws, which is not an error here.
  const Nan::TryCatch ignored;
  if (buffer->IsDetachable()) buffer->Detach({}).FromMaybe(false);
}

// nan accepts only an int per call, and V8 aborts if the total goes below zero.
void ReportExternalMemory(Info info) {
  thread_local int64_t reported = 0;
  const double total = info[0]->IsNumber() ? info[0].As<v8::Number>()->Value() : -1;
  if (!(total >= 0)) {
    return Throw("reportExternalMemory", BadArgument("argument 1 must be a number of bytes"));
  }
  const auto wanted = static_cast<int64_t>(std::min(total, 0x1p40));
  while (reported != wanted) {
    const int64_t step = std::clamp<int64_t>(wanted - reported, -INT32_MAX, INT32_MAX);
    reported += step;
    Nan::AdjustExternalMemory(static_cast<int>(step));
  }
}

void Initialize(v8::Local<v8::Object> target) {
  Environment::Get();
  for (uint32_t i = 0; i < Table().size(); ++i) {
    Nan::SetMethod(target, Table()[i].name.c_str(), Dispatch, Nan::New(i));
  }
  Nan::SetMethod(target, "release", Release);
  Nan::SetMethod(target, "keepAlive", KeepAlive);
  Nan::SetMethod(target, "keepAliveForGpuReleases", KeepAliveForGpuReleases);
  Nan::SetMethod(target, "detach", Detach);
  Nan::SetMethod(target, "discard", Discard);
  Nan::SetMethod(target, "reportExternalMemory", ReportExternalMemory);
}

}  // namespace
}  // namespace memlane

extern "C" NODE_MODULE_EXPORT void NODE_MODULE_INITIALIZER(v8::Local<v8::Object> exports,
                                                           v8::Local<v8::Value>,
                                                           v8::Local<v8::Context>) {
  memlane::Initialize(exports);
}
