#include "trace/formats/forebay_csv.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "trace/csv.h"
#include "trace/line_reader.h"
#include "trace/trace_builder.h"

namespace forebay {
namespace {

using Cells = std::vector<absl::string_view>;

constexpr char kSeparators[] = {',', ';', '\t'};
constexpr size_t kMostTitleLines = 100;

enum Column : uint8_t { kOp, kId, kBytes, kStream };
constexpr std::array<absl::string_view, 4> kColumnNames = {"op", "id", "bytes", "stream"};
// In the order of TraceOp.
constexpr std::array<absl::string_view, 5> kOpNames = {"alloc", "free", "use", "sync", "step"};

struct Header {
  char separator = ',';
  size_t width = 0;
  std::array<size_t, kColumnNames.size()> positions{};
};

auto Spells(absl::string_view word) {
  return [word](absl::string_view text) { return absl::EqualsIgnoreCase(text, word); };
}

// A spreadsheet puts quotes round a comment that holds a separator.
bool IsBlankOrComment(absl::string_view line) {
  line = absl::StripLeadingAsciiWhitespace(line);
  return line.empty() || absl::StartsWith(line, "#") || absl::StartsWith(line, "\"#");
}

absl::StatusOr<Header> ToHeader(const Cells& cells, char separator) {
  Header header{.separator = separator, .width = cells.size()};
  for (size_t column = 0; column < kColumnNames.size(); ++column) {
    const absl::string_view name = kColumnNames[column];
    if (const auto count = std::ranges::count_if(cells, Spells(name)); count != 1) {
      return Error(kBadTrace, "the header has %s \"%s\" column; it needs op, id, bytes and stream",
                   count == 0 ? "no" : "more than one", name);
    }
    header.positions[column] = std::ranges::find_if(cells, Spells(name)) - cells.begin();
  }
  return header;
}

// Empty for a line that can pass for a title.
absl::StatusOr<std::optional<Header>> MatchHeader(absl::string_view line) {
  if (absl::StartsWith(line, "\xFF\xFE") || absl::StartsWith(line, "\xFE\xFF")) {
    return Error(kBadTrace, "the file is UTF-16; save it as UTF-8");
  }
  Cells cells;
  for (const char separator : kSeparators) {
    if (!SplitCells(line, separator, cells) || cells.size() < 3) continue;
    const auto has = [&](absl::string_view word) {
      return std::ranges::any_of(cells, Spells(word));
    };
    if (std::ranges::count_if(kColumnNames, has) >= 3) return ToHeader(cells, separator);
    if (has("alloc"))
      return Error(kBadTrace, "the header op,id,bytes,stream must come before rows");
  }
  return std::nullopt;
}

absl::StatusOr<Header> ReadHeader(LineReader& lines) {
  for (size_t titles = 0; titles <= kMostTitleLines;) {
    FOREBAY_ASSIGN_OR_RETURN(const std::optional<Line> line, lines.Next());
    if (!line) break;
    if (IsBlankOrComment(line->text)) continue;
    FOREBAY_ASSIGN_OR_RETURN(const std::optional<Header> header, MatchHeader(line->text));
    if (header) return *header;
    ++titles;
  }
  return Error(kBadTrace, "no header op,id,bytes,stream so far; is this a trace?");
}

absl::StatusOr<uint64_t> ReadNumber(Column column, absl::string_view cell) {
  const absl::StatusOr<uint64_t> number = ParseWholeNumber(cell);
  if (number.ok()) return *number;
  return Error(kBadTrace, "%s %s %s", kColumnNames[column], Quote(cell), number.status().message());
}

bool IsName(absl::string_view cell) {
  const auto fits = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("_.:-", c); };
  return absl::ascii_isalpha(cell.front()) && std::ranges::all_of(cell, fits);
}

// An id or a stream. Numbers get one spelling, so that 7 and 7.0 are the same.
absl::StatusOr<std::string> ReadLabel(Column column, absl::string_view cell) {
  if (IsMissing(cell)) return "";
  if (IsName(cell)) return std::string(cell);
  FOREBAY_ASSIGN_OR_RETURN(const uint64_t number, ReadNumber(column, cell));
  return absl::StrCat(number);
}

// Turns the lines below a header into rows.
class RowParser {
 public:
  explicit RowParser(const Header& header) : header_(header) {}

