#include "policies/options.h"

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <tuple>

#include "absl/strings/str_format.h"
#include "device/address.h"
#include "policies/units.h"
#include "tests/support/status.h"

namespace forebay {
namespace {

using test::FailsWith;
using test::Must;

TEST(Units, SizesAreBytesOrHaveABinaryOrDecimalUnit) {
  const std::pair<const char*, size_t> cases[] = {
      {"0", 0},
      {"512", 512},
      {"512B", 512},
      {"4k", 4 * kKiB},
      {"4KB", 4000},
      {"3M", 3 * kMiB},
      {"3MiB", 3 * kMiB},
      {"3mb", 3'000'000},
      {"16Gi", 16 * kGiB},
      {" 80 g ", 80 * kGiB},
      {"1.5GiB", 1536 * kMiB},
      {".5k", 512},
      {"1.001GB", 1'001'000'000},
      {"0.1k", 102},
      {"2TiB", 2048 * kGiB},
      {"18446744073709551615", SIZE_MAX},
  };
  for (const auto& [text, bytes] : cases) EXPECT_EQ(Must(ParseSize(text)), bytes) << text;
}

TEST(Units, JunkNegativesAndOverflowAreRefused) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "not a size"},      {"GiB", "not a size"},
      {".", "not a size"},     {"-1", "not a size"},
      {"nan", "not a size"},   {"inf", "not a size"},
      {"1e9", "not a size"},   {"1,5G", "not a size"},
      {"1 2", "not a size"},   {"4GiBs", "not a size"},
      {"50%", "not a size"},   {"1.5", "add a unit"},
      {"16EiB", "too large"},  {"18446744073709551616", "too large"},
      {"18.5EB", "too large"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(ParseSize(text), FailsWith(FOREBAY_INVALID_ARGUMENT, cause)) << text;
  }
}

TEST(Units, AShareIsExactAndRoundedDown) {
  const std::tuple<const char*, size_t, size_t> cases[] = {
      {"50%", 1001, 500},
      {"12.5%", 80 * kGiB, 10 * kGiB},
      {" .5 % ", 1000, 5},
      {"29%", 100, 29},  // 0.29 x 100 is below 29 in floating point
      {"0%", kGiB, 0},
      {"100%", SIZE_MAX, SIZE_MAX},
      {"250%", kGiB, 2560 * kMiB},
      {"250%", SIZE_MAX, SIZE_MAX},
  };
  for (const auto& [text, total, bytes] : cases) {
    EXPECT_EQ(BytesOf(ParseShare(text), total), bytes) << text;
  }
  for (const char* junk : {"", "%", ".%", "50", "-5%", "5%%", "%5", "1e1%", "5G%", "99999999%"}) {
    EXPECT_EQ(ParseShare(junk), std::nullopt) << junk;
  }
}

TEST(Units, SizesPrintInTheLargestUnitThatFits) {
  EXPECT_EQ(FormatSize(0), "0 B");
  EXPECT_EQ(FormatSize(1023), "1023 B");
  EXPECT_EQ(FormatSize(1024), "1.00 KiB");
  EXPECT_EQ(FormatSize(1536 * kMiB), "1.50 GiB");
  EXPECT_EQ(FormatSize(kGiB - 1), "1.00 GiB");
  EXPECT_EQ(FormatSize(SIZE_MAX), "16.00 EiB");
}

TEST(Options, OnlyWhatIsNamedIsSet) {
  const Options options = Must(
      ParseOptions("limit=2GiB,slack=0.01,fit=buddy,backing=chunks,views=off,growth=preallocate,"
                   "initial_gpu_memory_in_mb=300,min_chunk_size=4k"));
  EXPECT_EQ(options.limit, Portion::Bytes(2 * kGiB));
  EXPECT_EQ(options.slack, 0.01);
  EXPECT_EQ(options.fit, FitKind::kBuddy);
  EXPECT_EQ(options.backing, BackingKind::kChunks);
  EXPECT_EQ(options.views, false);
  EXPECT_EQ(options.growth, Growth::kPreallocate);
  EXPECT_EQ(options.initial_gpu_memory_in_mb, 300);
  EXPECT_EQ(options.min_chunk_size, 4096);
  EXPECT_EQ(options.headroom, std::nullopt);
  EXPECT_EQ(options.reserve_fraction, std::nullopt);
}

TEST(Options, SpacesEmptyItemsAndLetterCaseDoNotMatter) {
  const Options options = Must(ParseOptions(" , Limit = 1 g ,, FIT=Buddy, "));
  EXPECT_EQ(options.limit, Portion::Bytes(kGiB));
  EXPECT_EQ(options.fit, FitKind::kBuddy);
  EXPECT_OK(ParseOptions(""));
}

TEST(Options, TheLastValueWinsAndTheBaseSuppliesTheRest) {
  const Options base = Must(ParseOptions("limit=1,headroom=2"));
  const Options options = Must(ParseOptions("limit=3,limit=4", base));
  EXPECT_EQ(options.limit, Portion::Bytes(4));
  EXPECT_EQ(options.headroom, Portion::Bytes(2));
}

TEST(Options, NoneAndNeverTakeBackAnEarlierValue) {
  const Options base = Must(ParseOptions("limit=1,release_after_ms=5"));
  const Options options = Must(ParseOptions("limit=none,release_after_ms=never", base));
  EXPECT_EQ(options.limit, std::nullopt);
  EXPECT_EQ(options.release_after_ms, std::nullopt);
}

TEST(Options, ASwitchTakesTheUsualWords) {
  for (const std::string word : {"on", "true", "1"}) {
    EXPECT_EQ(Must(ParseOptions("views=" + word)).views, true) << word;
  }
  for (const std::string word : {"off", "False", "0"}) {
    EXPECT_EQ(Must(ParseOptions("views=" + word)).views, false) << word;
  }
}

TEST(Options, RangesIncludeTheirEnds) {
  EXPECT_OK(ParseOptions("limit=1,headroom=0,slack=0,release_after_ms=1,min_chunk_size=16"));
  EXPECT_OK(ParseOptions("slack=100,release_after_ms=86400000,min_chunk_size=1G,extra_padding=1G"));
  EXPECT_OK(ParseOptions("fraction_of_gpu_memory_to_use=1,reserve_fraction=1"));
  EXPECT_OK(ParseOptions("limit=100%,headroom=100%,keep=100%,overflow=100000%"));
  EXPECT_OK(ParseOptions("limit=0.001%,headroom=0%,keep=0%,overflow=0%"));
}

TEST(Options, ASizeAndAShareReplaceEachOther) {
  for (const std::string name : {"limit", "headroom", "overflow", "keep"}) {
    const Options share = Must(ParseOptions(name + "=5%", Must(ParseOptions(name + "=1G"))));
    EXPECT_TRUE(HasShares(share)) << name;
    EXPECT_FALSE(HasShares(Must(ParseOptions(name + "=1G", share)))) << name;
  }
}

TEST(Options, ABadValueNamesTheOptionAndItsRange) {
  const std::pair<const char*, const char*> cases[] = {
      {"limit=0", "limit must be a size from 1 B"},
      {"limit=", "limit must be a size"},
      {"limit=99EiB", "limit must be a size from 1 B to below 16 EiB"},
      {"limit=0%", "or a share above 0% and up to 100%, not \"0%\""},
      {"limit=150%", "or a share above 0% and up to 100%, not \"150%\""},
      {"limit=%", "or a share above 0% and up to 100%, not \"%\""},
      {"limit=0.5", "or a share above 0% and up to 100%, not \"0.5\""},
      {"headroom=100.001%", "or a share from 0% to 100%"},
      {"keep=101%", "or a share from 0% to 100%"},
      {"overflow=100001%", "or a share from 0% to 100000%"},
      {"quarantine=5%", "quarantine must be a size from 0 B to below 16 EiB, not"},
      {"extra_padding=2G", "extra_padding must be a size from 0 B to 1 GiB, not \"2G\""},
      {"slack=-0.1", "slack must be a number from 0 to 100"},
      {"slack=nan", "slack must be a number from 0 to 100"},
      {"slack=none", "slack must be a number from 0 to 100"},
      {"page_size=0", "page_size must be auto, or a size from 4.00 KiB to 1 GiB"},
      {"page_size=large", "page_size must be auto, or a size"},
      {"release_after_ms=0", "release_after_ms must be a whole number from 1 to 86400000"},
      {"initial_gpu_memory_in_mb=-1", "initial_gpu_memory_in_mb must be a whole number"},
      {"initial_gpu_memory_in_mb=1.5", "initial_gpu_memory_in_mb must be a whole number"},
      {"fraction_of_gpu_memory_to_use=0", "must be a number above 0, up to 1"},
      {"fraction_of_gpu_memory_to_use=1.01", "must be a number above 0, up to 1"},
      {"min_chunk_size=300", "min_chunk_size must be a power of two from 16 B to 1 GiB"},
      {"min_chunk_size=8", "min_chunk_size must be a power of two from 16 B to 1 GiB"},
      {"backing=1", "backing must be auto, pages or chunks"},
      {"views=maybe", "views must be off or on"},
      {"limit:1G", "write name=value"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(ParseOptions(text), FailsWith(FOREBAY_BAD_OPTION, message)) << text;
  }
}

TEST(Options, AnUnknownNameSuggestsTheNearest) {
  const std::pair<std::string, std::string> cases[] = {
      {"limti", "limit"},
      {"view", "views"},
      {"min-chunk-size", "min_chunk_size"},
      {"fraction", "fraction_of_gpu_memory_to_use"},
      {"padding", "extra_padding"},
      {"memory_limit", "limit"},
      {"FLAGS_initial_gpu_memory_in_mb", "initial_gpu_memory_in_mb"},
  };
  for (const auto& [typed, meant] : cases) {
    EXPECT_THAT(ParseOptions(typed + "=1"),
                FailsWith(FOREBAY_BAD_OPTION, "did you mean " + meant + "?"));
  }
}

TEST(Options, ANameThatIsNearNoneGetsNoSuggestion) {
  for (const std::string typed : {"expandable_segments", "max_split_size_mb", "foo", "x", ""}) {
    EXPECT_THAT(ParseOptions(typed + "=1"), FailsWith(FOREBAY_BAD_OPTION, "lists the options"));
  }
}

std::string MarkdownTable() {
  std::string table = "| Option | Values | Default | Meaning |\n|---|---|---|---|\n";
  for (const OptionDescription& option : DescribeOptions()) {
    absl::StrAppendFormat(&table, "| `%s` | %s | %s | %s |\n", option.name, option.allowed,
                          option.default_value, option.meaning);
  }
  return table;
}

TEST(Options, TheManualShowsTheCurrentTable) {
  std::ostringstream file;
  file << std::ifstream(OPTIONS_PAGE).rdbuf();
  std::string page = file.str();
  const size_t begin = page.find("| Option | Values |");
  ASSERT_NE(begin, std::string::npos) << OPTIONS_PAGE << " has no table of options";
  const size_t length = page.find("\n\n", begin) + 1 - begin;

  if (std::getenv("FOREBAY_UPDATE_DOCS") != nullptr) {
    std::ofstream(OPTIONS_PAGE) << page.replace(begin, length, MarkdownTable());
    GTEST_SKIP() << "rewrote " << OPTIONS_PAGE;
  }
  EXPECT_EQ(page.substr(begin, length), MarkdownTable())
      << "Run this test with FOREBAY_UPDATE_DOCS=1 to rewrite the table.";
}

}  // namespace
}  // namespace forebay
