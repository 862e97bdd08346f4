// Allocating, describing, exporting and importing GPU memory.
#include "binding/exports.h"
#include "cuda/chunks.h"
#include "cuda/memory.h"

namespace memlane {
namespace {

using cuda::ClassicMemory;
using cuda::Context;
using cuda::PhysicalMemory;
using cuda::VirtualMemory;
using Job = Exports::Job;

int HandleTypes(const Arguments& args, int index) {
  constexpr int kTypes[] = {0, cu::kHandlePosixDescriptor, cu::kHandleFabric};
  return kTypes[args.Choice(index, {"none", "descriptor", "fabric"})];
}

Value ToBytes(const cu::OpaqueHandle& handle) {
  return Bytes(std::begin(handle.bytes), std::end(handle.bytes));
}

Value DescribePointer(const Arguments& args) {
  const cu::Address address = args.Uint64(0);
  // The driver writes each attribute at its own width, or not at all, so zero them first.
  uint64_t context = 0, type = 0, managed = 0, legacy = 0, start = 0, size = 0, pool = 0;
  uint64_t mapping_start = 0, mapping_size = 0;
  int ordinal = -1;
  int attributes[] = {cu::kPointerContext,     cu::kPointerMemoryType,
                      cu::kPointerIsManaged,   cu::kPointerDeviceOrdinal,
                      cu::kPointerRangeStart,  cu::kPointerRangeSize,
                      cu::kPointerPoolHandle,  cu::kPointerIsLegacyIpcCapable,
                      cu::kPointerMappingBase, cu::kPointerMappingSize};
  void* values[] = {&context, &type, &managed, &ordinal,       &start,
                    &size,    &pool, &legacy,  &mapping_start, &mapping_size};
  MEMLANE_CU(cuPointerGetAttributes, std::size(attributes), attributes, values, address);
  if (type == 0) return {};
  return Record{{"onHost", type == cu::kMemoryTypeHost},
                {"context", BigInt{context}},
                {"ordinal", Number(ordinal)},
                {"managed", managed != 0},
                {"pooled", pool != 0},
                {"legacyIpcCapable", legacy != 0},
                {"rangeStart", BigInt{start}},
                {"rangeBytes", Number(size)},
                {"mappingStart", BigInt{mapping_start}},
                {"mappingBytes", Number(mapping_size)}};
}

Value DescribeVirtual(const Arguments& args) {
  const auto properties = PhysicalMemory::Retain(args.Uint64(0)).Properties();
  return Record{{"onHost", properties.location.type != cu::kLocationDevice},
                {"locationId", Number(properties.location.id)},
                {"exportsDescriptor", (properties.handle_types & cu::kHandlePosixDescriptor) != 0},
                {"exportsFabric", (properties.handle_types & cu::kHandleFabric) != 0}};
}

Value GetAccess(const Arguments& args) {
  const cu::Address address = args.Uint64(0);
  const bool host = args.Choice(1, {"device", "host-numa"}) == 1;
  const cu::Location location{host ? cu::kLocationHostNuma : cu::kLocationDevice, args.Int(2)};
  uint64_t flags = 0;
  MEMLANE_CU(cuMemGetAccess, &flags, &location, address);
  if (flags == 0) return {};
  return std::string(flags == cu::kAccessReadWrite ? "read-write" : "read");
}

template <typename Source>
Job ImportVirtual(const Arguments& args, Source import) {
  return [import, context = args.Handle<Context>(0), size = args.Size(2),
          writable = args.Boolean(3)]() -> Value {
    const auto scope = context->Enter();
    return VirtualMemory::Map(context, import(), size, writable);
  };
}

Job AppendChunk(const Arguments& args) {
  const auto range = args.Handle<VirtualMemory>(0);
  const auto fd = args.IsView(1) ? nullptr : args.Handle<MemoryFd>(1);
  const auto fabric_handle = fd ? cu::OpaqueHandle{} : args.Struct<cu::OpaqueHandle>(1);
  return [=, size = args.Size(2), writable = args.Boolean(3)]() -> Value {
    const auto scope = range->context().Enter();
    range->Append(fd ? PhysicalMemory::Import(*fd) : PhysicalMemory::Import(fabric_handle), size,
                  writable);
    return {};
  };
}

}  // namespace

void ExportCudaMemory(Exports& exports) {
  exports.Add("cudaDescribePointer", DescribePointer);
  exports.Add("cudaDescribeVirtual", DescribeVirtual);
  exports.Add("cudaGetAccess", GetAccess);

  exports.Add("cudaSetAccess", [](const Arguments& args) -> Value {
    cuda::SetAccess(args.Uint64(0), args.Size(1), args.Int(2), args.Boolean(3));
    return {};
  });

  exports.Add("cudaGranularity", [](const Arguments& args) -> Value {
    return Number(PhysicalMemory::Granularity(args.Int(0), HandleTypes(args, 1)));
  });

  exports.Add("cudaAllocateVirtual", [](const Arguments& args) -> Value {
    const auto context = args.Handle<Context>(0);
    const size_t size = args.Size(1);
    const auto scope = context->Enter();
    return VirtualMemory::Map(
        context, PhysicalMemory::Create(context->device(), size, HandleTypes(args, 2)), size, true);
  });

  exports.Add("cudaExportFd", [](const Arguments& args) -> Value {
    const auto scope = args.Handle<Context>(0)->Enter();
    return PhysicalMemory::Retain(args.Uint64(1)).ExportFd();
  });

  exports.Add("cudaExportFabric", [](const Arguments& args) -> Value {
    const auto scope = args.Handle<Context>(0)->Enter();
    return ToBytes(PhysicalMemory::Retain(args.Uint64(1)).ExportFabricHandle());
  });

  exports.AddAsync("cudaImportFd", Executor::ForCalls(), [](const Arguments& args) {
    return ImportVirtual(
        args, [file = args.Handle<MemoryFd>(1)] { return PhysicalMemory::Import(*file); });
  });

  exports.AddAsync("cudaImportFabric", Executor::ForCalls(), [](const Arguments& args) {
    return ImportVirtual(args, [handle = args.Struct<cu::OpaqueHandle>(1)] {
      return PhysicalMemory::Import(handle);
    });
  });

  exports.Add("cudaRetainChunks", [](const Arguments& args) -> Value {
    return std::make_shared<cuda::Chunks>(args.Handle<Context>(0), args.Uint64(1),
                                          args.Structs<uint64_t>(2), args.Boolean(3));
  });

  exports.AddAsync("cudaReserve", Executor::ForCalls(), [](const Arguments& args) {
    return Job([context = args.Handle<Context>(0), size = args.Size(1)] {
      const auto scope = context->Enter();
      return std::make_shared<VirtualMemory>(context, size);
    });
  });

  exports.AddAsync("cudaAppendChunk", Executor::ForCalls(), AppendChunk);

  exports.Add("cudaAllocateClassic", [](const Arguments& args) -> Value {
    return ClassicMemory::Allocate(args.Handle<Context>(0), args.Size(1), args.Boolean(2));
  });

  exports.Add("cudaFindClassic",
              [](const Arguments& args) -> Value { return ClassicMemory::Find(args.Uint64(0)); });

  exports.Add("cudaExportLegacy", [](const Arguments& args) -> Value {
    const auto scope = args.Handle<Context>(0)->Enter();
    cu::OpaqueHandle handle{};
    MEMLANE_CU(cuIpcGetMemHandle, &handle, args.Uint64(1));
    return ToBytes(handle);
  });

  exports.AddAsync("cudaImportLegacy", Executor::ForCalls(), [](const Arguments& args) {
    return Job([context = args.Handle<Context>(0), handle = args.Struct<cu::OpaqueHandle>(1)] {
      return ClassicMemory::Open(context, handle);
    });
  });

  exports.Add("cudaHostDevicePointer", [](const Arguments& args) -> Value {
    return BigInt{cuda::DevicePointerOf(*args.Handle<Context>(0), args.Uint64(1))};
  });

  exports.AddSyncAndAsync("cudaPin", Executor::ForCalls(), [](const Arguments& args) {
    return Job([context = args.Handle<Context>(0), address = args.Uint64(1), size = args.Size(2),
                read_only = args.Boolean(3)] {
      return ClassicMemory::Pin(context, ToPointer(address), size, read_only);
    });
  });
}

}  // namespace memlane
