// The part of KeyService that serves importers on other machines.
#include <sys/epoll.h>

#include "keys/service.h"

namespace memlane {

std::optional<wire::Kind> KeyService::StartSession(const OfferSpec& spec, uint64_t id,
                                                   Connection& connection) {
  if (!spec.exposure) return wire::Kind::kWrongTransport;
  if (sessions_ >= max_sessions_ || remote_importers_ >= limits_.connections)
    return wire::Kind::kTooManyConnections;
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, connection.fd(), nullptr);
  const Value outcome = CatchFailure([&] {
    connection.session = spec.exposure->Serve(connection.socket.fd());
    ++sessions_;
    AddToEpoll(connection.fd(), id);
  });
  if (std::holds_alternative<Failure>(outcome)) return wire::Kind::kTooManyConnections;
  return std::nullopt;
}

void KeyService::ServeSession(uint64_t id, Connection& connection) {
  for (const Session::Event& event : connection.session->TakeEvents()) {
    if (event.kind == Session::Event::kEnded) return Close(id);
    event.kind == Session::Event::kOpen ? OpenInSession(id, connection, event)
                                        : RemoveImporter(id, connection, event.key);
  }
}

void KeyService::OpenInSession(uint64_t id, Connection& connection, const Session::Event& request) {
  Session& session = *connection.session;
  const auto known = offers_by_secret_.find(request.secret);
  if (known == offers_by_secret_.end())
    return session.Refuse(request.key, wire::Kind::kUnknownSecret);
  const auto& exposure = offers_.at(known->second).spec->exposure;
  if (!exposure) return session.Refuse(request.key, wire::Kind::kWrongTransport);
  if (remote_importers_ >= limits_.connections)
    return session.Refuse(request.key, wire::Kind::kTooManyConnections);
  // First, so that the key is counted for as long as the session can use its memory.
  AddImporter(id, connection, request.key, known->second);
  session.Grant(request.key, exposure);
}

}  // namespace memlane
