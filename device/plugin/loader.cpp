#include "device/plugin/loader.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <initializer_list>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "device/target.h"
#include "device/vendor.h"

namespace forebay {
namespace {

constexpr char kSyclModule[] = "libforebay_sycl.so";

struct Function {
  const char* name;
  bool present;
};

// Names the first function that is missing from a group that is `needed`, or partly there.
absl::Status CheckGroup(const std::string& path, const char* purpose, bool needed,
                        std::initializer_list<Function> group) {
  const auto* const missing = std::ranges::find(group, false, &Function::present);
  if (missing == group.end() || !(needed || std::ranges::any_of(group, &Function::present))) {
    return absl::OkStatus();
  }
  return Error(FOREBAY_PLUGIN_INCOMPLETE, "%s lacks the function `%s`, which %s", path,
               missing->name, purpose);
}

absl::Status CheckFunctions(const std::string& path, const forebay_plugin& plugin) {
#define FOREBAY_HAS(name) (Function{#name, plugin.name != nullptr})
  absl::Status status =
      CheckGroup(path, "every plug-in needs", true,
                 {FOREBAY_HAS(allocate), FOREBAY_HAS(free), FOREBAY_HAS(memory_info)});
  const bool uses_streams = plugin.query_stream || plugin.copy || plugin.device_of_stream;
  status.Update(
      CheckGroup(path, "streams need", uses_streams,
                 {FOREBAY_HAS(create_stream), FOREBAY_HAS(destroy_stream), FOREBAY_HAS(stream_id),
                  FOREBAY_HAS(enqueue), FOREBAY_HAS(synchronize), FOREBAY_HAS(record_event),
                  FOREBAY_HAS(release_event), FOREBAY_HAS(query_event),
                  FOREBAY_HAS(synchronize_event), FOREBAY_HAS(wait_event)}));
  status.Update(CheckGroup(path, "copies need", false, {FOREBAY_HAS(copy), FOREBAY_HAS(fill)}));
  status.Update(CheckGroup(path, "on-chip settings need", false,
                           {FOREBAY_HAS(set_bank_size), FOREBAY_HAS(set_cache_preference)}));
#undef FOREBAY_HAS
  return status;
}

absl::StatusOr<const forebay_plugin*> OpenTable(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) {
    return Error(FOREBAY_NOT_A_PLUGIN, "%s does not load (%s)", path, dlerror());
  }
  EntryPoint<const forebay_plugin*()> entry{"forebay_plugin_entry"};
  if (!entry.Resolve(library, entry.name)) {
    return Error(FOREBAY_NOT_A_PLUGIN, "%s is not a Forebay plug-in: it does not define %s", path,
                 entry.name);
  }
  const forebay_plugin* plugin = entry();
  if (plugin == nullptr) return Error(FOREBAY_NOT_A_PLUGIN, "%s gave no table", path);
  // Once there is a version 2, an older table must be copied into a zeroed one of the new length.
  static_assert(FOREBAY_PLUGIN_ABI == 1);
  if (plugin->abi_version < 1 || plugin->abi_version > FOREBAY_PLUGIN_ABI) {
    return Error(FOREBAY_PLUGIN_VERSION,
                 "%s has the plug-in ABI version %d, and this Forebay loads versions 1 to %d", path,
                 plugin->abi_version, FOREBAY_PLUGIN_ABI);
  }
  FOREBAY_RETURN_IF_ERROR(CheckFunctions(path, *plugin));
  return plugin;
}

// Where the module would be, beside Forebay's library. Empty if that is not loaded.
std::string SyclModuleBesideLibrary() {
  void* library = dlopen(FOREBAY_SONAME, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return "";
  std::array<char, PATH_MAX> folder{};
  const bool known = dlinfo(library, RTLD_DI_ORIGIN, folder.data()) == 0;
  dlclose(library);
  return known ? absl::StrCat(folder.data(), "/", kSyclModule) : "";
}

}  // namespace

absl::StatusOr<const forebay_plugin*> LoadPlugin(const std::string& path) {
  if (path.empty()) return Error(FOREBAY_NOT_A_PLUGIN, "the plug-in's path is empty");
  FOREBAY_ASSIGN_OR_RETURN(const forebay_plugin* plugin, OpenTable(path));
  if (plugin->name != nullptr && IsPluginName(plugin->name)) return plugin;
  return Error(FOREBAY_PLUGIN_INCOMPLETE,
               "%s cannot be named \"%s\": a name is a lower-case letter, then up to 30 more, "
               "digits or underscores, and is no built-in target's",
               path, absl::CHexEscape(plugin->name != nullptr ? plugin->name : ""));
}

absl::StatusOr<const forebay_plugin*> LoadSyclModule() {
  const std::string beside = SyclModuleBesideLibrary();
  absl::StatusOr<const forebay_plugin*> module =
      OpenTable(access(beside.c_str(), F_OK) == 0 ? beside : kSyclModule);
  if (module.ok()) return module;
  return Error(FOREBAY_UNAVAILABLE, "no SYCL runtime, or Forebay's module for it, was found: %s",
               module.status().message());
}

}  // namespace forebay
