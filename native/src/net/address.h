#pragma once

#include <netinet/in.h>

#include <array>
#include <optional>
#include <string>
#include <tuple>

namespace memlane::net {

// An IPv6 address, or an IPv4-mapped one.
using Ip = std::array<uint8_t, 16>;

bool IsV4(const Ip& ip);
std::string TextOf(const Ip& ip);

struct Address {
  Ip ip;
  uint16_t port;

  bool operator==(const Address& other) const { return ip == other.ip && port == other.port; }
  bool operator<(const Address& other) const {
    return std::tie(ip, port) < std::tie(other.ip, other.port);
  }
};

// These return nullopt unless the fd is an IP socket that has such an address.
std::optional<Address> LocalAddress(int socket);
std::optional<Address> PeerAddress(int socket);

// Returns the name of the network interface that has this address, if there is one.
std::optional<std::string> InterfaceWith(const Ip& ip);

}  // namespace memlane::net
