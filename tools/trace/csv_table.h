// The rows below a CSV header, with their cells found by column.
//
// What a spreadsheet does to a file makes no difference: LF, CRLF or CR; a UTF-8 byte-order mark;
// blank rows; a title of up to 100 lines; a repeated header; commas, semicolons or tabs; quotes and
// spaces; empty cells added or left out at a row's end; NaN, NA or null for an empty cell; columns
// in any order and letter case, and further ones. Numbers are taken exactly as they are written.
//
// What may be damage is refused: a last row without its cells and its line end, more cells than
// the header has, a line break inside quotes, and UTF-16.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "device/status.h"
#include "tools/trace/line_reader.h"
#include "tools/trace/trace.h"

namespace forebay {

// A column is known by its index in `names`. The required ones come first.
struct CsvColumns {
  std::span<const absl::string_view> names;
  size_t required = 0;
  absl::string_view row_word{};  // a line with this cell is a row, and cannot pass for a title
};

bool IsBlankOrComment(absl::string_view line);

class CsvTable {
 public:
  using OnRow = absl::FunctionRef<absl::Status()>;
  using OnComment = absl::FunctionRef<absl::Status(absl::string_view line)>;

  // Empty for a line that can pass for a title.
  static absl::StatusOr<std::optional<CsvTable>> FromHeader(absl::string_view line,
                                                            const CsvColumns& columns);

  // Reads to the end of the file, or to the first failure.
  absl::Status ReadRows(LineReader& lines, OnRow on_row, OnComment on_comment = Ignore);

  // Turns a failure of ReadRows into an assumption, if a killed writer would explain it.
  absl::Status ForgiveCutRow(absl::Status failure, TraceSource& source) const;

  // Of the row being read. Empty if the row or the header lacks the column.
  absl::string_view Cell(size_t column) const {
    const size_t position = positions_[column];
    return position < cells_.size() ? cells_[position] : absl::string_view();
  }
  absl::StatusOr<uint64_t> Number(size_t column) const;
  absl::StatusOr<std::optional<uint64_t>> OptionalNumber(size_t column) const;

 private:
  static absl::Status Ignore(absl::string_view /*comment*/) { return absl::OkStatus(); }

  CsvTable(const CsvColumns& columns, char separator) : columns_(columns), separator_(separator) {}

  absl::Status FindColumns();
  absl::Status ReadRow(const Line& line, OnRow on_row);
  bool AreEmptyFrom(size_t first) const;
  bool RepeatsHeader() const;
  absl::Status CheckWidth(const Line& line);

  CsvColumns columns_;
  char separator_;
  size_t width_ = 0;
  std::vector<size_t> positions_;  // by column
  std::vector<absl::string_view> cells_;
  bool omits_empty_cells_ = false;
  bool lacks_line_end_ = false;
};

}  // namespace forebay
