// forebay config: shows what the options come to on a device.
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "policies/settings.h"
#include "policies/units.h"
#include "tools/analysis/wording.h"
#include "tools/cli/commands/all.h"
#include "tools/cli/device_flags.h"
#include "tools/cli/device_summary.h"
#include "tools/cli/option_flags.h"
#include "tools/cli/options_in_force.h"
#include "tools/cli/text.h"

namespace forebay::cli {
namespace {

void AddOptions(const OptionsInForce& options, Output& output) {
  output.text += "\nThe options in force, and where each came from:\n";
  for (const auto& [name, value, source, note] : options.acting) {
    absl::StrAppendFormat(&output.text, "  %-31s %-12s %s%s\n", name, Printable(value),
                          NameOf(source), note.empty() ? "" : "; " + Printable(note));
    output.json["options"][name] = {{"value", value}, {"source", NameOf(source)}};
  }
  output.json["ignored_options"] = Each(options.ignored, [](const auto& it) { return it.name; });
  for (const auto& [name, why] : options.ignored) {
    absl::StrAppend(&output.text, name, " is set, but has no effect, because ", why, ".\n");
  }
}

Output DescribeConfig(const DeviceSummary& device, const Options& options,
                      const forebay_config& config) {
  Output output;
  output.text =
      absl::StrCat(device.Heading(), "\n", Row("Backing", config.backing, config.backing_reason));
  output.json = {{"device", device.name},
                 {"total_bytes", device.total_bytes},
                 {"free_bytes", device.free_bytes},
                 {"fit", config.fit},
                 {"growth", config.growth},
                 {"backing", config.backing},
                 {"backing_reason", config.backing_reason},
                 {"views", config.views != 0},
                 {"min_chunk_bytes", config.min_chunk_bytes},
                 {"padding_bytes", config.padding_bytes}};
  const auto add_size = [&](const char* label, const char* key, std::optional<uint64_t> bytes) {
    output.json[key] = OrNull(bytes);
    if (!bytes) return;
    output.text += Row(label, FormatSize(*bytes), *bytes < 1024 ? "" : Counted(*bytes, "byte"));
  };
  // The library gives 0 for a size that requests decide.
  const auto if_sized = [](uint64_t bytes) {
    return bytes > 0 ? std::optional(bytes) : std::nullopt;
  };
  add_size("Free", "free_bytes", device.free_bytes);
  add_size("Available", "available_bytes", config.available_bytes);
  add_size("Limit", "limit_bytes", BytesOf(options.limit, device.total_bytes));
  add_size("Headroom", "headroom_bytes", BytesOf(options.headroom, device.total_bytes));
  add_size("Overflow", "overflow_bytes", BytesOf(options.overflow, device.total_bytes));
  add_size("Keep", "keep_bytes", BytesOf(options.keep, device.total_bytes));
  add_size("First chunk", "initial_bytes", if_sized(config.initial_bytes));
  add_size("Later chunks", "realloc_bytes", if_sized(config.realloc_bytes));
  add_size("Largest chunk", "max_chunk_bytes", if_sized(config.max_chunk_bytes));
  return output;
}

class ConfigCommand final : public Command {
 public:
  void AddFlags(Flags& flags) override {
    AddDeviceFlag(flags, target_);
    plugins_.AddFlag(flags);
    AddCapacityFlag(flags, target_);
    AddVirtualMemoryFlag(flags, target_);
    AddOptionFlags(flags, target_.options);
  }

  absl::Status Prepare(const Invocation& invocation) override {
    return CheckSimFlags(invocation.flags, target_);
  }

  absl::StatusOr<Output> Run() override {
    FOREBAY_RETURN_IF_ERROR(plugins_.Load());
    FOREBAY_ASSIGN_OR_RETURN(const Options inherited, ParseInheritedOptions());
    FOREBAY_ASSIGN_OR_RETURN(Options options, ParseOptions(target_.options, inherited));
    // The simulated device stands for a GPU here, whose memory the debug options can write to.
    target_.sim.real_bytes = ResolveDebug(options).writes_memory() ? 1 : 0;
    FOREBAY_ASSIGN_OR_RETURN(const Target target, Target::Open(target_));
    FOREBAY_ASSIGN_OR_RETURN(const DeviceSummary device, Summarize(target));
    forebay_config config{};
    FOREBAY_RETURN_IF_ERROR(FromApi(forebay_get_config(target.device(), &config, sizeof config)));
    const bool is_host = device.name.starts_with("host:");
    if (is_host) options.overflow.reset();  // which ignores it
    FOREBAY_ASSIGN_OR_RETURN(const OptionsInForce in_force,
                             FindOptionsInForce(target_.options, config, is_host));
    Output output = DescribeConfig(device, options, config);
    AddOptions(in_force, output);
    return output;
  }

 private:
  Plugins plugins_;
  TargetSpec target_;
};

}  // namespace

const CommandInfo kConfig = {
    "config", kNoOperands, "Show the options in force on a device, and where each came from.",
    "--capacity 80GiB --fraction_of_gpu_memory_to_use 0.5", Make<ConfigCommand>};

}  // namespace forebay::cli
