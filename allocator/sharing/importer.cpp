#include "allocator/sharing/importer.h"

#include <pthread.h>

namespace forebay {

// The child must not keep the sockets open, or exporters would not learn of this process's death.
Importer& Importer::Get() {
  static auto* importer = new Importer;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { importer->mutex_.lock(); }, [] { importer->mutex_.unlock(); },
                     [] {
                       for (auto& [block, import] : importer->imports_) import->CloseInChild();
                       importer = new Importer;
                     });
  return *importer;
}

absl::StatusOr<Range> Importer::Import(const std::shared_ptr<Captures>& device,
                                       const Ticket& ticket, Stream stream) {
  FOREBAY_ASSIGN_OR_RETURN(Sharing* const sharing, device->device().sharing());
  FOREBAY_ASSIGN_OR_RETURN(Socket socket, Socket::Connect(SocketNameOf(ticket.exporter)));
  auto import = std::make_unique<Imported>(device, *sharing, std::move(socket));
  FOREBAY_ASSIGN_OR_RETURN(const Range block, import->Fetch(ticket.block, stream));
  const std::lock_guard lock(mutex_);
  imports_.emplace(block.begin, std::move(import));
  return block;
}

absl::Status Importer::Close(Address block) {
  std::unique_lock lock(mutex_);
  auto import = imports_.extract(block);
  lock.unlock();
  if (!import) return Error(FOREBAY_FOREIGN_POINTER, "%#x is not a block that is imported", block);
  absl::Status status = import.mapped()->owner().SynchronizeDevice();
  // After the driver has shut down there is no work left to wait for.
  if (status.ok() || CodeOf(status) == FOREBAY_UNAVAILABLE) return absl::OkStatus();
  lock.lock();
  imports_.insert(std::move(import));
  return status;
}

// What cannot be unmapped is only wasted: no work will use it again.
Importer::Imported::~Imported() {
  if (event_ != nullptr) device_.DestroyEvent(event_).IgnoreError();
  for (const Range mapping : mappings_) memory_->Unmap(mapping).IgnoreError();
  for (const VirtualMemory::Handle handle : handles_) memory_->Release(handle).IgnoreError();
  if (span_.size() > 0) {
    (memory_ != nullptr ? memory_->Unreserve(span_) : sharing_.CloseAllocation(span_))
        .IgnoreError();
  }
  socket_.ShutDown();
}

absl::StatusOr<Range> Importer::Imported::Fetch(const Secret& block, Stream stream) {
  Offer offer;
  FOREBAY_RETURN_IF_ERROR(socket_.Send(block));
  FOREBAY_RETURN_IF_ERROR(socket_.Receive(offer).status());
  FOREBAY_RETURN_IF_ERROR(offer.verdict.ToStatus());
  offer.backend.back() = 0;
  if (device_.traits().backend != offer.backend.data()) {
    return Error(FOREBAY_INVALID_ARGUMENT, "the block is on a %s device, so %s cannot import it",
                 offer.backend.data(), device_.name());
  }

  if (offer.pieces > 0) {
    FOREBAY_RETURN_IF_ERROR(MapPieces(block, offer));
  } else {
    FOREBAY_ASSIGN_OR_RETURN(const Address begin,
                             sharing_.ImportAllocation(offer.allocation, offer.span));
    span_ = {begin, begin + offer.span};
  }
  if (offer.has_event != 0) {
    FOREBAY_ASSIGN_OR_RETURN(event_, sharing_.OpenSharedEvent(offer.event));
    FOREBAY_RETURN_IF_ERROR(device_.WaitEvent(stream, event_));
  }
  return Range{span_.begin + offer.offset, span_.begin + offer.offset + offer.bytes};
}

absl::Status Importer::Imported::MapPieces(const Secret& block, const Offer& offer) {
  FOREBAY_ASSIGN_OR_RETURN(memory_, device_.virtual_memory());
  FOREBAY_ASSIGN_OR_RETURN(Address next, memory_->Reserve(offer.span));
  span_ = {next, next + offer.span};
  while (mappings_.size() < offer.pieces) {
    Piece piece;
    FOREBAY_RETURN_IF_ERROR(socket_.Send(block));
    FOREBAY_ASSIGN_OR_RETURN(const Descriptor descriptor, socket_.Receive(piece));
    FOREBAY_RETURN_IF_ERROR(piece.verdict.ToStatus());
    FOREBAY_ASSIGN_OR_RETURN(const auto handle,
                             sharing_.ImportHandle(descriptor.get(), piece.bytes));
    handles_.push_back(handle);
    const Range mapping{next, next + piece.bytes};
    FOREBAY_RETURN_IF_ERROR(memory_->Map(mapping, handle));
    mappings_.push_back(mapping);
    next = mapping.end;
  }
  return memory_->SetAccess(span_);
}

}  // namespace forebay
