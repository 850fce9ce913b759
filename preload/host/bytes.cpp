#include "preload/host/bytes.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>

namespace forebay::preload::host {
namespace {

constexpr size_t kLeastPage = 4096;
constexpr size_t kHugePage = size_t{2} << 20;
// From this size on, glibc too maps new pages instead of writing zeros.
constexpr size_t kDiscardedBytes = size_t{32} << 20;

size_t PageSize() { return static_cast<size_t>(getpagesize()); }

// The whole units within `bytes`, of which there may be none.
Bytes AlignedPart(Bytes bytes, size_t unit) {
  const size_t head = std::min(-reinterpret_cast<uintptr_t>(bytes.data()) % unit, bytes.size());
  return bytes.subspan(head, (bytes.size() - head) / unit * unit);
}

Bytes Before(Bytes part, Bytes whole) { return {whole.data(), part.data()}; }
Bytes After(Bytes part, Bytes whole) {
  return whole.subspan(Before(part, whole).size() + part.size());
}

bool Advise(Bytes pages, int advice) {
  const int saved_errno = errno;
  const bool taken = madvise(pages.data(), pages.size(), advice) == 0;
  errno = saved_errno;
  return taken;
}

// For at most one huge page. If the kernel does not say, the answer is no.
bool IsResident(Bytes pages) {
  std::array<unsigned char, kHugePage / kLeastPage> states{};
  const int saved_errno = errno;
  mincore(pages.data(), pages.size(), states.data());
  errno = saved_errno;
  return std::ranges::all_of(std::span(states).first(pages.size() / PageSize()),
                             [](unsigned char state) { return (state & 1) != 0; });
}

void WriteZeros(Bytes bytes) { std::memset(bytes.data(), 0, bytes.size()); }

// Locked pages cannot be discarded.
void Discard(Bytes pages) {
  if (!Advise(pages, MADV_DONTNEED)) WriteZeros(pages);
}

void ClearKeepingResident(Bytes pages) {
  while (!pages.empty()) {
    const size_t to_boundary = kHugePage - reinterpret_cast<uintptr_t>(pages.data()) % kHugePage;
    const Bytes piece = pages.first(std::min(to_boundary, pages.size()));
    (IsResident(piece) ? WriteZeros : Discard)(piece);
    pages = pages.subspan(piece.size());
  }
}

bool IsZero(const std::byte* bytes, size_t count) {
  return bytes[0] == std::byte{0} && std::memcmp(bytes, bytes + 1, count - 1) == 0;
}

}  // namespace

void UseHugePages(Bytes block, bool huge) {
  Advise(AlignedPart(block, kHugePage), huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

void Clear(Bytes block) {
  const Bytes pages = AlignedPart(block, PageSize());
  WriteZeros(Before(pages, block));
  WriteZeros(After(pages, block));
  if (block.size() < kDiscardedBytes) {
    ClearKeepingResident(pages);
    return;
  }
  const Bytes huge_pages = AlignedPart(pages, kHugePage);
  ClearKeepingResident(Before(huge_pages, pages));
  Discard(huge_pages);
  ClearKeepingResident(After(huge_pages, pages));
}

void Copy(void* to, const void* from, size_t bytes) {
  if (bytes < kSparseBytes) {
    std::memcpy(to, from, bytes);
    return;
  }
  const Bytes target(static_cast<std::byte*>(to), bytes);
  Clear(target);
  for (size_t offset = 0; offset < bytes; offset += kLeastPage) {
    const std::byte* source = static_cast<const std::byte*>(from) + offset;
    const size_t count = std::min(kLeastPage, bytes - offset);
    if (!IsZero(source, count)) std::memcpy(&target[offset], source, count);
  }
}

}  // namespace forebay::preload::host
