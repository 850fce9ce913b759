#include "allocator/summary/callers.h"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <cstdint>

#include "allocator/summary/tally_file.h"
#include "device/address.h"

// glibc has this from 2.35. A build for an older one, such as the portable wheel, usually runs on a
// newer one, so the loader decides whether it is there.
#ifndef DLFO_STRUCT_HAS_EH_DBASE
struct dl_find_object {
  uint64_t flags;
  void *start, *end;
  link_map* dlfo_link_map;
  uint64_t rest[12];
};
extern "C" int _dl_find_object(void* code, dl_find_object* file) noexcept;
#endif
#pragma weak _dl_find_object

namespace forebay::summary {
namespace {

// By the start of a file's name. Its folder says nothing: any may be called "tensorflow".
constexpr struct {
  std::string_view file, framework;
} kLibraries[] = {
    {"libc10", "PyTorch"},
    {"libtorch", "PyTorch"},
    {"libjax_common", "JAX"},
    {"xla_cuda_plugin", "JAX"},
    {"xla_rocm_plugin", "JAX"},
    {"libtensorflow", "TensorFlow"},
    {"libpaddle", "Paddle"},
    {"libphi", "Paddle"},
    {"libonnxruntime", "ONNX Runtime"},
    {"onnxruntime_pybind", "ONNX Runtime"},
    {"librmm", "RMM"},
    {"_multiarray_umath", "NumPy"},
};

// This runs inside malloc, so it should not wait for the loader. A thread that lists the libraries
// from Python holds the loader's lock while it waits for the GIL, which the caller may have, and a
// forked child may inherit that lock held. Before glibc 2.35 there is no other way.
std::string_view PathOfCode(void* code) {
  if (&_dl_find_object != nullptr) {
    dl_find_object file;
    return _dl_find_object(code, &file) == 0 ? file.dlfo_link_map->l_name : "";
  }
  struct Search {
    Address address;
    const char* path = "";
  } search{ToAddress(code)};
  const auto visit = [](dl_phdr_info* file, size_t, void* context) {
    auto& [address, path] = *static_cast<Search*>(context);
    for (int index = 0; index < file->dlpi_phnum; ++index) {
      const ElfW(Phdr)& segment = file->dlpi_phdr[index];
      if (address - (file->dlpi_addr + segment.p_vaddr) >= segment.p_memsz) continue;
      path = file->dlpi_name;
      return 1;
    }
    return 0;
  };
  dl_iterate_phdr(visit, &search);
  return search.path;
}

std::string_view FrameworkOf(void* code) {
  const std::string_view path = PathOfCode(code);
  const std::string_view name = path.substr(path.rfind('/') + 1);
  for (const auto& [file, framework] : kLibraries) {
    if (name.starts_with(file)) return framework;
  }
  return {};
}

}  // namespace

// backtrace() would load a library the first time, and could not stop at the first framework.
std::string_view CallingFramework() {
  struct Search {
    std::string_view found;
    int frames_left = 32;
  } search;
  const auto visit = [](_Unwind_Context* frame, void* context) {
    auto& [found, frames_left] = *static_cast<Search*>(context);
    found = FrameworkOf(ToPointer(_Unwind_GetIP(frame)));
    return found.empty() && --frames_left > 0 ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(visit, &search);
  return search.found.empty() ? kOtherCallers : search.found;
}

}  // namespace forebay::summary
