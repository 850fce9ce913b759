// An importer's line to one exporter. Thread-safe.
#pragma once

#include <mutex>

#include "allocator/sharing/protocol.h"
#include "allocator/sharing/socket.h"

namespace forebay {

class Connection {
 public:
  explicit Connection(Socket socket) : socket_(std::move(socket)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { socket_.ShutDown(); }

  // Returns the descriptor that came with the answer, if any did.
  template <class Answer>
  absl::StatusOr<Descriptor> Ask(const Question& question, Answer& answer) {
    const std::lock_guard lock(mutex_);
    FOREBAY_RETURN_IF_ERROR(socket_.Send(question));
    // An exporter that was stopped for a while answers the questions that were given up on, too.
    for (++unanswered_; unanswered_ > 1; --unanswered_) {
      FOREBAY_RETURN_IF_ERROR(socket_.Await());
      socket_.Discard();
    }
    FOREBAY_RETURN_IF_ERROR(socket_.Await());
    --unanswered_;
    return socket_.Receive(answer);
  }

  // It takes no lock, for the thread that holds it may not exist.
  void CloseInChild() { socket_ = Socket(); }

 private:
  std::mutex mutex_;
  Socket socket_;
  size_t unanswered_ = 0;
};

}  // namespace forebay
