// Links to other machines, and the accessors through which they read and write memory.
#include "binding/exports.h"
#include "cuda/accessor.h"
#include "host/accessor.h"
#include "ucx/async_thread.h"
#include "ucx/client.h"
#include "ucx/exposure.h"

namespace memlane {
namespace {

using ucx::Client;
using ucx::Settings;
using ucx::Verb;

ucp::NamedValues NamedValuesAt(const Arguments& args, int index) {
  ucp::NamedValues values;
  for (const std::string& text : args.Strings(index)) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) throw BadArgument("each setting must be NAME=VALUE");
    values.emplace_back(text.substr(0, equals), text.substr(equals + 1));
  }
  return values;
}

// Segments come as a Float64Array, which is the cheapest for JavaScript to fill.
std::vector<Client::Segment> SegmentsAt(const Arguments& args, int index) {
  const auto triples = args.Structs<std::array<double, 3>>(index);
  std::vector<Client::Segment> segments;
  segments.reserve(triples.size());
  for (const auto& numbers : triples) {
    for (const double number : numbers) {
      if (!(number >= 0 && number <= 0x1p53))
        throw BadArgument("each segment must be three numbers from 0 to 2^53");
    }
    segments.push_back({uint64_t(numbers[0]), uint64_t(numbers[1]), uint64_t(numbers[2])});
  }
  return segments;
}

uint64_t KeyAt(const Arguments& args, int index) {
  return args.IsUndefined(index) ? 0 : args.Size(index);
}

void ExportAccessors(Exports& exports) {
  exports.Add("hostAccessor", [](const Arguments& args) -> Value {
    return std::make_shared<HostAccessor>(!args.IsUndefined(0) && args.Boolean(0));
  });

  exports.Add("cudaAccessor", [](const Arguments& args) -> Value {
    using Batching = cuda::GpuAccessor::Batching;
    return std::make_shared<cuda::GpuAccessor>(
        args.Handle<cuda::Context>(0), ToPointer<cu::OpaqueStream>(args.Uint64(1)),
        Range{args.Uint64(2), args.Size(3)}, args.Handle<cuda::Kernel>(4),
        args.IsUndefined(5) ? Batching()
                            : Batching{args.Handle<cuda::Kernel>(5), args.Size(6), args.Size(7)});
  });
}

void ExportImporter(Exports& exports) {
  exports.Add("ucxConnect", [](const Arguments& args) -> Value {
    Client::OpenRequest open_request{args.String(1), uint16_t(args.Size(2, UINT16_MAX)),
                                     args.BytesOf(3), args.BytesOf(4)};
    return std::make_shared<Client>(args.Handle<Settings>(0), std::move(open_request),
                                    args.Callback(5));
  });

  exports.Add("ucxOpenKey", [](const Arguments& args) -> Value {
    return Number(args.Handle<Client>(0)->OpenKey(args.Size(1), args.Struct<wire::Secret>(2)));
  });

  exports.Add("ucxCloseKey", [](const Arguments& args) -> Value {
    args.Handle<Client>(0)->CloseKey(args.Size(1));
    return {};
  });

  exports.Add("ucxTransfer", [](const Arguments& args) -> Value {
    const Verb verb = args.Choice(1, {"get", "put"}) ? Verb::kPut : Verb::kGet;
    return Number(args.Handle<Client>(0)->Transfer(
        KeyAt(args, 4), verb, args.Handle<MemoryAccessor>(2), SegmentsAt(args, 3),
        args.IsUndefined(5) || args.Boolean(5)));
  });

  exports.Add("ucxUseCounter", [](const Arguments& args) -> Value {
    constexpr Verb kVerbs[] = {Verb::kRead, Verb::kAdd, Verb::kWatch};
    const Verb verb = kVerbs[args.Choice(1, {"read", "add", "watch"})];
    return Number(
        args.Handle<Client>(0)->UseCounter(KeyAt(args, 4), verb, args.Size(2), args.Uint64(3)));
  });

  exports.Add("ucxCancel", [](const Arguments& args) -> Value {
    args.Handle<Client>(0)->Cancel(args.Size(1));
    return {};
  });

  exports.Add("ucxWait", [](const Arguments& args) {
    return args.Handle<Client>(0)->Wait(KeyAt(args, 4), args.Size(1), args.Uint64(2),
                                        args.Milliseconds(3));
  });
}

}  // namespace

void ExportUcx(Exports& exports) {
  exports.Add("ucxLoad", [](const Arguments& args) -> Value {
    unsigned major, minor, patch;
    ucp::Load(args.String(0), NamedValuesAt(args, 1)).ucp_get_version(&major, &minor, &patch);
    ucx::Link::StopAllAtExit();
    ucx::async_thread::Start();
    return List{Number(major), Number(minor), Number(patch)};
  });

  exports.Add("ucxSettings", [](const Arguments& args) -> Value {
    auto settings = std::make_shared<Settings>();
    settings->values = NamedValuesAt(args, 0);
    settings->peer_timeout = args.Milliseconds(1);
    settings->spin = args.Milliseconds(2);
    return settings;
  });

  exports.Add("ucxExpose", [](const Arguments& args) -> Value {
    const ucx::ExposedRegion region{args.Handle<MemoryAccessor>(2),
                                    {args.Uint64(3), args.Size(4)},
                                    args.Boolean(5),
                                    args.Uint64(6)};
    if (region.doorbell) HostCounter{region.doorbell};  // Throws if misaligned.
    if (!region.doorbell && !region.accessor->is_host())
      throw BadArgument("GPU memory needs a doorbell");
    Bytes grant = wire::Encode(wire::Kind::kGrant, args.BytesOf(1));
    if (!args.IsUndefined(7)) grant[wire::kVersionAt] = args.Size(7, UINT8_MAX);
    if (grant.size() > wire::kMaxBytes) throw SystemFailure("offer", EMSGSIZE);
    return std::make_shared<ucx::UcxExposure>(args.Handle<Settings>(0), std::move(grant),
                                              ucx::ExposedRegions{{0, region}});
  });

  exports.Add("ucxJoinExposures", [](const Arguments& args) -> Value {
    return args.Handle<ucx::UcxExposure>(0)->FollowedBy(args.Handles<ucx::UcxExposure>(1));
  });

  ExportAccessors(exports);
  ExportImporter(exports);
}

}  // namespace memlane
