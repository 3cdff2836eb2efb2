#pragma once

#include <regex.h>

#include <memory>
#include <string_view>

#include "logs/query.h"

namespace kume::logs {

// Which records a query wants, apart from their number.
class Filter {
 public:
  static Result<Filter> create(const Query& query);

  // False if none of the stored lines can match, which spares parsing them.
  bool may_match(std::string_view lines) const;
  // A raw line has no time, so it passes `since` only if it was `just_written`.
  bool matches(const Record& record, bool just_written = false) const;

 private:
  struct FreeRegex {
    void operator()(regex_t* regex) const;
  };

  Query query_;
  std::unique_ptr<regex_t, FreeRegex> regex_;  // null for a pattern that is only `texts_`
  std::vector<std::string> texts_;             // its alternatives, if all are plain text
  bool stored_as_typed_ = false;  // no log format escapes the pattern, so raw bytes can be searched
};

}  // namespace kume::logs
