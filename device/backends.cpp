#include "device/backends.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "device/cuda/cuda_backend.h"
#include "device/hip/hip_backend.h"
#include "device/host/host_backend.h"
#include "device/plugin/loader.h"
#include "device/plugin/plugin_backend.h"
#include "device/properties.h"
#include "device/target.h"

namespace forebay {

Backends::Backends() {
  std::unique_ptr<SimBackend> sim = SimBackend::Make();
  sim_ = sim.get();
  entries_[count_++] = {"cuda", MakeCudaBackend()};
  entries_[count_++] = {"hip", MakeHipBackend()};
  entries_[count_++] = {"sycl", MakePluginBackend(LoadSyclModule)};
  entries_[count_++] = {"host", MakeHostBackend()};
  entries_[count_++] = {"sim", std::move(sim)};

  // A set-uid program must not run code of its caller's choosing.
  const char* paths = secure_getenv("FOREBAY_PLUGINS");
  const std::vector<std::string> each_path =
      absl::StrSplit(paths != nullptr ? paths : "", ':', absl::SkipEmpty());
  for (const std::string& path : each_path) {
    const absl::Status failure = LoadPlugin(path).status();
    if (failure.ok()) continue;
    Add({path, MakePluginBackend([failure] { return absl::Status(failure); }), nullptr, failure})
        .IgnoreError();
  }
}

absl::StatusOr<const Backends::Entry*> Backends::LoadPlugin(const std::string& path) {
  FOREBAY_ASSIGN_OR_RETURN(const forebay_plugin* const plugin, forebay::LoadPlugin(path));
  const std::lock_guard lock(loading_);
  for (const Entry& entry : all()) {
    if (entry.plugin == plugin) return &entry;
    if (entry.name == plugin->name && entry.failure.ok()) {
      return Error(FOREBAY_IN_USE, "%s is named \"%s\", and so is another plug-in", path,
                   entry.name);
    }
  }
  return Add({plugin->name, MakePluginBackend([plugin] { return plugin; }), plugin});
}

absl::StatusOr<Backend*> Backends::Find(const forebay_target& target) const {
  FOREBAY_ASSIGN_OR_RETURN(const std::string name, BackendNameOf(target));
  std::vector<std::string> names;
  std::string failures;
  for (const Entry& entry : all()) {
    if (!entry.failure.ok()) {
      absl::StrAppend(&failures, "; in FOREBAY_PLUGINS, ", entry.failure.message());
    } else if (entry.name == name) {
      return entry.backend.get();
    } else {
      names.push_back(entry.name);
    }
  }
  return Error(FOREBAY_UNKNOWN_DEVICE,
               "unknown device \"%s\": a device is one of %s, with or without an index, as in "
               "\"cuda:0\"%s",
               PrintTarget(target), absl::StrJoin(names, ", "), failures);
}

absl::StatusOr<Device*> Backends::Open(const forebay_target& target) const {
  FOREBAY_ASSIGN_OR_RETURN(Backend* const backend, Find(target));
  int ordinal = target.index;
  if (ordinal == FOREBAY_NO_INDEX) {
    FOREBAY_ASSIGN_OR_RETURN(ordinal, backend->CurrentDevice());
  }
  FOREBAY_ASSIGN_OR_RETURN(Device* const device, backend->Open(ordinal));
  FOREBAY_RETURN_IF_ERROR(RequireFeatures(*device, target.features));
  return device;
}

// SYCL comes last, since its device is often the CPU.
forebay_target Backends::Best() const {
  std::vector<std::string> names = {"cuda", "hip"};
  for (const Entry& entry : all()) {
    if (entry.plugin != nullptr) names.push_back(entry.name);
  }
  names.emplace_back("sycl");
  for (const std::string& name : names) {
    forebay_target target = *ParseTarget(name);
    if (const absl::StatusOr<Device*> device = Open(target); device.ok()) {
      target.index = (*device)->traits().ordinal;
      return target;
    }
  }
  return HostTarget();
}

absl::StatusOr<const Backends::Entry*> Backends::Add(Entry entry) {
  if (count_ == kMost) return Error(FOREBAY_IN_USE, "a process may have %d back ends", kMost);
  entries_[count_] = std::move(entry);
  return &entries_[count_++];
}

}  // namespace forebay
