// Forebay's C++ interface: ownership and exceptions over forebay.h. Header-only; needs C++17.
//
//   const forebay::Device device("cuda:0");
//   const forebay::Stream compute(device), copy(device);
//
//   forebay::Buffer input(forebay::Pool(device), 64 << 20, copy.get());
//   input.record_stream(compute.get());  // kernels on `compute` read it too
//
// Each contract in forebay.h holds here too, and get() leads to the rest of it. A call that fails
// throws an Error and changes nothing. Destructors never throw: they drop errors, such as that of a
// driver that has already shut down.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>

#include "forebay/forebay.h"
#include "forebay/overflow.h"
#include "forebay/pools.h"

// The inline namespace keeps these classes' symbols apart from those inside the library.
namespace forebay {  // NOLINT(modernize-concat-nested-namespaces): that needs C++20
inline namespace v1 {

// What every failing call throws. The same object is also a std::bad_alloc when memory ran out, and
// otherwise a std::exception. Error does not itself derive from std::exception: with two such
// bases, `catch (const std::exception&)` would miss an out-of-memory error.
class Error {
 public:
  Error(forebay_status status, const char* message) : status_(status), message_(message) {}
  virtual ~Error() = default;

  forebay_status status() const noexcept { return status_; }
  virtual const char* what() const noexcept { return message_.what(); }

 private:
  forebay_status status_;
  std::runtime_error message_;  // a string whose copy cannot throw
};

namespace detail {

template <class StandardException>
class Thrown final : public StandardException, public Error {
 public:
  using Error::Error;
  const char* what() const noexcept override { return Error::what(); }
};

// Apart from Check, so that each call site stays a compare and a branch.
[[noreturn, gnu::cold]] inline void Throw(forebay_status status) {
  if (status == FOREBAY_OUT_OF_MEMORY) throw Thrown<std::bad_alloc>(status, forebay_last_error());
  throw Thrown<std::exception>(status, forebay_last_error());
}

}  // namespace detail

// Throws unless a call to the C interface succeeded: `Check(forebay_reset_peaks(pool.get()))`.
inline void Check(forebay_status status) {
  if (status != FOREBAY_OK) detail::Throw(status);
}

// Refers to a device, and does not own it.
class Device {
 public:
  // "cuda:1", "host" or "sim". With no index it is the back end's current device.
  explicit Device(const std::string& name) { Check(forebay_find_device(name.c_str(), &device_)); }
  explicit Device(forebay_device* device) noexcept : device_(device) {}

  forebay_device* get() const noexcept { return device_; }

  forebay_device_info info() const {
    forebay_device_info info;
    Check(forebay_get_device_info(device_, &info, sizeof info));
    return info;
  }

  // Sets options, as in "limit=8GiB,slack=0.01". Only before the device has a pool.
  void configure(const std::string& options) const {
    Check(forebay_configure(device_, options.c_str()));
  }

  void synchronize() const { Check(forebay_device_synchronize(device_)); }

  // These two cover all pools of the device's own memory.
  forebay_stats stats() const {
    forebay_stats stats;
    Check(forebay_get_device_stats(device_, &stats, sizeof stats));
    return stats;
  }
  void trim(std::uint64_t target_bytes = 0) const {
    Check(forebay_trim_pools(device_, target_bytes));
  }

  // Brings overflowed pages back to the device, and returns the bytes that it had no room for.
  // Meanwhile no other thread may queue work on the memory.
  std::uint64_t rebalance() const {
    std::uint64_t remaining = 0;
    Check(forebay_rebalance(device_, &remaining));
    return remaining;
  }

  // Lets work on `peer` use all of this device's pools, now and later.
  void enable_peer_access(Device peer) const {
    Check(forebay_enable_peer_access(device_, peer.get()));
  }

 private:
  forebay_device* device_ = nullptr;
};

// Owns a registered stream, which gets the allocator's fast path. Destruction does not wait: queued
// work still runs, and buffers may outlive their stream.
class Stream {
 public:
  // Lower priorities run first.
  explicit Stream(Device device, int priority = 0) : stream_(nullptr, Destroy{device}) {
    forebay_stream stream = nullptr;
    Check(forebay_stream_create(device.get(), priority, &stream));
    stream_.reset(stream);
  }

  // The device's own handle, such as a cudaStream_t. After a move it is null: the default stream.
  forebay_stream get() const noexcept { return stream_.get(); }

  void synchronize() const {
    Check(forebay_stream_synchronize(stream_.get_deleter().device.get(), get()));
  }

 private:
  struct Destroy {
    Device device;
    void operator()(forebay_stream stream) const { forebay_stream_destroy(device.get(), stream); }
  };

  std::unique_ptr<void, Destroy> stream_;
};

// Refers to a pool. Copies refer to the same one.
class Pool {
 public:
  // The device's default pool, which every library in the process shares.
  explicit Pool(Device device, forebay_memory_kind kind = FOREBAY_DEVICE_MEMORY) {
    Check(forebay_default_pool_of(device.get(), kind, &shared_));
  }

  // A new pool with its own options and counters, destroyed with the last copy. Free its buffers
  // first: otherwise they stay valid, and the pool stays for as long as the device.
  Pool(Device device, const std::string& name, const std::string& options = "")
      : owner_(std::make_shared<Owner>()) {
    Check(forebay_pool_create(device.get(), name.c_str(), options.c_str(), &owner_->pool));
  }

  // The same, for another kind of memory, for communication, or over functions of the caller's.
  // A pool that stays may go on calling those, so end its life with `destroy`.
  Pool(Device device, const forebay_pool_spec& spec) : owner_(std::make_shared<Owner>()) {
    Check(forebay_pool_create_from(device.get(), &spec, sizeof spec, &owner_->pool));
  }

  forebay_pool* get() const noexcept { return owner_ != nullptr ? owner_->pool : shared_; }

  // Destroys the pool now, for all copies, or throws and leaves it as it is.
  void destroy() const {
    Check(forebay_pool_destroy(get()));
    owner_->pool = nullptr;
  }

  forebay_stats stats() const {
    forebay_stats stats;
    Check(forebay_get_stats(get(), &stats, sizeof stats));
    return stats;
  }

  // Returns cached memory to the device, until the pool holds `target_bytes` or only what is live.
  void trim(std::uint64_t target_bytes = 0) const { Check(forebay_trim(get(), target_bytes)); }

  // Releases all physical memory and keeps the addresses, until wake.
  void sleep(forebay_sleep_mode mode = FOREBAY_KEEP_CONTENTS) const {
    Check(forebay_pool_sleep(get(), mode));
  }
  void wake() const { Check(forebay_pool_wake(get())); }

  // Moves the pool's pages to the host or the device. Its buffers keep their addresses and stay
  // usable, but no other thread may queue work on them meanwhile.
  void move(forebay_place place) const { Check(forebay_pool_move(get(), place)); }

 private:
  struct Owner {
    Owner() = default;
    Owner(const Owner&) = delete;
    Owner& operator=(const Owner&) = delete;
    ~Owner() {
      if (pool != nullptr) forebay_pool_destroy(pool);
    }

    forebay_pool* pool = nullptr;
  };

  forebay_pool* shared_ = nullptr;  // a default pool, which has no owner
  std::shared_ptr<Owner> owner_;
};

// Owns uninitialised device memory. Destruction does not wait: work already queued on the buffer's
// streams may go on using it, and the pool reuses the memory only in order behind that work.
class Buffer {
 public:
  Buffer() noexcept = default;

  // Memory for work queued on `stream` from now on; null is the default stream. Size 0 gives an
  // empty buffer.
  Buffer(const Pool& pool, std::size_t bytes, forebay_stream stream = nullptr) : size_(bytes) {
    Check(forebay_allocate(pool.get(), bytes, stream, &data_));
  }

  // The same, aligned to a power of two.
  Buffer(const Pool& pool, std::size_t bytes, std::align_val_t alignment,
         forebay_stream stream = nullptr)
      : size_(bytes) {
    Check(forebay_allocate_aligned(pool.get(), bytes, static_cast<std::size_t>(alignment), stream,
                                   &data_));
  }

  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer(std::move(other)).swap(*this);
    return *this;
  }
  ~Buffer() {
    if (data_) forebay_free(data_);
  }

  // Null and 0 when the buffer is empty, as it is after a move.
  void* data() const noexcept { return data_; }
  std::size_t size() const noexcept { return size_; }

  // Says that work on `stream` uses the buffer too, up to the time that it is freed. It orders
  // reuse only: making `stream` wait for the buffer's contents is up to the caller.
  void record_stream(forebay_stream stream) const {
    if (data_) Check(forebay_record_stream(data_, stream));
  }

  // The same for work on any stream of another device.
  void record_peer(Device peer) const {
    if (data_) Check(forebay_record_peer(data_, peer.get()));
  }

  // Offers the buffer to other processes, as it will be after the work now queued on `stream`.
  forebay_share_handle share(forebay_stream stream = nullptr) const {
    forebay_share_handle handle;
    Check(forebay_export(data_, stream, &handle));
    return handle;
  }

  // Frees the buffer now, behind the work on `stream` too. Prefer it for a stream that is not
  // registered: the destructor cannot know that one is alive, so other streams may have to wait.
  void free_on(forebay_stream stream) {
    if (data_) Check(forebay_free_on(data_, stream));
    static_cast<void>(release());
  }

  // Hands the memory to the caller, who passes it to forebay_free.
  [[nodiscard]] void* release() noexcept {
    size_ = 0;
    return std::exchange(data_, nullptr);
  }

  void swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

 private:
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

// Names this thread's allocations while it lives, so that an out-of-memory message can say who
// holds what. Scopes nest, and the innermost wins.
class ScopedTag {
 public:
  [[nodiscard]] explicit ScopedTag(const std::string& name) {
    forebay_tag tag = 0;
    Check(forebay_find_tag(name.c_str(), &tag));
    Check(forebay_set_tag(tag, &previous_));
  }
  ScopedTag(const ScopedTag&) = delete;
  ScopedTag& operator=(const ScopedTag&) = delete;
  ~ScopedTag() { forebay_set_tag(previous_, nullptr); }

 private:
  forebay_tag previous_ = 0;
};

// Allocates from a pool in the order of one stream, which must outlive the resource.
//
// Standard containers touch their memory from the CPU, outside any stream. Give them a pool of the
// host device, and let work that uses their elements finish before they free them.
class MemoryResource final : public std::pmr::memory_resource {
 public:
  explicit MemoryResource(Pool pool, forebay_stream stream = nullptr) noexcept
      : pool_(std::move(pool)), stream_(stream) {}

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    void* pointer = nullptr;
    // A memory resource never returns null, not even for size 0.
    Check(forebay_allocate_aligned(pool_.get(), std::max<std::size_t>(bytes, 1), alignment, stream_,
                                   &pointer));
    return pointer;
  }

  void do_deallocate(void* pointer, std::size_t, std::size_t) override {
    forebay_free_on(pointer, stream_);
  }

  bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override {
    const auto* that = dynamic_cast<const MemoryResource*>(&other);
    return that && that->pool_.get() == pool_.get() && that->stream_ == stream_;
  }

  Pool pool_;
  forebay_stream stream_;
};

}  // namespace v1
}  // namespace forebay
