// The process's malloc: glibc's, or jemalloc's where the program is linked with it. The blocks are
// never touched, so a trace of 45 GiB costs address space and not memory. Linux's default
// overcommit policy allows that unless one request exceeds the machine's memory, and a refusal is
// reported as a failed measurement.
#include <sys/prctl.h>

#include "bench/subjects/host_subject.h"

namespace forebay::bench {
namespace {

class Malloc final : public HostSubject {
 public:
  // Otherwise each header that glibc writes could fault in a huge page.
  Malloc() { prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); }

  void* Allocate(size_t bytes, StreamHandle) override { return std::malloc(bytes); }
  void Free(void* pointer, size_t, StreamHandle) override { std::free(pointer); }
};

}  // namespace

std::unique_ptr<Subject> MakeSubject(const std::string& variant, uint64_t) {
  return variant.empty() ? std::make_unique<Malloc>() : nullptr;
}

}  // namespace forebay::bench
