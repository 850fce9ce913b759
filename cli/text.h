// Reports for people to read.
#pragma once

#include <string>

#include "cli/commands.h"
#include "cli/convert.h"
#include "cli/device_commands.h"
#include "cli/run/summary.h"
#include "cli/tune/tune.h"

namespace forebay::cli {

std::string ToText(const ReplayReport& report);
std::string ToText(const FitReport& report);
std::string ToText(const TuneReport& report);
std::string ToText(const ConvertReport& report);
std::string ToText(const ConfigReport& report);
std::string ToText(const DevicesReport& report);
std::string ToText(const CheckReport& report);
std::string ToText(const StressReport& report);
std::string ToText(const RunSummary& summary);
std::string ToText(const absl::Status& error);
std::string WarningText(const std::string& warning);

}  // namespace forebay::cli
