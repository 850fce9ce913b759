#include "preload/host/pool.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <mutex>
#include <new>
#include <string_view>
#include <utility>

#include "forebay/forebay.h"
#include "preload/host/gate.h"
#include "preload/tally/tally.h"

namespace forebay::preload::host {
namespace {

// Written over a block that was freed while the gate was shut.
struct Postponed {
  Postponed* next;
};

constinit forebay_device* device = nullptr;
constinit forebay_pool* pool = nullptr;  // stays null if the options cannot be honoured
constinit Tally* tally = nullptr;
constinit std::once_flag pool_started;
constinit std::atomic<Postponed*> postponed{nullptr};

// Not through the stream, whose lock the caller of malloc may hold.
void Complain(const char* cause) {
  dprintf(STDERR_FILENO, "forebay: host memory is not served, and has no limit: %s\n", cause);
}

// All that may load a library happens here, outside malloc. FOREBAY_CONF is read here too, before
// the program can change its environment.
[[gnu::constructor]] void StartService() {
  if (forebay_find_device("host", &device) == FOREBAY_OK &&
      forebay_configure(device, "") != FOREBAY_BAD_OPTION) {
    OpenGate();
  } else {
    Complain(forebay_last_error());
  }
}

// The first large request does this, so until then the program may configure the device.
void StartPool() {
  forebay_config config{};
  const bool described = forebay_get_config(device, &config, sizeof config) == FOREBAY_OK;
  if (described && std::string_view(config.backing) == "pages") {
    Complain("backing=pages, views=on or slack would share it with forked children");
  } else if (forebay_default_pool(device, &pool) != FOREBAY_OK) {
    Complain(forebay_last_error());
  }
  tally = OpenTally("host");
}

void FreeNow(void* block) {
  forebay_free(block);
  if (tally != nullptr) ++tally->frees;
}

void Postpone(void* block) {
  auto* const node = new (block) Postponed{postponed};
  while (!postponed.compare_exchange_weak(node->next, node)) {
  }
}

void FreePostponed() {
  if (postponed == nullptr) return;
  for (Postponed* node = postponed.exchange(nullptr); node != nullptr;) {
    FreeNow(std::exchange(node, node->next));
  }
}

bool HasLimit() {
  uint64_t limit = 0;
  return forebay_get_limit(device, &limit) == FOREBAY_OK && limit != UINT64_MAX;
}

std::optional<void*> AskPool(size_t bytes, size_t alignment) {
  void* block = nullptr;
  const forebay_status status = forebay_allocate_aligned(pool, bytes, alignment, nullptr, &block);
  if (status == FOREBAY_OK) return block;
  if (status != FOREBAY_OUT_OF_MEMORY) return std::nullopt;
  if (HasLimit()) return nullptr;
  forebay_trim(pool, 0);  // the underlying allocator may need the room
  return std::nullopt;
}

}  // namespace

std::optional<void*> TakeFromPool(size_t bytes, size_t alignment) {
  const Pass pass;
  if (!pass.admitted()) return std::nullopt;
  std::call_once(pool_started, StartPool);
  FreePostponed();
  const std::optional<void*> block = pool != nullptr ? AskPool(bytes, alignment) : std::nullopt;
  if (tally != nullptr) {
    if (!block) ++tally->passed_allocations;
    if (block.value_or(nullptr) != nullptr) ++tally->allocations;
    tally->Update(pool);
  }
  return block;
}

void ReturnToPool(void* block) {
  const Pass pass;
  if (!pass.admitted()) {
    Postpone(block);
    return;
  }
  FreeNow(block);
  FreePostponed();
  if (tally != nullptr) tally->Update(pool);
}

}  // namespace forebay::preload::host
