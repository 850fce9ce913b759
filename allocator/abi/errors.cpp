#include <pthread.h>

#include <cstdlib>
#include <string>

#include "allocator/abi/boundary.h"

namespace forebay {
namespace {

// A key, and not a thread_local string, because destructors of static and thread-local objects call
// Forebay after such a string would have been destroyed.
pthread_key_t MessageKey() {
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created, std::free);
    return created;
  }();
  return key;
}

forebay_status Fail(forebay_status code, const char* message, size_t length) {
  std::free(pthread_getspecific(MessageKey()));
  pthread_setspecific(MessageKey(), strndup(message, length));
  return code;
}

forebay_status Fail(forebay_status code, const char* message) {
  return Fail(code, message, std::strlen(message));
}

}  // namespace

forebay_status Report(const absl::Status& status) noexcept {
  return Fail(CodeOf(status), status.message().data(), status.message().size());
}

forebay_status ReportCurrentException() noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return Fail(FOREBAY_OUT_OF_MEMORY, "out of host memory for Forebay's own records");
  } catch (const std::exception& error) {
    return Fail(FOREBAY_INTERNAL_ERROR, error.what());
  } catch (...) {
    return Fail(FOREBAY_INTERNAL_ERROR, "a callback threw an exception");
  }
}

absl::Status NullArgument(const char* name) {
  return Error(FOREBAY_INVALID_ARGUMENT, "the argument `%s` is null", name);
}

}  // namespace forebay

const char* forebay_last_error() {
  const void* message = pthread_getspecific(forebay::MessageKey());
  return message != nullptr ? static_cast<const char*>(message) : "";
}

const char* forebay_status_name(forebay_status status) {
#define FOREBAY_NAME(enumerator) \
  case enumerator:               \
    return #enumerator
  switch (status) {
    FOREBAY_NAME(FOREBAY_OK);
    FOREBAY_NAME(FOREBAY_OUT_OF_MEMORY);
    FOREBAY_NAME(FOREBAY_INVALID_ARGUMENT);
    FOREBAY_NAME(FOREBAY_BAD_OPTION);
    FOREBAY_NAME(FOREBAY_BAD_ALIGNMENT);
    FOREBAY_NAME(FOREBAY_SIZE_OVERFLOW);
    FOREBAY_NAME(FOREBAY_DOUBLE_FREE);
    FOREBAY_NAME(FOREBAY_INTERIOR_POINTER);
    FOREBAY_NAME(FOREBAY_FOREIGN_POINTER);
    FOREBAY_NAME(FOREBAY_UNKNOWN_DEVICE);
    FOREBAY_NAME(FOREBAY_UNAVAILABLE);
    FOREBAY_NAME(FOREBAY_UNIMPLEMENTED);
    FOREBAY_NAME(FOREBAY_IN_USE);
    FOREBAY_NAME(FOREBAY_STREAM_CAPTURING);
    FOREBAY_NAME(FOREBAY_DEVICE_ERROR);
    FOREBAY_NAME(FOREBAY_INTERNAL_ERROR);
    FOREBAY_NAME(FOREBAY_ASLEEP);
    FOREBAY_NAME(FOREBAY_GRAPH_POOL);
    FOREBAY_NAME(FOREBAY_STALE_HANDLE);
    FOREBAY_NAME(FOREBAY_BAD_HANDLE);
    FOREBAY_NAME(FOREBAY_REFUSED);
    FOREBAY_NAME(FOREBAY_CORRUPTION);
    FOREBAY_NAME(FOREBAY_NOT_A_PLUGIN);
    FOREBAY_NAME(FOREBAY_PLUGIN_VERSION);
    FOREBAY_NAME(FOREBAY_PLUGIN_INCOMPLETE);
  }
#undef FOREBAY_NAME
  return "an unknown status";
}

const char* forebay_version() { return FOREBAY_VERSION; }
