#include "control/discretion.h"

#include <cerrno>
#include <set>

namespace kume::control {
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
std::string for_anyone(std::string sentence) {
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

// The supervisor's own errors, such as a failed reload's, may quote the configuration or an env file. A
// hook's may quote its command, and a hint a program's path or a probe's command.
logs::Event for_anyone(logs::Event event) {
  constexpr const char* kDetails = "`supervisor events` has the details";
  if ((event.service.empty() && event.level == logs::Level::error) || event.kind == "hook") {
    event.message = fmt::format("had an error ({}); {}", event.kind, kDetails);
  } else if (event.kind == "hint") {
    event.message = fmt::format("has a worker that needs attention; {}", kDetails);
  } else {
    event.message = for_anyone(std::move(event.message));
  }
  return event;
}

}  // namespace kume::control
