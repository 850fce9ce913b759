// Forebay's C interface, for tests: a call that must succeed throws if it does not.
#pragma once

#include <stdexcept>
#include <string>

#include "forebay/forebay.h"

namespace forebay::cuda {

inline void Check(forebay_status status) {
  if (status == FOREBAY_OK) return;
  throw std::runtime_error(std::string(forebay_status_name(status)) + ": " + forebay_last_error());
}

inline forebay_device* FindDevice(const char* name) {
  forebay_device* device = nullptr;
  Check(forebay_find_device(name, &device));
  return device;
}

inline forebay_stream CreateRegisteredStream(forebay_device* device) {
  forebay_stream stream = nullptr;
  Check(forebay_stream_create(device, 0, &stream));
  return stream;
}

class Pool {
 public:
  explicit Pool(forebay_device* device, const std::string& options = "") {
    static int pools = 0;
    const std::string name = "check-" + std::to_string(++pools);
    Check(forebay_pool_create(device, name.c_str(), options.c_str(), &pool_));
  }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { forebay_pool_destroy(pool_); }  // a failed test may leave blocks; the pool then stays

  forebay_pool* get() const { return pool_; }

  void* Allocate(size_t bytes, forebay_stream stream = nullptr) const {
    void* block = nullptr;
    Check(forebay_allocate(pool_, bytes, stream, &block));
    return block;
  }

  forebay_stats stats() const {
    forebay_stats stats{};
    Check(forebay_get_stats(pool_, &stats, sizeof(stats)));
    return stats;
  }

 private:
  forebay_pool* pool_ = nullptr;
};

}  // namespace forebay::cuda
