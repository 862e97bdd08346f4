#include "binding/exports.h"
#include "core/row.h"
#include "host/counter_watch.h"
#include "host/mapping.h"
#include "host/marker.h"
#include "host/streaming.h"

namespace memlane {
namespace {

// Addresses of host memory fit in a double, and a Float64Array is the cheapest for JavaScript.
struct Segment {
  double source, target, length;
};

std::string MemfdName(const Arguments& args) {
  return args.IsUndefined(1) ? "memlane" : args.String(1);
}

Exports::Job CopySegments(const Arguments& args) {
  return [segments = args.Structs<Segment>(0)] {
    for (const auto [source, target, length] : segments) {
      std::memmove(ToPointer(static_cast<uint64_t>(target)),
                   ToPointer(static_cast<uint64_t>(source)), static_cast<size_t>(length));
    }
    return Value();
  };
}

Exports::Job StreamSegments(const Arguments& args) {
  return [segments = args.Structs<Segment>(0)] {
    const StreamingCopier copier{};
    for (const auto [source, target, length] : segments) {
      copier.Copy(ToPointer<uint8_t>(static_cast<uint64_t>(target)),
                  ToPointer<uint8_t>(static_cast<uint64_t>(source)), static_cast<size_t>(length));
    }
    return Value();
  };
}

Exports::Job CopyRows(const Arguments& args) {
  return [rows = args.Structs<Row>(0), streams = args.Boolean(1)] {
    const StreamingCopier copier{};
    for (const Row& row : rows) {
      // The CPU's own prefetcher does not follow short pieces across their gaps.
      const auto ahead = static_cast<uint64_t>(2 * row.source_stride);
      row.ForEachPiece([&](uint64_t target, uint64_t source, size_t length) {
        if (!streams) return void(std::memmove(ToPointer(target), ToPointer(source), length));
        for (size_t line = 0; line < std::min<size_t>(length, 512); line += 64) {
          __builtin_prefetch(ToPointer(source + ahead + line));
        }
        copier.Copy(ToPointer<uint8_t>(target), ToPointer<uint8_t>(source), length);
      });
    }
    return Value();
  };
}

// Each segment's source is a position in the file. Returns the bytes read, which are fewer than
// were asked for only if the file ends first.
Exports::Job ReadSegments(const Arguments& args) {
  return [fd = args.Int(0), segments = args.Structs<Segment>(1)]() -> Value {
    size_t total = 0;
    for (const auto [position, target, length] : segments) {
      for (size_t done = 0; done < length;) {
        const ssize_t size =
            pread(fd, ToPointer(static_cast<uint64_t>(target) + done),
                  static_cast<size_t>(length) - done, static_cast<off_t>(position + done));
        if (size == 0) return Number(total);
        if (size == -1 && errno == EINTR) continue;
        done += CheckSystem("pread", size);
        total += size;
      }
    }
    return Number(total);
  };
}

}  // namespace

void ExportHost(Exports& exports) {
  exports.Add("createSharedMemory", [](const Arguments& args) -> Value {
    return CreateSharedMemory(args.Size(0), MemfdName(args));
  });

  exports.Add("reserveSharedMemory", [](const Arguments& args) -> Value {
    return ReserveSharedMemory(args.Size(0), MemfdName(args));
  });

  exports.AddAsync("commitSharedMemory", Executor::ForCopies(), [](const Arguments& args) {
    return Exports::Job(
        [file = args.Handle<MemoryFd>(0), offset = args.Size(1), size = args.Size(2)] {
          CommitSharedMemory(*file, offset, size);
          return Value();
        });
  });

  exports.Add("mapHost", [](const Arguments& args) -> Value {
    const auto file = args.IsUndefined(0) ? nullptr : args.Handle<MemoryFd>(0);
    const auto mode = HostMapping::Mode(args.Choice(2, {"read", "read-write", "copy-on-write"}));
    const auto mapping = std::make_shared<HostMapping>(file.get(), args.Size(1), mode);
    if (file) file->SetMapping(mapping);
    return mapping;
  });

  exports.Add("mapMarker", [](const Arguments& args) -> Value {
    return std::make_shared<Marker>(args.String(0));
  });

  exports.Add("mappingBuffer", [](const Arguments& args) -> Value {
    const bool allow_read_only = !args.IsUndefined(3) && args.Boolean(3);
    return args.Handle<HostMapping>(0)->Buffer(args.Size(1), args.Size(2), allow_read_only);
  });

  exports.Add("holdView", [](const Arguments& args) -> Value { return args.HoldView(0); });

  exports.Add("copyHost", [](const Arguments& args) -> Value {
    const size_t size = args.Size(2);
    const uint64_t source = args.AddressOrView(0, size), target = args.AddressOrView(1, size);
    const bool streams = !args.IsUndefined(3) && args.Boolean(3);
    if (size && streams) {
      StreamingCopier{}.Copy(ToPointer<uint8_t>(target), ToPointer<uint8_t>(source), size);
    } else if (size) {
      std::memmove(ToPointer(target), ToPointer(source), size);
    }
    return {};
  });

  exports.AddSyncAndAsync("copySegments", Executor::ForCopies(), CopySegments);
  exports.AddAsync("streamSegments", Executor::ForCopies(), StreamSegments);
  exports.AddAsync("readSegments", Executor::ForCopies(), ReadSegments);
  exports.AddSyncAndAsync("copyRows", Executor::ForCopies(), CopyRows);

  exports.Add("counterLoad", [](const Arguments& args) -> Value {
    return BigInt{HostCounter(args.Uint64(0)).Load()};
  });

  exports.Add("counterAdd", [](const Arguments& args) -> Value {
    HostCounter(args.Uint64(0)).Add(args.Uint64(1));
    return {};
  });

  exports.Add("counterWait", [](const Arguments& args) -> Value {
    const HostCounter counter(args.Uint64(0));
    return BigInt{counter.Wait(args.Uint64(1), args.Milliseconds(2), args.Milliseconds(3),
                               args.Milliseconds(4))};
  });

  exports.Add("watchCounter", [](const Arguments& args) -> Value {
    return std::make_shared<CounterWatch>(HostCounter(args.Uint64(0)), args.Uint64(1),
                                          args.Callback(2));
  });
}

}  // namespace memlane
