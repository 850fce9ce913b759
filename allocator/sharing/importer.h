// The blocks of other processes that are mapped in this one.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "allocator/order/captures.h"
#include "allocator/sharing/protocol.h"
#include "allocator/sharing/socket.h"

namespace forebay {

class Importer {
 public:
  // Never destroyed. A forked child gets a new one, which has imported nothing.
  static Importer& Get();

  // Returns the block.
  absl::StatusOr<Range> Import(const std::shared_ptr<Captures>& device, const Ticket& ticket,
                               Stream stream);
  absl::Status Close(Address block);

 private:
  // However much of one import exists. No work may be using it when it is destroyed.
  class Imported {
   public:
    Imported(std::shared_ptr<Captures> device, Sharing& sharing, Socket socket)
        : owner_(std::move(device)),
          device_(owner_->device()),
          sharing_(sharing),
          socket_(std::move(socket)) {}
    Imported(const Imported&) = delete;
    Imported& operator=(const Imported&) = delete;
    ~Imported();

    absl::StatusOr<Range> Fetch(const Secret& block, Stream stream);
    Captures& owner() const { return *owner_; }
    void CloseInChild() { socket_ = Socket(); }

   private:
    absl::Status MapPieces(const Secret& block, const Offer& offer);

    const std::shared_ptr<Captures> owner_;
    Device& device_;
    Sharing& sharing_;
    Socket socket_;
    Range span_;
    VirtualMemory* memory_ = nullptr;  // null for a plain allocation
    std::vector<VirtualMemory::Handle> handles_;
    std::vector<Range> mappings_;
    Event event_ = nullptr;
  };

  Importer() = default;

  std::mutex mutex_;
  // A driver gives one address for two imports of a plain allocation.
  std::multimap<Address, std::unique_ptr<Imported>> imports_;
};

}  // namespace forebay
