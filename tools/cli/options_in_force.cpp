#include "tools/cli/options_in_force.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "policies/settings.h"
#include "tools/analysis/option_list.h"
#include "tools/trace/target.h"

namespace forebay::cli {
namespace {

std::string OnOrOff(bool is_on) { return is_on ? "on" : "off"; }

std::string SpellSize(uint64_t bytes) {
  return bytes > 0 && bytes % kMiB == 0 ? absl::StrCat(bytes / kMiB, "MiB") : absl::StrCat(bytes);
}

// The options that nothing would read in this mode, each with the reason.
OptionList FindIdleOptions(const Options& options, const forebay_config& config,
                           const DebugSettings& debug, bool is_host) {
  OptionList idle;
  if (is_host) idle["overflow"] = idle["place"] = "this device's memory is the host's already";
  if (config.views == 0) idle["slack"] = "there are no views";
  if (!debug.cache) idle["slack"] = "nothing is cached";
  if (std::string_view(config.backing) == "chunks") idle["page_size"] = "there are no pages";
  if (std::string_view(config.growth) == "on_demand") {
    idle["fraction_of_gpu_memory_to_use"] = "nothing is preallocated";
    if (!options.reserve_fraction) idle["reserve_fraction"] = "nothing is preallocated";
  }
  if (options.initial_gpu_memory_in_mb > 0U && options.reallocate_gpu_memory_in_mb > 0U &&
      (options.growth || !options.fraction_of_gpu_memory_to_use)) {
    idle.try_emplace("fraction_of_gpu_memory_to_use", "both chunk sizes are set");
  }
  if (config.max_chunk_bytes == 0) idle["max_chunk_size"] = "every request is cached";
  if (!options.flight) idle["flight_events"] = "flight is not set";
  if (!options.flight && !options.record && !debug.any()) {
    idle["record_stacks"] = "neither record nor flight is set";
  }
  if (options.cooperate == false) idle["jobs_folder"] = "cooperate is off";
  return idle;
}

// The options whose default depends on something, as they came out.
std::map<std::string, OptionInForce> FindDerivedValues(const Options& options,
                                                       const forebay_config& config,
                                                       const DebugSettings& debug) {
  std::map<std::string, OptionInForce> derived;
  const auto add = [&](const char* name, const std::string& value, bool is_changed,
                       OptionSource source = OptionSource::kOtherOptions) {
    derived[name] = {name, value, is_changed ? source : OptionSource::kDefault, ""};
  };
  add("growth", config.growth, std::string_view(config.growth) != "on_demand");
  add("views", OnOrOff(config.views != 0), false);
  if (config.views == 0) derived["views"].note = "there are no pages";
  add("min_chunk_size", SpellSize(config.min_chunk_bytes), true, OptionSource::kDevice);
  add("extra_padding", SpellSize(config.padding_bytes), true, OptionSource::kDevice);
  const bool from_steps =
      std::string_view(config.growth) != "on_demand" &&
      config.max_chunk_bytes == std::max(config.initial_bytes, config.realloc_bytes);
  add("max_chunk_size", SpellSize(config.max_chunk_bytes), true,
      from_steps ? OptionSource::kOtherOptions : OptionSource::kDevice);
  add("red_zone", SpellSize(debug.red_zone), debug.red_zone > 0);
  add("quarantine", SpellSize(debug.quarantine), debug.quarantine > 0);
  add("poison", OnOrOff(debug.poison), options.debug == true);
  add("check_streams", OnOrOff(debug.check_streams), options.debug == true);
  add("leak_report", OnOrOff(debug.leak_report), options.debug == true);
  return derived;
}

// The table goes on, after a semicolon, to the cases that do not concern a default pool.
OptionInForce DefaultOf(const OptionDescription& option) {
  const std::string& words = option.default_value;
  return {option.name, words.substr(0, words.find(';')), OptionSource::kDefault, ""};
}

}  // namespace

const char* NameOf(OptionSource source) {
  switch (source) {
    case OptionSource::kFlag:
      return "flag";
    case OptionSource::kEnvironment:
      return "FOREBAY_CONF";
    case OptionSource::kOtherOptions:
      return "other options";
    case OptionSource::kDevice:
      return "device";
    case OptionSource::kDefault:
      break;
  }
  return "default";
}

absl::StatusOr<OptionsInForce> FindOptionsInForce(const std::string& flags,
                                                  const forebay_config& config, bool is_host) {
  FOREBAY_ASSIGN_OR_RETURN(const Options options, ParseOptions(WithInheritedOptions(flags)));
  const DebugSettings debug = ResolveDebug(options);
  const OptionList of_flags = SplitOptions(flags);
  const OptionList of_environment = SplitOptions(WithInheritedOptions(""));
  const OptionList idle = FindIdleOptions(options, config, debug, is_host);
  const auto derived = FindDerivedValues(options, config, debug);

  OptionsInForce found;
  for (const OptionDescription& description : DescribeOptions()) {
    const std::string& name = description.name;
    OptionInForce option = derived.contains(name) ? derived.at(name) : DefaultOf(description);
    if (of_environment.contains(name)) {
      option = {name, of_environment.at(name), OptionSource::kEnvironment, ""};
    }
    if (of_flags.contains(name)) {
      const bool overrides = option.source == OptionSource::kEnvironment;
      option = {name, of_flags.at(name), OptionSource::kFlag,
                overrides ? absl::StrCat("over ", option.value, " in FOREBAY_CONF") : ""};
    }
    if (name == "free_waits" || name == "ipc") option.note = "only under the interposer";
    if (!idle.contains(name)) {
      found.acting.push_back(option);
    } else if (of_flags.contains(name) || of_environment.contains(name)) {
      found.ignored.push_back({name, idle.at(name)});
    }
  }
  std::ranges::stable_sort(found.acting, {}, &OptionInForce::source);
  return found;
}

}  // namespace forebay::cli
