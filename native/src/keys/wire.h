// The key service's messages, as specified in docs/wire-format.md. All numbers are little-endian.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <variant>
#include <vector>

namespace memlane::wire {

constexpr uint8_t kMagic[] = {'M', 'L', 'K', 'S'};
constexpr uint16_t kVersion = 1;
constexpr size_t kVersionAt = 4;
constexpr size_t kHeaderBytes = 8;
constexpr size_t kMaxBytes = 16384;
constexpr size_t kMaxFds = 8;

using Secret = std::array<uint8_t, 16>;

enum class Kind : uint16_t {
  // The importer's request.
  kOpen = 1,
  // The owner's messages.
  kGrant = 2,
  kOwnerGone = 3,
  kUnknownSecret = 4,
  kWrongUser = 5,
  kTooManyConnections = 6,
  kOtherVersion = 7,
  kMalformed = 8,
  kWrongTransport = 9,  // The key does not open over this kind of socket (Unix or TCP).
  // The handshake that follows a grant over TCP.
  kHello = 10,
  kAdmitted = 11,
  kConnected = 12,
  kHandshakeFailed = 13,  // The error text follows.
  // The batches that follow some grants over a Unix socket.
  kNextBatch = 14,
  kBatch = 15,
  kExportFailed = 16,  // The error text follows.
  // Kinds 17 to 20 are those of channels. These two are part of the handshake, from version 2.
  kIsThisYours = 21,  // A connection's source and target follow.
  kVerdict = 22,      // One byte follows, which is 1 if it is.
};

inline std::vector<uint8_t> Encode(Kind kind, const std::vector<uint8_t>& payload = {}) {
  std::vector<uint8_t> message(kHeaderBytes + payload.size());
  std::copy(std::begin(kMagic), std::end(kMagic), message.begin());
  message[kVersionAt] = kVersion;
  message[6] = static_cast<uint8_t>(kind);
  std::copy(payload.begin(), payload.end(), message.begin() + kHeaderBytes);
  return message;
}

// Returns the secret in an open request, or the refusal to send if the request is invalid.
inline std::variant<Secret, Kind> ParseOpen(const uint8_t* bytes, size_t size) {
  if (size < kHeaderBytes || std::memcmp(bytes, kMagic, sizeof kMagic) != 0) {
    return Kind::kMalformed;
  }
  if ((bytes[kVersionAt] | bytes[kVersionAt + 1] << 8) != kVersion) return Kind::kOtherVersion;
  Secret secret;
  if (Kind(bytes[6] | bytes[7] << 8) != Kind::kOpen || size != kHeaderBytes + secret.size()) {
    return Kind::kMalformed;
  }
  std::memcpy(secret.data(), bytes + kHeaderBytes, secret.size());
  return secret;
}

}  // namespace memlane::wire
