// How a block gets from one process to another.
//
// Physical memory travels as file descriptors, which only a socket can carry. So a handle is just a
// ticket: it names the exporter's socket, and the block by a secret. The importer connects, shows
// the ticket, gets an Offer, and asks for each Piece in turn. All its imports from one process
// share the connection, which stays open while there are any, so the kernel tells the exporter if
// it dies.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "device/device.h"
#include "forebay/pools.h"

namespace forebay {

using Secret = std::array<uint64_t, 2>;

absl::StatusOr<Secret> DrawSecret();

struct Ticket {
  Secret exporter{};
  Secret block{};
};

forebay_share_handle Encode(const Ticket& ticket);
// FOREBAY_BAD_HANDLE unless Encode made it, in a release with the same protocol.
absl::StatusOr<Ticket> Decode(const forebay_share_handle& handle);

std::string SocketNameOf(const Secret& exporter);

struct Question {
  enum class Kind : uint64_t { kOpen, kNextPiece, kClose };  // answered by Offer, Piece and Verdict

  Kind kind = Kind::kOpen;
  uint64_t import = 0;  // the importer's name for it
  Secret block{};
};

// The start of each of the exporter's messages.
struct Verdict {
  int32_t code = FOREBAY_OK;
  std::array<char, 252> message{};

  static Verdict Of(const absl::Status& status);
  absl::Status ToStatus() const;
};

struct Offer {
  Verdict verdict;
  std::array<char, 16> backend{};
  uint64_t bytes = 0;   // of the block
  uint64_t offset = 0;  // of the block in the span
  uint64_t span = 0;    // the bytes of all pieces, or of the plain allocation
  uint64_t pieces = 0;  // 0 for a plain allocation
  uint64_t has_event = 0;
  Sharing::Token allocation{};
  Sharing::Token event{};
};

// It comes with a descriptor.
struct Piece {
  Verdict verdict;
  uint64_t bytes = 0;
};

}  // namespace forebay
