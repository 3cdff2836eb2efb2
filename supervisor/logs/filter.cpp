#include "logs/filter.h"

#include <fnmatch.h>

#include <algorithm>
#include <clocale>
#include <cstring>

#include "logs/colours.h"
#include "logs/text.h"

namespace kume::logs {
namespace {

bool contains_any(std::string_view text, const std::vector<std::string>& parts) {
  return std::any_of(parts.begin(), parts.end(), [text](const std::string& part) {
    return ::memmem(text.data(), text.size(), part.data(), part.size()) != nullptr;
  });
}

// While it lives, a pattern's `.` and `[...]` mean characters of UTF-8 in this thread, and not bytes.
class InUtf8 {
 public:
  InUtf8() = default;
  InUtf8(const InUtf8&) = delete;
  InUtf8& operator=(const InUtf8&) = delete;
  ~InUtf8() { ::uselocale(before_); }

 private:
  static locale_t utf8() {
    static const auto loaded = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return loaded;
  }
  locale_t before_ = ::uselocale(utf8());
};

}  // namespace

void Filter::FreeRegex::operator()(regex_t* regex) const {
  ::regfree(regex);
  delete regex;
}

Result<Filter> Filter::create(const Query& query) {
  Filter filter;
  filter.query_ = query;
  if (query.grep.find_first_of("\\^$.[]()*+?{}") == std::string::npos) {
    for (size_t from = 0; from <= query.grep.size(); from += filter.texts_.back().size() + 1) {
      filter.texts_.push_back(query.grep.substr(from, query.grep.find('|', from) - from));
    }
    std::string escaped;
    append_json_escaped(escaped, query.grep);
    filter.stored_as_typed_ = escaped == query.grep;
    return filter;
  }
  const InUtf8 locale;
  auto regex = std::make_unique<regex_t>();
  if (const int code = ::regcomp(regex.get(), query.grep.c_str(), REG_EXTENDED | REG_NOSUB)) {
    char cause[200];
    ::regerror(code, regex.get(), cause, sizeof cause);
    return error("\"{}\" is not a regular expression: {}", terminal_safe(query.grep), cause);
  }
  filter.regex_.reset(regex.release());
  return filter;
}

bool Filter::may_match(std::string_view lines) const {
  // A colour may stand in the middle of a match. The formats store its ESC as itself, `\x1b` or `\u001b`.
  static const std::vector<std::string> kColourSigns = {"\x1b", "1b[", "1b("};
  return !stored_as_typed_ || contains_any(lines, texts_) || contains_any(lines, kColourSigns);
}

bool Filter::matches(const Record& record, bool just_written) const {
  if (query_.since && (record.time ? *record.time < *query_.since : !just_written)) return false;
  if (query_.until && (!record.time || *record.time > *query_.until)) return false;
  if (query_.stream && record.stream != query_.stream) return false;
  if (query_.worker && record.slot != query_.worker && record.pid != query_.worker) return false;
  const auto names = [&](const std::string& glob) {
    return ::fnmatch(glob.c_str(), record.service.c_str(), 0) == 0;
  };
  if (!query_.services.empty() && std::none_of(query_.services.begin(), query_.services.end(), names)) {
    return false;
  }
  const auto found_in = [this](const std::string& text) {
    if (!regex_) return contains_any(text, texts_);
    const InUtf8 locale;
    regmatch_t range{.rm_so = 0, .rm_eo = static_cast<regoff_t>(text.size())};
    return ::regexec(regex_.get(), text.c_str(), 1, &range, REG_STARTEND) == 0;
  };
  if (query_.grep.empty()) return true;
  // The text as it is shown, and as the program wrote it.
  std::string shown;
  append_coloured(shown, record.text, false);
  return found_in(shown) || (shown != record.text && found_in(without_colours(record.text))) ||
         (record.stream == Stream::event && found_in(record.kind));
}

}  // namespace kume::logs
