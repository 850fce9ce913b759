// Scopes and ownership for pools.h, over forebay.hpp.
//
//   const forebay::Pool graphs(device, "graphs");
//   {
//     const forebay::ScopedCapture announced(graphs, stream.get());
//     ...  // begin the capture, allocate and launch, end the capture
//   }
#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "forebay/forebay.hpp"

namespace forebay {  // NOLINT(modernize-concat-nested-namespaces): that needs C++20
inline namespace v1 {

// While it lives, what this thread asks of the default pool comes from `pool`. Scopes nest.
class ScopedPool {
 public:
  [[nodiscard]] explicit ScopedPool(Pool pool) : pool_(std::move(pool)) {
    Check(forebay_pool_push(pool_.get()));
  }
  ScopedPool(const ScopedPool&) = delete;
  ScopedPool& operator=(const ScopedPool&) = delete;
  ~ScopedPool() { forebay_pool_pop(pool_.get()); }

 private:
  Pool pool_;
};

// Announces a graph capture on `stream`, with `pool` as its graph pool. Begin and end the capture
// while it lives.
class ScopedCapture {
 public:
  [[nodiscard]] ScopedCapture(Pool pool, forebay_stream stream) : pool_(std::move(pool)) {
    Check(forebay_announce_capture(pool_.get(), stream));
  }
  ScopedCapture(const ScopedCapture&) = delete;
  ScopedCapture& operator=(const ScopedCapture&) = delete;
  ~ScopedCapture() { forebay_conclude_capture(pool_.get()); }

 private:
  Pool pool_;
};

// Which blocks of a pool are live. It deals in plain pointers: a Buffer would not know that its
// block was freed.
class Checkpoint {
 public:
  struct Change {
    void* pointer;
    std::size_t bytes;
    bool live;  // made live again, or else freed
  };

  explicit Checkpoint(Pool pool) {
    forebay_checkpoint* checkpoint = nullptr;
    Check(forebay_checkpoint_create(pool.get(), &checkpoint));
    // The deleter keeps the pool, which must be destroyed last.
    checkpoint_.reset(checkpoint, [pool = std::move(pool)](forebay_checkpoint* each) {
      forebay_checkpoint_destroy(each);
    });
  }

  // Makes exactly those blocks live. The frees come first in the result.
  std::vector<Change> restore() const {
    std::vector<Change> changes;
    const auto append = [](void* list, void* pointer, std::size_t bytes, int live) {
      static_cast<std::vector<Change>*>(list)->push_back({pointer, bytes, live != 0});
    };
    Check(forebay_checkpoint_restore(checkpoint_.get(), append, &changes));
    return changes;
  }

 private:
  std::shared_ptr<forebay_checkpoint> checkpoint_;
};

// Another process's buffer, mapped in this one. Destruction waits for the device.
class ImportedBuffer {
 public:
  // Later work on `stream` runs behind the work that the exporter had queued.
  ImportedBuffer(Device device, const forebay_share_handle& handle,
                 forebay_stream stream = nullptr) {
    void* data = nullptr;
    Check(forebay_import(device.get(), &handle, stream, &data, &size_));
    data_.reset(data);
  }

  // Null and 0 after a move.
  void* data() const noexcept { return data_.get(); }
  std::size_t size() const noexcept { return data_ ? size_ : 0; }

 private:
  struct Close {
    void operator()(void* data) const { forebay_close_import(data); }
  };

  std::unique_ptr<void, Close> data_;
  std::size_t size_ = 0;
};

}  // namespace v1
}  // namespace forebay
