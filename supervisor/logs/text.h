#pragma once

#include <string>
#include <string_view>

// Any bytes in, harmless text out.
namespace kume::logs {

// One line that cannot drive a terminal. Tabs and valid UTF-8 stay; every other control character
// (newline and the C1 range included) and every invalid byte becomes `\xNN`. Applying it twice changes
// nothing more.
std::string terminal_safe(std::string_view bytes);
void append_terminal_safe(std::string& out, std::string_view bytes);

// For the text format: as `terminal_safe`, but a backslash that could be taken for the start of such an
// escape becomes `\x5c`, so that `unescaped` gives the same bytes back.
void append_reversibly_escaped(std::string& out, std::string_view bytes);
// Text that the function above cannot have written stays as it is.
std::string unescaped(std::string_view text);

// Each invalid byte becomes the four characters `\xNN`; all else stays. For a JSON library's strings.
std::string valid_utf8(std::string_view bytes);

// `valid_utf8`, escaped to stand between the quotes of a JSON string. Control characters are all escaped,
// so the JSON is safe for a terminal too.
void append_json_escaped(std::string& out, std::string_view bytes);

// How many bytes at the start are printable ASCII other than a backslash (and, for `json`, a quote).
size_t plain_length(std::string_view bytes, bool json);

// The length of the longest start of `bytes` that has at most `limit` bytes and cuts no character in two.
size_t whole_characters(std::string_view bytes, size_t limit);

}  // namespace kume::logs
