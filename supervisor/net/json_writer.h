#pragma once

#include <charconv>
#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "logs/text.h"

namespace kume::net {

// Writes compact JSON straight into a string. Boost.JSON would write 12.5 as 1.25E1, and lets invalid
// UTF-8 and terminal controls through.
class JsonWriter {
 public:
  JsonWriter& open(char bracket) {
    separate();
    text_ += bracket;
    return *this;
  }
  JsonWriter& close(char bracket) {
    text_ += bracket;
    return *this;
  }
  JsonWriter& key(std::string_view name) {
    value(name);
    text_ += ':';
    return *this;
  }
  template <class T>
  JsonWriter& field(std::string_view name, const T& content) {
    return key(name).value(content);
  }

  JsonWriter& value(std::string_view content) {
    open('"');
    logs::append_json_escaped(text_, content);
    return close('"');
  }
  JsonWriter& value(std::nullopt_t) { return verbatim("null"); }
  JsonWriter& value(std::integral auto number) {
    if constexpr (std::same_as<decltype(number), bool>) {
      return verbatim(number ? "true" : "false");
    } else {
      return digits(number);
    }
  }
  JsonWriter& value(double number) { return digits(number, std::chars_format::fixed, 1); }
  template <class T>
  JsonWriter& value(const std::optional<T>& content) {
    return content ? value(*content) : value(std::nullopt);
  }
  template <class T>
  JsonWriter& value(const std::vector<T>& items) {
    open('[');
    for (const T& item : items) value(item);
    return close(']');
  }

  // A value that is JSON already.
  JsonWriter& verbatim(std::string_view word) {
    separate();
    text_ += word;
    return *this;
  }

  // The document, with a newline after it.
  std::string line() { return std::move(text_ += '\n'); }

 private:
  void separate() {
    if (!text_.empty() && text_.back() != '{' && text_.back() != '[' && text_.back() != ':') text_ += ',';
  }
  JsonWriter& digits(auto... number_and_format) {
    char buffer[32];
    return verbatim({buffer, std::to_chars(buffer, std::end(buffer), number_and_format...).ptr});
  }

  std::string text_;
};

}  // namespace kume::net