  // Empty for a line that holds no row.
  absl::StatusOr<std::optional<TraceRow>> Parse(const Line& line) {
    if (IsBlankOrComment(line.text)) return std::nullopt;
    if (!SplitCells(line.text, header_.separator, cells_)) {
      return Error(kBadTrace, "a quote is not closed at the end of its cell: %s", Quote(line.text));
    }
    if (AreEmptyFrom(0) || RepeatsHeader()) return std::nullopt;
    FOREBAY_RETURN_IF_ERROR(CheckWidth(line));

    const auto* const op = std::ranges::find_if(kOpNames, Spells(Cell(kOp)));
    if (op == kOpNames.end()) {
      return Error(kBadTrace, "op %s is not alloc, free, use, sync or step", Quote(Cell(kOp)));
    }
    TraceRow row;
    row.op = static_cast<TraceOp>(op - kOpNames.begin());
    FOREBAY_ASSIGN_OR_RETURN(row.id, ReadLabel(kId, Cell(kId)));
    FOREBAY_ASSIGN_OR_RETURN(row.stream, ReadLabel(kStream, Cell(kStream)));
    if (!IsMissing(Cell(kBytes))) {
      FOREBAY_ASSIGN_OR_RETURN(row.bytes, ReadNumber(kBytes, Cell(kBytes)));
    }
    return row;
  }

 private:
  absl::string_view Cell(Column column) const {
    const size_t position = header_.positions[column];
    return position < cells_.size() ? cells_[position] : absl::string_view();
  }

  bool AreEmptyFrom(size_t first) const {
    return std::ranges::all_of(std::span(cells_).subspan(first), &absl::string_view::empty);
  }

  bool RepeatsHeader() const {
    return std::ranges::all_of(std::array{kOp, kId, kBytes, kStream}, [&](Column column) {
      return absl::EqualsIgnoreCase(Cell(column), kColumnNames[column]);
    });
  }

  absl::Status CheckWidth(const Line& line) {
    if (cells_.size() > header_.width && !AreEmptyFrom(header_.width)) {
      return Error(kBadTrace, "the row has %d cells, but the header has %d: %s", cells_.size(),
                   header_.width, Quote(line.text));
    }
    if (cells_.size() >= header_.width) return absl::OkStatus();
    // "free,12" may be the start of "free,123,,", unless this file leaves out empty cells.
    if (!line.terminated && !omits_empty_cells_) {
      return Error(kBadTrace, "the last row is cut short, with cells and its line end missing: %s",
                   Quote(line.text));
    }
    omits_empty_cells_ = true;
    return absl::OkStatus();
  }

  Header header_;
  Cells cells_;
  bool omits_empty_cells_ = false;
};

}  // namespace

absl::StatusOr<Trace> ReadCsv(LineReader& lines, const ReadOptions& options) {
  FOREBAY_ASSIGN_OR_RETURN(const Header header, ReadHeader(lines));
  RowParser parser(header);
  TraceAssembler assembler(options.limits);
  TraceBuilder builder(assembler);
  while (true) {
    FOREBAY_ASSIGN_OR_RETURN(const std::optional<Line> line, lines.Next());
    if (!line) return std::move(assembler).Finish({}, {});
    FOREBAY_ASSIGN_OR_RETURN(std::optional<TraceRow> row, parser.Parse(*line));
    if (!row) continue;
    row->notes.line = lines.line_number();
    FOREBAY_RETURN_IF_ERROR(builder.Add(*row));
  }
}

}  // namespace forebay
