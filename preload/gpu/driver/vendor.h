// What the interposer asks of a driver itself, where CUDA and HIP differ.
#pragma once

#include <functional>
#include <optional>

#include "preload/gpu/driver/call.h"

namespace forebay::preload {

// Where allocations are made: a CUDA context, or a HIP device.
enum class Context : Word { kNone = 0 };

// A function of the driver's. One that the driver lacks answers "not initialized".
template <class... Args>
class DriverCall {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): it stands for the function
  DriverCall(void* function)
      : function_(function != nullptr ? reinterpret_cast<Result (*)(Args...)>(function) : Missing) {
  }

  Result operator()(Args... args) const { return function_(args...); }
  bool Succeeds(Args... args) const { return (*this)(args...) == Result::kSuccess; }

 private:
  static Result Missing(Args...) { return Result::kNotInitialized; }

  Result (*function_)(Args...);
};

struct CopyCalls;

class Vendor {
 public:
  // The functions that the drivers have in common.
  struct CommonCalls {
    DriverCall<int*> get_count;
    DriverCall<forebay_stream, int*> is_capturing;
    DriverCall<void**, size_t> allocate;
    DriverCall<void*> free;
    DriverCall<void**, size_t, unsigned> allocate_pinned;
    DriverCall<void*> free_pinned;
    DriverCall<void**, int> get_default_pool;
    DriverCall<void**, int> get_current_pool;
  };

  explicit Vendor(CommonCalls common) : common_(common) {}
  virtual ~Vendor() = default;

  virtual const char* backend() const = 0;
  // Whether a Context is a handle that the program knows.
  virtual bool has_contexts() const = 0;

  int GpuCount() const {
    int count = 0;
    common_.get_count(&count);
    return count;
  }

  void* DefaultPoolOf(int ordinal) const {
    void* pool = nullptr;
    common_.get_default_pool(&pool, ordinal);
    return pool;
  }

  void* CurrentPoolOf(int ordinal) const {
    void* pool = nullptr;
    common_.get_current_pool(&pool, ordinal);
    return pool;
  }

  // Null on HIP, where Forebay's memory is plain allocations.
  virtual const CopyCalls* copy_calls() const { return nullptr; }

  virtual Context Current() const = 0;
  // Makes the context current for as long as the body runs.
  virtual Result RunWithin(Context context, const std::function<Result()>& body) const = 0;
  // Of a stream that the program has created.
  virtual Context ContextOf(forebay_stream stream) const = 0;
  // kNone while it is not active.
  virtual Context PrimaryOf(int ordinal) const = 0;
  virtual std::optional<int> OrdinalOf(Context context) const = 0;
  // Forebay's device for a context that is not primary, and is current.
  virtual forebay_device* AdoptCurrent() const { return nullptr; }

  // Whether the CPU may use managed memory while kernels run, so that attaching it is only a hint.
  virtual bool HasConcurrentManagedAccess(int ordinal) const = 0;
  virtual bool OrderedBlocksOutlastAReset() const = 0;

  virtual Result Synchronize(Context context) const = 0;
  // Synchronize would end a graph capture. This waits, or is refused, as the driver's own free is.
  // It allocates and frees one byte of the driver's, which is pinned memory if the GPU is full.
  virtual Result SynchronizeByFreeing(Context context) const = 0;
  // It is also true of a stream that cannot be used because another one is capturing.
  bool IsCapturing(forebay_stream stream) const {
    int status = 0;
    return !common_.is_capturing.Succeeds(stream, &status) || status != 0;
  }
  // Makes all synchronous copies in the context wait, as an attribute of one block would.
  virtual Result SynchronizeMemoryOperations(Context /*context*/) const {
    return Result::kInvalidValue;
  }

  // HIP keeps each thread's last error, so one of the interposer's must come from the runtime too,
  // and one that it has overcome must be cleared.
  virtual Result Refuse(Result error) const { return error; }
  virtual void ForgetError() const {}

 protected:
  const CommonCalls& common() const { return common_; }
  // A free waits for the device. If the GPU is full the byte is pinned memory, whose free does too.
  Result AllocateAndFreeOneByte() const {
    void* byte = nullptr;
    Result result = common_.allocate(&byte, 1);
    if (result == Result::kSuccess) return common_.free(byte);
    if (result != Result::kOutOfMemory) return result;
    ForgetError();
    result = common_.allocate_pinned(&byte, 1, 0);
    return result == Result::kSuccess ? common_.free_pinned(byte) : result;
  }

 private:
  const CommonCalls common_;
};

// The caller owns the result.
const Vendor* OpenCuda(FindReal find_real);
const Vendor* OpenHip(FindReal find_real);

}  // namespace forebay::preload
