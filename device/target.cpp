#include "device/target.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "device/properties.h"

namespace forebay {
namespace {

// In the order of their enums. Any other name may be a plug-in's, so a later built-in one must
// yield to a plug-in that has it.
constexpr std::array kSystemNames = {"linux", "windows", "macos"};
constexpr std::array kArchNames = {"x86", "arm", "cuda", "hip", "sycl", "sim"};

#if defined(__aarch64__) || defined(__arm__)
constexpr forebay_arch kHostArch = FOREBAY_ARCH_ARM;
#else
constexpr forebay_arch kHostArch = FOREBAY_ARCH_X86;
#endif

forebay_arch ArchNamed(std::string_view name) {
  if (name == "host") return kHostArch;
  if (name == "nvidia") return FOREBAY_ARCH_NVIDIA;
  static_assert(kArchNames.size() == FOREBAY_ARCH_PLUGIN);
  return static_cast<forebay_arch>(std::ranges::find(kArchNames, name) - kArchNames.begin());
}

std::string_view PluginOf(const forebay_target& target) {
  return {target.plugin, strnlen(target.plugin, sizeof target.plugin)};
}

bool HasThisSystem(const forebay_target& target) {
  return target.os == HostTarget().os && target.bits == HostTarget().bits;
}

std::string ArchNameOf(const forebay_target& target) {
  if (target.arch == FOREBAY_ARCH_PLUGIN) return std::string(PluginOf(target));
  return target.arch == kHostArch && HasThisSystem(target) ? "host" : kArchNames[target.arch];
}

// Each of these returns what is wrong, or "".

std::string ReadSystem(const std::string& os, const std::string& bits, forebay_target& target) {
  const auto* const known = std::ranges::find(kSystemNames, os);
  if (known == kSystemNames.end()) {
    return absl::StrCat("the system is one of ", absl::StrJoin(kSystemNames, ", "));
  }
  if (bits != "32" && bits != "64") return "the bits are 32 or 64";
  target.os = static_cast<forebay_os>(known - kSystemNames.begin());
  target.bits = bits == "32" ? 32 : 64;
  return "";
}

std::string ReadDevice(const std::string& text, forebay_target& target) {
  const std::vector<std::string> parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
  if (parts.size() == 2 && !(std::ranges::all_of(parts[1], absl::ascii_isdigit) &&
                             absl::SimpleAtoi(parts[1], &target.index))) {
    return "an index is a number from 0, as in \"cuda:0\"";
  }
  target.arch = ArchNamed(parts[0]);
  if (target.arch != FOREBAY_ARCH_PLUGIN) return "";
  if (!IsPluginName(parts[0])) return R"(a device has a name such as "host" or "cuda:0")";
  SetText(target.plugin, parts[0]);
  return "";
}

std::string ReadFeature(const std::string& name, forebay_target& target) {
  const std::span features = AllFeatures();
  const auto feature = std::ranges::find(features, name, &Feature::name);
  if (feature == features.end()) {
    const auto append_name = [](std::string* out, const Feature& each) { *out += each.name; };
    return absl::StrCat("a feature is one of ", absl::StrJoin(features, ", ", append_name));
  }
  target.features |= feature->bit;
  return "";
}

std::string ReadTarget(const std::string& text, forebay_target& target) {
  const std::vector<std::string> terms = absl::StrSplit(text, '+');
  const std::vector<std::string> words = absl::StrSplit(terms[0], '-');
  const bool has_system = words.size() == 3;
  std::string mistake = ReadDevice(has_system ? words[2] : terms[0], target);
  if (has_system && mistake.empty()) mistake = ReadSystem(words[0], words[1], target);
  for (size_t i = 1; i < terms.size() && mistake.empty(); ++i) {
    mistake = ReadFeature(terms[i], target);
  }
  return mistake;
}

}  // namespace

forebay_target HostTarget() {
  return {.os = FOREBAY_OS_LINUX,
          .arch = kHostArch,
          .bits = sizeof(void*) * CHAR_BIT,
          .index = FOREBAY_NO_INDEX,
          .features = 0,
          .plugin = {}};
}

absl::StatusOr<forebay_target> ParseTarget(std::string_view text) {
  const std::string whole(text);
  forebay_target target = HostTarget();
  const std::string mistake = ReadTarget(whole, target);
  if (mistake.empty()) return target;
  return Error(FOREBAY_UNKNOWN_DEVICE, "unknown device \"%s\": %s", absl::CHexEscape(whole),
               mistake);
}

absl::Status CheckTarget(const forebay_target& target) {
  const auto refuse = [](const char* field) {
    return Error(FOREBAY_INVALID_ARGUMENT, "the target's `%s` is not valid", field);
  };
  if (NumberOf(target.os) >= kSystemNames.size()) return refuse("os");
  if (NumberOf(target.arch) > FOREBAY_ARCH_PLUGIN) return refuse("arch");
  if (target.bits != 32 && target.bits != 64) return refuse("bits");
  if (target.index < FOREBAY_NO_INDEX) return refuse("index");
  if (target.features >> AllFeatures().size() != 0) return refuse("features");
  const std::string_view plugin = PluginOf(target);
  const bool fits = target.arch == FOREBAY_ARCH_PLUGIN ? IsPluginName(plugin) : plugin.empty();
  return fits ? absl::OkStatus() : refuse("plugin");
}

std::string PrintTarget(const forebay_target& target) {
  std::string text;
  if (!HasThisSystem(target)) text = absl::StrCat(kSystemNames[target.os], "-", target.bits, "-");
  text += ArchNameOf(target);
  if (target.index != FOREBAY_NO_INDEX) absl::StrAppend(&text, ":", target.index);
  for (const Feature& feature : AllFeatures()) {
    if ((target.features & feature.bit) != 0) absl::StrAppend(&text, "+", feature.name);
  }
  return text;
}

absl::StatusOr<std::string> BackendNameOf(const forebay_target& target) {
  if (HasThisSystem(target) && (!IsHost(target) || target.arch == kHostArch)) {
    return ArchNameOf(target);
  }
  return Error(FOREBAY_UNKNOWN_DEVICE, "%s is a target of another kind of machine",
               PrintTarget(target));
}

std::strong_ordering CompareTargets(const forebay_target& a, const forebay_target& b) {
  const auto key = [](const forebay_target& target) {
    return std::tuple(NumberOf(target.os), target.bits, NumberOf(target.arch), PluginOf(target),
                      target.index, target.features);
  };
  return key(a) <=> key(b);
}

bool IsPluginName(std::string_view name) {
  const auto allowed = [](char c) {
    return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '_';
  };
  return !name.empty() && name.size() < sizeof forebay_target::plugin &&
         absl::ascii_islower(name[0]) && std::ranges::all_of(name, allowed) &&
         ArchNamed(name) == FOREBAY_ARCH_PLUGIN;
}

}  // namespace forebay
