// Memory resources for CCCL's <cuda/memory_resource>. Header-only; needs C++17.
//
//   forebay::DeviceResource resource(forebay::Device("cuda:0"));
//   cuda::mr::resource_ref<cuda::mr::device_accessible> any_library_can_take_this = resource;
//
// Before 3.2, CCCL hides some or all of it unless LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE is
// defined.
#pragma once

#include <cuda/version>

#if CCCL_VERSION < 3001000 && !defined(LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE)
#error "With this CCCL, compile with -DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE"
#endif

#include <cstddef>
#include <cuda/memory_resource>
#include <type_traits>
#include <utility>

#include "forebay/forebay.hpp"

namespace forebay {  // NOLINT(modernize-concat-nested-namespaces): that needs C++20
inline namespace v1 {

// Has the interface of CCCL 3.0 and that of later releases. Copies refer to the same pool.
template <forebay_memory_kind kKind, class... Properties>
class CcclResource {
 public:
  static constexpr std::size_t kDefaultAlignment = 256;  // that of cudaMalloc

#if CCCL_VERSION >= 3002000
  using default_queries = cuda::mr::properties_list<Properties...>;
#endif

  // The device's default pool of this kind.
  explicit CcclResource(Device device) : CcclResource(device, Pool(device, kKind)) {}

  // `pool` must be one of the device's, and of this kind.
  CcclResource(Device device, Pool pool) noexcept : device_(device), pool_(std::move(pool)) {}

  // Memory for work queued on `stream` from now on.
  [[nodiscard]] void* allocate(cuda::stream_ref stream, std::size_t bytes,
                               std::size_t alignment = kDefaultAlignment) const {
    return Buffer(pool_, bytes, std::align_val_t{alignment}, stream.get()).release();
  }

  // The memory is reused behind the work on `stream`, and on the stream that allocated it.
  void deallocate(cuda::stream_ref stream, void* pointer, std::size_t /*bytes*/,
                  std::size_t /*alignment*/ = kDefaultAlignment) const noexcept {
    forebay_free_on(pointer, stream.get());
  }

  // Memory that any stream may use at once. Device memory may come straight from work on the
  // default stream, so this waits for that stream. The other kinds are only ever reused idle.
  [[nodiscard]] void* allocate_sync(std::size_t bytes,
                                    std::size_t alignment = kDefaultAlignment) const {
    Buffer buffer(pool_, bytes, std::align_val_t{alignment});
    if (kKind == FOREBAY_DEVICE_MEMORY) Check(forebay_stream_synchronize(device_.get(), nullptr));
    return buffer.release();
  }

  // Work that uses the memory must be complete, or on the stream that allocated it.
  void deallocate_sync(void* pointer, std::size_t /*bytes*/,
                       std::size_t /*alignment*/ = kDefaultAlignment) const noexcept {
    forebay_free(pointer);
  }

  // The same four, as CCCL 3.0 spells them.
  [[nodiscard]] void* allocate_async(std::size_t bytes, std::size_t alignment,
                                     cuda::stream_ref stream) const {
    return allocate(stream, bytes, alignment);
  }
  void deallocate_async(void* pointer, std::size_t bytes, std::size_t alignment,
                        cuda::stream_ref stream) const noexcept {
    deallocate(stream, pointer, bytes, alignment);
  }
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment) const {
    return allocate_sync(bytes, alignment);
  }
  void deallocate(void* pointer, std::size_t bytes, std::size_t alignment) const noexcept {
    deallocate_sync(pointer, bytes, alignment);
  }

  const Pool& pool() const noexcept { return pool_; }

  bool operator==(const CcclResource& other) const noexcept {
    return pool_.get() == other.pool_.get();
  }
  bool operator!=(const CcclResource& other) const noexcept { return !(*this == other); }

  // NOLINTBEGIN(modernize-use-constraints, readability-identifier-naming): C++17, and CCCL's name
  template <class Property,
            std::enable_if_t<(std::is_same_v<Property, Properties> || ...), int> = 0>
  friend constexpr void get_property(const CcclResource&, Property) noexcept {}
  // NOLINTEND(modernize-use-constraints, readability-identifier-naming)

 private:
  Device device_;
  Pool pool_;
};

using DeviceResource = CcclResource<FOREBAY_DEVICE_MEMORY, cuda::mr::device_accessible>;
using PinnedResource =
    CcclResource<FOREBAY_PINNED_MEMORY, cuda::mr::host_accessible, cuda::mr::device_accessible>;
using ManagedResource =
    CcclResource<FOREBAY_MANAGED_MEMORY, cuda::mr::host_accessible, cuda::mr::device_accessible>;

}  // namespace v1
}  // namespace forebay
