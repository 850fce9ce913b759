// The findings in plain words.
#pragma once

#include <string>
#include <vector>

#include "tools/analysis/report/findings.h"

namespace forebay::report {

// The answer to one of the user's questions.
struct Answer {
  const char* key;
  std::string question;
  std::vector<std::string> sentences;
  std::string verbatim{};                         // a command or a message, whose lines matter
  std::vector<std::vector<std::string>> table{};  // rows, of which the first is the heading
};

struct Verdict {
  const char* cause;
  const char* pattern;  // or null
  std::string headline;
  std::vector<Answer> answers;
  std::vector<std::string> assumptions;
};

Verdict PutInWords(const Findings& findings);

}  // namespace forebay::report
