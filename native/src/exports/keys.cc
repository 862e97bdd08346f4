#include "binding/exports.h"
#include "keys/folder_lock.h"
#include "keys/service.h"

namespace memlane {

void ExportKeys(Exports& exports) {
  exports.Add("serveKeys", [](const Arguments& args) -> Value {
    const KeyService::Limits limits{args.Size(1), args.Milliseconds(2),
                                    args.IsUndefined(4) ? Clock::duration() : args.Milliseconds(4)};
    return std::make_shared<KeyService>(args.String(0), limits, args.Callback(3));
  });

  exports.Add("rebindKeys", [](const Arguments& args) -> Value {
    args.Handle<KeyService>(0)->Rebind();
    return {};
  });

  exports.Add("addKeySocket", [](const Arguments& args) -> Value {
    return Number(args.Handle<KeyService>(0)->AddSocket(args.String(1)));
  });

  exports.Add("removeKeySocket", [](const Arguments& args) -> Value {
    args.Handle<KeyService>(0)->RemoveSocket(args.Size(1));
    return {};
  });

  exports.Add("lockFolder", [](const Arguments& args) -> Value {
    return std::make_shared<FolderLock>(args.String(0));
  });

  exports.Add("listenForKeys", [](const Arguments& args) -> Value {
    const net::Address bound =
        args.Handle<KeyService>(0)->Listen(args.String(1), args.Size(2, UINT16_MAX), args.Size(3));
    return Record{{"host", net::TextOf(bound.ip)}, {"port", Number(bound.port)}};
  });

  exports.Add("stopListeningForKeys", [](const Arguments& args) -> Value {
    args.Handle<KeyService>(0)->StopListening();
    return {};
  });

  exports.Add("offerKey", [](const Arguments& args) -> Value {
    return Number(args.Handle<KeyService>(0)->Offer(
        {args.Struct<wire::Secret>(1), args.BytesOf(2), args.Handles<MemoryFd>(3), args.Boolean(4),
         args.IsUndefined(5) ? nullptr : args.Handle<Exposure>(5),
         !args.IsUndefined(6) && args.Boolean(6),
         args.IsUndefined(7) ? nullptr : args.Handle<Batches>(7),
         !args.IsUndefined(8) && args.Boolean(8)}));
  });

  exports.Add("createBatch", [](const Arguments& args) -> Value {
    return std::make_shared<FixedBatch>(
        Socket::Message{args.BytesOf(0), args.Handles<MemoryFd>(1)});
  });

  exports.Add("joinBatches", [](const Arguments& args) -> Value {
    return std::make_shared<JoinedBatches>(args.Handles<Batches>(0));
  });

  exports.Add("withdrawKey", [](const Arguments& args) -> Value {
    args.Handle<KeyService>(0)->Withdraw(args.Size(1));
    return {};
  });

  exports.Add("announceOwnerGone", [](const Arguments& args) -> Value {
    args.Handle<KeyService>(0)->AnnounceOwnerGone(args.Size(1));
    return {};
  });

  exports.Add("countImporters", [](const Arguments& args) -> Value {
    return Number(args.Handle<KeyService>(0)->CountImporters(args.Size(1), false));
  });

  exports.Add("countRemoteImporters", [](const Arguments& args) -> Value {
    return Number(args.Handle<KeyService>(0)->CountImporters(args.Size(1), true));
  });

  exports.Add("listImporters", [](const Arguments& args) -> Value {
    return args.Handle<KeyService>(0)->ListImporters(args.Size(1));
  });

  exports.Add("connect", [](const Arguments& args) -> Value {
    return std::make_shared<Socket>(Socket::Connect(args.String(0)));
  });

  exports.Add("peerUid", [](const Arguments& args) -> Value {
    return Number(args.Handle<Socket>(0)->Peer().uid);
  });

  exports.Add("send", [](const Arguments& args) -> Value {
    const int error = args.Handle<Socket>(0)->Send(
        args.BytesOf(1), args.IsUndefined(2) ? MemoryFds() : args.Handles<MemoryFd>(2));
    // If the peer has closed, its earlier messages can still be received.
    if (error && error != EPIPE && error != ECONNRESET) throw SystemFailure("sendmsg", error);
    return {};
  });

  exports.Add("receive", [](const Arguments& args) -> Value {
    auto message = args.Handle<Socket>(0)->Receive(true);
    if (!message) return {};
    return Record{{"bytes", std::move(message->bytes)},
                  {"descriptors", List(message->fds.begin(), message->fds.end())}};
  });

  exports.Add("watchReadable", [](const Arguments& args) -> Value {
    return std::make_shared<ReadWatch>(args.loop(), args.Handle<Socket>(0), args.Callback(1));
  });
}

}  // namespace memlane
