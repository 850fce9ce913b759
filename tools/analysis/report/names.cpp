#include "tools/analysis/report/names.h"

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "policies/units.h"

namespace forebay::report {
namespace {

constexpr size_t kLongestName = 240;
constexpr size_t kDeepestStack = 64;

// A path tells most at its end, and a tag at its start.
std::string Shortened(const std::string& name) {
  if (name.size() <= kLongestName) return name;
  return absl::StrCat(name.substr(0, kLongestName / 2), "...",
                      name.substr(name.size() - kLongestName / 2));
}

// "/home/me/gpt/model.py:12 forward" becomes "gpt/model.py:12 forward", and "Net::Run(int)"
// "Net::Run".
std::string Abridged(const std::string& frame) {
  if (frame.ends_with(')')) return frame.substr(0, frame.rfind(" ("));
  const size_t colon = frame.find(':');
  const size_t file = frame.rfind('/', colon);
  if (colon == std::string::npos || file == std::string::npos || file == 0) return frame;
  return frame.substr(frame.rfind('/', file - 1) + 1);
}

enum class Familiarity : uint8_t {
  kNoFrame,
  kAllocator,
  kNative,
  kBackward,
  kTorch,
  kPackage,
  kOwnCode
};

Familiarity FamiliarityOf(const std::string& frame) {
  const auto has = [&](const char* part) { return absl::StrContains(frame, part); };
  if (!has(".py:") && !frame.starts_with('<')) {  // "<stdin>" is Python too
    // Autograd's threads have no Python frames, but this one names the operation.
    if (has("autograd::generated::") && has("::apply")) return Familiarity::kBackward;
    const bool allocator = has("forebay") || has("c10::");
    return allocator ? Familiarity::kAllocator : Familiarity::kNative;
  }
  // The user's own folders may have these names too, so the name alone does not tell.
  constexpr std::array kFrameworkPaths = {
      "-packages/torch/", "-packages/forebay/", "/python/forebay/",    "/torch/_",
      "/torch/autograd/", "/torch/cuda/",       "/torch/distributed/", "/torch/functional.py",
      "/torch/nn/",       "/torch/optim/",      "/torch/utils/"};
  if (std::ranges::any_of(kFrameworkPaths, has)) return Familiarity::kTorch;
  return has("-packages/") || has("/lib/python") ? Familiarity::kPackage : Familiarity::kOwnCode;
}

}  // namespace

Names::Names(const TraceDetails& details) : details_(details), sites_(details.frames.size()) {
  absl::flat_hash_map<absl::string_view, uint32_t> first_with_text;
  std::vector<Familiarity> best(sites_.size(), Familiarity::kNoFrame);
  for (uint32_t i = 1; i < sites_.size(); ++i) {
    const auto& [caller, text] = details.frames[i];
    const Familiarity own = FamiliarityOf(text);
    const bool is_site = own >= best[caller];
    best[i] = is_site ? own : best[caller];
    sites_[i] = is_site ? first_with_text.try_emplace(text, i).first->second : sites_[caller];
  }
}

std::string Names::Tag(const Block& block) const {
  return Shortened(details_.tag_names[block.tag]);
}

std::string Names::Site(const Block& block) const {
  return Shortened(Abridged(details_.frames[SiteId(block)].text));
}

std::string Names::Holder(const Block& block) const {
  const std::string tag = Tag(block);
  const std::string site = Site(block);
  return absl::StrCat(tag, tag.empty() || site.empty() ? "" : ", at ", site);
}

std::string Names::HolderOrSize(const Block& block) const {
  const std::string holder = Holder(block);
  return holder.empty() ? "blocks of " + FormatSize(block.bytes) : holder;
}

std::vector<std::string> Names::Stack(uint32_t stack) const {
  std::vector<std::string> frames;
  for (; stack != 0 && frames.size() < kDeepestStack; stack = details_.frames[stack].caller) {
    frames.push_back(Shortened(details_.frames[stack].text));
  }
  if (stack != 0) frames.emplace_back("...");
  return frames;
}

}  // namespace forebay::report
