#include "tools/cli/command_line.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "policies/spelling.h"
#include "tools/cli/commands/all.h"
#include "tools/cli/flags.h"
#include "tools/cli/help.h"

namespace forebay::cli {
namespace {

constexpr forebay_status kBadUsage = FOREBAY_INVALID_ARGUMENT;

// The flags that a command line may have: one command's, or with no command those of them all.
struct Syntax {
  explicit Syntax(const CommandInfo* only = nullptr) {
    for (const CommandInfo* info : kCommands) {
      if (only == nullptr || info == only) commands.emplace_back(info->make())->AddFlags(flags);
    }
    // `run` refuses --json, but does so in JSON.
    flags.Add(
        {"--json", "", "Print one JSON object.", only == &kRun ? kUnlistedFlags : kGeneralFlags},
        json);
    flags.Add({"--help,--h", "", "", kUnlistedFlags}, help);
    flags.Add({"--version", "", "", kUnlistedFlags}, version);
  }

  std::vector<std::unique_ptr<Command>> commands;
  Flags flags;
  bool json = false;
  bool help = false;
  bool version = false;
};

// Removes the first operand. Flags may come before it, and only they know which take a value.
std::optional<std::string> TakeCommandName(std::vector<std::string>& arguments) {
  auto word = arguments.begin();
  if (word != arguments.end() && IsFlag(*word)) {
    word = arguments.end() -
           std::ssize(Syntax().flags.Parse(arguments, Flags::End::kAtFirstOperand).operands);
  }
  if (word == arguments.end()) return std::nullopt;
  if (*word == "help") {
    *word = "--help";
    return TakeCommandName(arguments);
  }
  std::string name = std::move(*word);
  arguments.erase(word);
  return name;
}

const CommandInfo* FindCommand(const std::optional<std::string>& name) {
  const auto* const found =
      std::ranges::find_if(kCommands, [&](const CommandInfo* info) { return info->name == name; });
  return found != kCommands.end() ? *found : nullptr;
}

std::vector<std::string> CommandNames() {
  std::vector<std::string> names;
  names.reserve(kCommands.size());
  for (const CommandInfo* info : kCommands) names.emplace_back(info->name);
  return names;
}

absl::Status NoCommand() {
  const std::vector<std::string> names = CommandNames();
  return Error(kBadUsage, "name a command: %s or %s",
               absl::StrJoin(names.begin(), names.end() - 1, ", "), names.back());
}

absl::Status UnknownCommand(const std::string& name) {
  std::vector<std::string> names = CommandNames();
  names.insert(names.begin(), "help");
  const std::optional<std::string> near = NearName(name, names);
  return Error(
      kBadUsage, "unknown command \"%s\"; %s", absl::CHexEscape(name),
      near ? absl::StrCat("did you mean ", *near, "?") : std::string(NoCommand().message()));
}

// It is another command's flag, or a typo.
absl::Status UnknownFlag(const std::string& argument, const CommandInfo* info) {
  const std::string name = FlagName(argument);
  const Syntax any;
  if (const std::optional<Flag> flag = any.flags.Find(name); flag && info != nullptr) {
    return Error(kBadUsage, "%s has no meaning for %s", flag->name, info->name);
  }
  std::vector<std::string> names;
  for (const Flag& flag : any.flags.All()) names.push_back(flag.name.substr(2));
  const std::optional<std::string> near = NearName(name.substr(2), names);
  return Error(kBadUsage, "unknown flag %s%s",
               absl::CHexEscape(argument.substr(0, argument.find('='))),
               near ? absl::StrCat("; did you mean --", *near, "?") : "");
}

absl::Status CountOperands(const CommandInfo& info, const std::vector<std::string>& operands) {
  const Operands& expected = info.operands;
  if (operands.empty() && *expected.needed != '\0') {
    return Error(kBadUsage, "%s needs %s", info.name, expected.needed);
  }
  if (operands.size() <= expected.most) return absl::OkStatus();
  return Error(kBadUsage, "%s takes %s, so \"%s\" is unexpected", info.name, expected.allowed,
               absl::CHexEscape(operands[expected.most]));
}

absl::Status Prepare(const CommandInfo* info, Syntax& syntax, const Flags::Parsed& parsed) {
  if (!parsed.unknown_flags.empty()) return UnknownFlag(parsed.unknown_flags.front(), info);
  FOREBAY_RETURN_IF_ERROR(parsed.first_bad_value);
  if (info == nullptr) return NoCommand();
  FOREBAY_RETURN_IF_ERROR(CountOperands(*info, parsed.operands));
  if (info == &kRun && syntax.flags.IsGiven("--json")) return UnknownFlag("--json", info);
  return syntax.commands.front()->Prepare({syntax.flags, parsed.operands, syntax.json});
}

}  // namespace

CommandLine ParseCommandLine(std::vector<std::string> arguments) {
  const std::optional<std::string> name = TakeCommandName(arguments);
  const CommandInfo* const info = FindCommand(name);
  Syntax syntax(info);
  const Flags::Parsed parsed = syntax.flags.Parse(
      arguments, info == &kRun ? Flags::End::kAtFirstOperand : Flags::End::kAtDoubleDash);

  CommandLine line{.json = syntax.json};
  if (name && info == nullptr) {
    line.mistake = UnknownCommand(*name);
  } else if (syntax.help) {
    line.reply = info != nullptr ? CommandHelp(*info, syntax.flags) : GeneralHelp(syntax.flags);
  } else if (syntax.version) {
    line.reply = absl::StrCat("forebay ", forebay_version(), "\n");
  } else {
    line.mistake = Prepare(info, syntax, parsed);
    if (line.mistake.ok()) line.command = std::move(syntax.commands.front());
  }
  return line;
}

}  // namespace forebay::cli
