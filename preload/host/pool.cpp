#include "preload/host/pool.h"

#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <new>
#include <string_view>
#include <utility>

#include "forebay/forebay.h"
#include "forebay/pools.h"
#include "preload/host/gate.h"
#include "preload/tally/tally.h"

namespace forebay::preload::host {
namespace {

// Written over a block that was freed while the gate was shut.
struct Postponed {
  Postponed* next;
};

constinit forebay_device* device = nullptr;
constinit std::atomic<forebay_pool*> pool{nullptr};  // stays null if the options cannot be honoured
constinit Tally* tally = nullptr;
constinit pthread_once_t service_started = PTHREAD_ONCE_INIT;
constinit pthread_once_t pool_started = PTHREAD_ONCE_INIT;
constinit std::atomic<Postponed*> postponed{nullptr};

void StartService() {
  if (forebay_thread_is_inside() != 0) return;
  const int saved_errno = errno;
  pthread_once(&service_started, [] {
    if (forebay_find_device("host", &device) == FOREBAY_OK) OpenGate();
  });
  errno = saved_errno;
}

// The first large request does this, so until then the program may configure the device. Pages will
// not do, because a forked child would share them with its parent.
void StartPool() {
  forebay_config config{};
  forebay_pool* started = nullptr;
  if (forebay_get_config(device, &config, sizeof config) == FOREBAY_OK &&
      std::string_view(config.backing) != "pages" &&
      forebay_default_pool(device, &started) == FOREBAY_OK) {
    pool = started;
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
  if (status != FOREBAY_OUT_OF_MEMORY && status != FOREBAY_SIZE_OVERFLOW) return std::nullopt;
  if (HasLimit()) return nullptr;
  forebay_trim(pool, 0);  // the underlying allocator may need the room
  return std::nullopt;
}

std::optional<void*> TakeFromPool(size_t bytes, size_t alignment) {
  StartService();
  const Pass pass;
  if (!pass.admitted()) return std::nullopt;
  pthread_once(&pool_started, StartPool);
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

void TrimPool() {
  const Pass pass;
  if (!pass.admitted() || pool == nullptr) return;
  FreePostponed();
  forebay_trim(pool, 0);
}

}  // namespace

const PoolCalls* forebay_host_pool_calls() {
  static constexpr PoolCalls kCalls = {StartService, TakeFromPool, ReturnToPool, TrimPool};
  return &kCalls;
}

}  // namespace forebay::preload::host
