// An allocator for standard containers. Header-only; needs C++17.
//
//   const forebay::Pool pinned(forebay::Device("cuda:0"), FOREBAY_PINNED_MEMORY);
//   std::vector<float, forebay::Allocator<float>> batch(count, {pinned, copy_stream});
#pragma once

#include <cstddef>
#include <limits>
#include <new>
#include <type_traits>
#include <utility>

#include "forebay/forebay.hpp"

namespace forebay {  // NOLINT(modernize-concat-nested-namespaces): that needs C++20
inline namespace v1 {

// A container touches its elements from the CPU, so its pool must hold host, pinned or managed
// memory. It may free pinned or managed memory that work on `stream` still uses. The stream must
// outlive the container.
template <class T>
class Allocator {
 public:
  using value_type = T;
  // Contents keep their pool and stream when they change hands, so neither step copies them.
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  // The host device's default pool.
  Allocator() : Allocator(Pool(Device("host"))) {}

  // NOLINTBEGIN(google-explicit-constructor): a pool may stand wherever an allocator is expected
  Allocator(Pool pool, forebay_stream stream = nullptr) noexcept
      : pool_(std::move(pool)), stream_(stream) {}

  template <class U>
  Allocator(const Allocator<U>& other) noexcept : Allocator(other.pool(), other.stream()) {}
  // NOLINTEND(google-explicit-constructor)

  // There are no moves: a container that was moved from goes on using its allocator.
  Allocator(const Allocator&) = default;
  Allocator& operator=(const Allocator&) = default;

  [[nodiscard]] T* allocate(std::size_t count) const {
    constexpr std::size_t kSize =
        sizeof(T);  // NOLINT(bugprone-sizeof-expression): may be a pointer
    if (count > std::numeric_limits<std::size_t>::max() / kSize) throw std::bad_array_new_length();
    void* pointer = nullptr;
    Check(forebay_allocate_aligned(pool_.get(), count * kSize, alignof(T), stream_, &pointer));
    return static_cast<T*>(pointer);
  }

  void deallocate(T* pointer, std::size_t /*count*/) const noexcept {
    forebay_free_on(pointer, stream_);
  }

  const Pool& pool() const noexcept { return pool_; }
  forebay_stream stream() const noexcept { return stream_; }

 private:
  Pool pool_;
  forebay_stream stream_;
};

template <class T, class U>
bool operator==(const Allocator<T>& a, const Allocator<U>& b) noexcept {
  return a.pool().get() == b.pool().get() && a.stream() == b.stream();
}

template <class T, class U>
bool operator!=(const Allocator<T>& a, const Allocator<U>& b) noexcept {
  return !(a == b);
}

}  // namespace v1
}  // namespace forebay
