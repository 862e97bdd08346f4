#pragma once

#include <map>
#include <set>
#include <thread>

#include "core/clock.h"
#include "keys/batches.h"
#include "keys/session.h"
#include "keys/socket.h"
#include "keys/wire.h"
#include "net/address.h"

namespace memlane {

// Answers requests to open keys on its own thread, so that they open while JavaScript is busy. It
// treats each payload as opaque. An importer holds its lease by keeping its connection open. A TCP
// connection is handed to a Session, which can hold many leases and reports the end of each.
//
// The listener receives {offer, event, pid, uid, address} for the events "open" and "close". It
// receives {offer, event: "drained"} when a withdrawn offer has no importer left and is removed.
// If an offer hands its connections over, "open" is always reported, and also has `connection`.
class KeyService : public Resource {
 public:
  static constexpr const char* kName = "a key service";

  struct Limits {
    size_t connections;               // Also the limit on the keys that all sessions have open.
    Clock::duration request_timeout;  // How long a new connection has to send its request.
    Clock::duration
        spin;  // While grants are at most this far apart, it polls for the next request.
  };

  struct OfferSpec {
    wire::Secret secret;
    Bytes payload;  // Empty if the key opens only across the network.
    MemoryFds fds;
    bool any_user;
    std::shared_ptr<const Exposure> exposure;  // Null if the key opens only on this machine.
    bool is_quiet;                           // Reports no "open" or "close" until it is withdrawn.
    std::shared_ptr<const Batches> batches;  // Null if the grant is the whole key.
    bool hands_over;  // After the grant, the listener reads the connection, and this thread does
                      // not.
  };

  KeyService(std::string address, Limits limits, Listener listener);
  ~KeyService() override;

  Release release() const override { return Release::kOnLoop; }

  // Listens on a new socket at the same path, after its file has been removed. Importers stay.
  void Rebind();

  // Also listens on another Unix socket, until the returned id is removed.
  uint64_t AddSocket(const std::string& address);
  void RemoveSocket(uint64_t id);

  net::Address Listen(const std::string& host, uint16_t port, size_t max_sessions);
  void StopListening();

  // Returns the offer's id.
  uint64_t Offer(OfferSpec spec);
  // Refuses further requests for the offer. Existing importers are not affected.
  void Withdraw(uint64_t offer);
  void AnnounceOwnerGone(uint64_t offer);
  size_t CountImporters(uint64_t offer, bool only_remote);
  // Returns {pid, uid, address} for each lease.
  List ListImporters(uint64_t offer);

 private:
  struct Entry {
    std::optional<OfferSpec> spec;                      // Empty once the offer is withdrawn.
    std::set<std::pair<uint64_t, uint64_t>> importers;  // Each is a connection's id and a key.
    size_t remote_importers = 0;
  };

  struct Connection {
    Connection(Fd fd, bool is_tcp);

    std::optional<Bytes> Receive() const;
    int Send(wire::Kind kind) const;
    void SendNextBatch();
    Record DescribePeer() const;
    // The fd that is registered with epoll.
    int fd() const { return session ? session->fd() : socket.fd(); }

    const Socket socket;
    const bool is_tcp;
    const ucred peer;
    const std::string address;
    bool is_granted = false;
    std::map<uint64_t, uint64_t> offers;  // By key. Only a session has keys other than 0.
    std::unique_ptr<Session> session;
    std::shared_ptr<const Batches> batches;  // Null once they have all been sent.
    size_t batches_sent = 0;
    bool is_handed_over = false;
    std::shared_ptr<Resource> copy;  // The listener's Socket, until "open" has been reported.
  };

  void Run();
  void AddToEpoll(int fd, uint64_t id);
  void HandleReadable(uint64_t id);
  // Returns null unless the id is that of a listening socket.
  const Fd* ListeningSocket(uint64_t id) const;
  void Accept(const Fd& socket);
  bool EvictUnauthenticated();
  void RefuseWhenOutOfFds(const Fd& socket);
  void Serve(uint64_t id);
  std::optional<wire::Kind> Grant(uint64_t id, Connection& connection, const Bytes& request);
  std::optional<wire::Kind> GrantLocal(const OfferSpec& spec, Connection& connection) const;
  std::optional<wire::Kind> GrantAndHandOver(const OfferSpec& spec, uint64_t id,
                                             Connection& connection);
  std::optional<wire::Kind> StartSession(const OfferSpec& spec, uint64_t id,
                                         Connection& connection);
  void ServeSession(uint64_t id, Connection& connection);
  void OpenInSession(uint64_t id, Connection& connection, const Session::Event& request);
  void AddImporter(uint64_t id, Connection& connection, uint64_t key, uint64_t offer);
  void RemoveImporter(uint64_t id, Connection& connection, uint64_t key);
  void Close(uint64_t id);
  int CloseTimedOutConnections();
  void RemoveIfDrained(uint64_t offer);
  void Report(const char* event, uint64_t offer, Connection& connection);

  const std::string address_;
  const Limits limits_;
  const Listener listener_;
  const Fd epoll_, stop_;
  // Closed briefly when the process is out of fds, to accept and refuse a connection.
  Fd reserved_fd_;
  Fd socket_;

  std::mutex mutex_;
  Fd tcp_socket_;
  std::map<uint64_t, Fd> added_sockets_;
  size_t sessions_ = 0, max_sessions_ = 0, remote_importers_ = 0;
  uint64_t last_id_;
  Clock::time_point last_grant_, spin_until_;
  std::map<uint64_t, Entry> offers_;
  std::map<wire::Secret, uint64_t> offers_by_secret_;
  std::map<uint64_t, Connection> connections_;
  std::map<uint64_t, Clock::time_point> deadlines_;  // Of unauthenticated connections, by age.
  std::thread thread_;
};

}  // namespace memlane
