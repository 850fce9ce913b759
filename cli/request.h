// What the command line asks for.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "stress/campaign.h"
#include "trace/capacity_search.h"
#include "trace/player.h"
#include "trace/target.h"

namespace forebay::cli {

enum class Command : uint8_t { kReplay, kFit, kConfig, kDevices, kStress };

struct CommandInfo {
  Command command;
  const char* name;
  bool takes_trace;
  const char* summary;
  const char* example;
};

inline constexpr std::array<CommandInfo, 5> kCommands = {{
    {Command::kReplay, "replay", true, "Play a trace, and report its memory and driver work.",
     "traces/gpt2-train.csv.gz --capacity 48GiB --check"},
    {Command::kFit, "fit", true, "Find the smallest simulated device that a trace runs on.",
     "traces/gpt2-train.csv.gz --sweep 50"},
    {Command::kConfig, "config", false, "Show what the options come to on a device.",
     "--capacity 80GiB --fraction_of_gpu_memory_to_use 0.5"},
    {Command::kDevices, "devices", false, "List the back ends and their devices.", "--json"},
    {Command::kStress, "stress", false, "Test an allocator hard, and shrink any failure.",
     "--real_bytes --threads 4 --seconds 60"},
}};

struct Request {
  const CommandInfo* command = nullptr;  // may be null only with `help` or `version`
  bool help = false;
  bool version = false;
  std::string trace_path;
  TargetSpec target;
  PlayMode mode;
  bool time = false;
  Sweep sweep;
  stress::Campaign campaign;
};

}  // namespace forebay::cli
