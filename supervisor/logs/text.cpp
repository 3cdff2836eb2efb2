#include "logs/text.h"

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>

namespace kume::logs {
namespace {

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

// The length of the UTF-8 character that `bytes` starts with; 0 if there is none.
size_t character_length(std::string_view bytes) {
  const auto first = static_cast<uint8_t>(bytes[0]);
  if (first < 0x80) return 1;
  const size_t length = std::countl_one(first);
  if (length < 2 || length > 4 || length > bytes.size()) return 0;
  uint32_t code = first & (0x7F >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if (!is_continuation(byte)) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= kLeast[length] && code <= 0x10FFFF && !surrogate ? length : 0;
}

bool is_control(std::string_view character) {
  const auto last = static_cast<uint8_t>(character.back());
  return character.size() == 1 ? last < 0x20 || last == 0x7F : character[0] == '\xC2' && last < 0xA0;
}

constexpr std::string_view kDigits = "0123456789abcdef";

// The byte that `text` starts with an escape for, if it is one of those that we escape.
std::optional<char> escaped_byte(std::string_view text) {
  if (text.size() < 4 || !text.starts_with("\\x")) return std::nullopt;
  const size_t high = kDigits.find(text[2]);
  const size_t low = kDigits.find(text[3]);
  if (high == kDigits.npos || low == kDigits.npos) return std::nullopt;
  const size_t byte = high << 4 | low;
  if (byte == '\t' || byte == '\n' || (byte >= 0x20 && byte < 0x7F && byte != '\\')) return std::nullopt;
  return static_cast<char>(byte);
}

void append_hex(std::string& out, std::string_view prefix, char byte) {
  out += prefix;
  out += kDigits[byte >> 4 & 15];
  out += kDigits[byte & 15];
}

// Copies `bytes`, but leaves each control character and backslash (and, for `json`, quote) to `escape`.
template <class Escape>
void copy_escaped(std::string& out, std::string_view bytes, bool json, Escape escape) {
  size_t copied = 0;
  size_t at = 0;
  while (at < bytes.size()) {
    if ((bytes[at] & 0x80) == 0) at += plain_length(bytes.substr(at), json);
    if (at == bytes.size()) break;
    const size_t length = character_length(bytes.substr(at));
    if (length > 1 && !is_control(bytes.substr(at, length))) {
      at += length;
      continue;
    }
    out += bytes.substr(copied, at - copied);
    if (length == 0) {
      append_hex(out, json ? "\\\\x" : "\\x", bytes[at++]);
    } else {
      escape(bytes.substr(at, length));
      at += length;
    }
    copied = at;
  }
  out += bytes.substr(copied);
}

}  // namespace

size_t plain_length(std::string_view bytes, bool json) {
  // Every captured byte passes through here. The test suits one signed byte and a vector of them alike.
  const auto special = [json](auto byte) {
    const auto always = (byte < 0x20) | (byte == 0x7F) | (byte == '\\');
    return json ? always | (byte == '"') : always;
  };
  using Block = signed char __attribute__((vector_size(16)));
  size_t at = 0;
  for (; at + sizeof(Block) <= bytes.size(); at += sizeof(Block)) {
    Block block;
    std::memcpy(&block, bytes.data() + at, sizeof block);
    const auto found = special(block);
    uint64_t halves[2];
    std::memcpy(halves, &found, sizeof halves);
    if ((halves[0] | halves[1]) != 0) break;
  }
  while (at < bytes.size() && !special(static_cast<signed char>(bytes[at]))) ++at;
  return at;
}

void append_terminal_safe(std::string& out, std::string_view bytes) {
  copy_escaped(out, bytes, false, [&](std::string_view control) {
    if (control == "\t" || control == "\\") {
      out += control;
    } else {
      for (const char byte : control) append_hex(out, "\\x", byte);
    }
  });
}

std::string terminal_safe(std::string_view bytes) {
  std::string out;
  append_terminal_safe(out, bytes);
  return out;
}

void append_reversibly_escaped(std::string& out, std::string_view bytes) {
  size_t copied = 0;
  for (size_t at = 0; (at = bytes.find("\\x", at)) != bytes.npos; ++at) {
    if (!escaped_byte(bytes.substr(at))) continue;
    append_terminal_safe(out, bytes.substr(copied, at - copied));
    append_hex(out, "\\x", '\\');
    copied = at + 1;
  }
  append_terminal_safe(out, bytes.substr(copied));
}

std::string unescaped(std::string_view text) {
  if (text.find("\\x") == text.npos) return std::string(text);
  std::string bytes;
  for (size_t at = 0; at < text.size();) {
    const std::optional<char> escaped = escaped_byte(text.substr(at));
    bytes += escaped.value_or(text[at]);
    at += escaped ? 4 : 1;
  }
  std::string again;
  append_reversibly_escaped(again, bytes);
  return again == text ? bytes : std::string(text);
}

std::string valid_utf8(std::string_view bytes) {
  std::string out;
  copy_escaped(out, bytes, false, [&](std::string_view control) { out += control; });
  return out;
}

void append_json_escaped(std::string& out, std::string_view bytes) {
  copy_escaped(out, bytes, true, [&](std::string_view character) {
    const size_t known = std::string_view("\"\\\n\r\t").find(character[0]);
    if (known == std::string_view::npos) return append_hex(out, "\\u00", character.back());
    out += '\\';
    out += "\"\\nrt"[known];
  });
}

size_t whole_characters(std::string_view bytes, size_t limit) {
  if (bytes.size() <= limit) return bytes.size();
  for (size_t back = 0; back < 4 && back <= limit; ++back) {
    if (!is_continuation(bytes[limit - back])) return limit - back;
  }
  return limit;
}

}  // namespace kume::logs
