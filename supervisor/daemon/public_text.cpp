#include "daemon/public_text.h"

#include <cerrno>
#include <set>
#include <system_error>

namespace kume::daemon {
namespace {

// Reasons come as text, also from earlier supervisors. What follows these words is an error's message.
constexpr std::string_view kNotStarted = "could not start";

// How such a message begins, and the same without the path.
constexpr std::pair<std::string_view, std::string_view> kSteps[] = {
    {": cannot execute ", ": cannot execute its program"},
    {": cannot find the program ", ": cannot find its program"},
    {": cannot enter the directory ", ": cannot enter its directory"},
};

// The last ": No such file or directory" or the like in the message, or nothing.
std::string_view system_cause(std::string_view message) {
  static const auto known = [] {
    std::set<std::string, std::less<>> texts;
    for (int code = 1; code <= EHWPOISON; ++code) texts.insert(": " + std::generic_category().message(code));
    return texts;
  }();
  std::string_view cause;
  for (size_t at = message.find(": "); at != std::string_view::npos; at = message.find(": ", at + 1)) {
    std::string_view part = message.substr(at, message.find_first_of(":;(", at + 1) - at);
    if (part.ends_with(' ')) part.remove_suffix(1);
    if (known.contains(part)) cause = part;
  }
  return cause;
}

}  // namespace

// Only fixed words are let through, so a message that is not known here gives nothing away.
std::string public_text(std::string sentence) {
  const size_t found = sentence.find(kNotStarted);
  if (found == std::string::npos) return sentence;
  const std::string message = sentence.substr(found + kNotStarted.size());
  sentence.resize(found + kNotStarted.size());
  for (const auto& [start, step] : kSteps) {
    if (message.starts_with(start)) sentence += step;
  }
  sentence += system_cause(message);
  return sentence;
}

std::pair<std::string, std::string> split_reason(std::string_view reason) {
  if (reason.starts_with("was ")) reason.remove_prefix(4);
  const size_t colon = reason.find(": ");
  return {std::string(reason.substr(0, colon)),
          std::string(colon == reason.npos ? "" : reason.substr(colon + 2))};
}

}  // namespace kume::daemon
