// Which options act on a device's default pool, with what values, and who chose those.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "device/status.h"
#include "forebay/forebay.h"

namespace forebay::cli {

enum class OptionSource : uint8_t { kFlag, kEnvironment, kOtherOptions, kDevice, kDefault };

// "flag", "FOREBAY_CONF", "other options", "device" or "default"
const char* NameOf(OptionSource source);

struct OptionInForce {
  std::string name;
  std::string value;  // in the syntax of FOREBAY_CONF
  OptionSource source = OptionSource::kDefault;
  std::string note;
};

struct IgnoredOption {
  std::string name;
  std::string why;
};

struct OptionsInForce {
  std::vector<OptionInForce> acting;   // by source, and then as in the manual
  std::vector<IgnoredOption> ignored;  // only those that the user set
};

// `flags` go over FOREBAY_CONF, and `config` is what the library made of both.
absl::StatusOr<OptionsInForce> FindOptionsInForce(const std::string& flags,
                                                  const forebay_config& config, bool is_host);

}  // namespace forebay::cli
