#include "config/reader.h"

#include "config/shell_syntax.h"
#include "config/templates.h"
#include "config/text.h"

namespace kume::config {
namespace {

std::string with_subject(const Reader& reader, std::string_view message) {
  const std::string& owner = reader.owner;
  const std::string subject =
      reader.key.empty() ? owner : quote(reader.key) + (owner.empty() ? "" : " in " + owner);
  return fmt::format("{}{}{}", subject, subject.empty() ? "" : ": ", message);
}

}  // namespace

Result<std::string> Reader::typed(const Node& node) const {
  if (node.kind != Node::Kind::scalar) return expected("a single value", node);
  return node.text;
}

Result<std::string> Reader::expanded(const Node& node) const {
  std::string unset;
  const Lookup lookup = [&](const std::string& name) {
    const std::string* value = find_variable(name, {&provided, files, &host.environment});
    if (value == nullptr) unset = name;
    return value;
  };
  Result<std::string> text = substitute(KUME_TRY(typed(node)), lookup);
  if (!text && (unset == "KUME_WORKER" || unset == "KUME_STATE_DIR" || unset == "KUME_PEERS" ||
                unset == "KUME_PEER")) {
    return error("{} is known only to a running worker, so only command, dir, env and probes can use it",
                 unset);
  }
  // A leading ~ is an error wherever the value is a path.
  if (!node.text.starts_with('~')) warn(node.place, shell_syntax_in_value(node.text, lookup));
  return text;
}

Result<std::string> Reader::word(const Node& node) const {
  const std::string text = KUME_TRY(expanded(node));
  if (trim(text).empty()) return error("the value is empty; give one, or remove the key");
  return std::string(trim(text));
}

void Reader::report(Place place, std::string_view message) {
  problems.add(place, with_subject(*this, message));
}

void Reader::warn(Place place, const std::vector<std::string>& messages) const {
  for (const std::string& message : messages) warnings.add(place, "warning: " + with_subject(*this, message));
}

std::string Reader::location() const {
  if (key.empty()) return owner.empty() ? "" : " in " + owner;
  return " in " + quote(key) + (owner.empty() ? "" : " of " + owner);
}

KeyScope::KeyScope(Reader& reader, std::string_view key) : reader_(reader), length_(reader.key.size()) {
  reader.key.append(length_ ? "." : "").append(key);
}

Error expected(std::string_view what, const Node& found) {
  switch (found.kind) {
    case Node::Kind::empty:
      return error("expected {}, but nothing is given; check the indentation of the next line", what);
    case Node::Kind::scalar:
      return error("expected {}, not {}", what, quote(found.text));
    case Node::Kind::list:
      return error("expected {}, not a list", what);
    case Node::Kind::map:
      break;
  }
  return error("expected {}, not a mapping; text that holds \": \" or starts with {{ needs quotes", what);
}

std::string source_directory(const Node& node) { return directory_of(node.place.source->path); }

Result<> refuse_tilde(std::string_view path) {
  if (path.starts_with('~')) return error("only a shell expands ~; write ${{HOME}} or the whole path");
  return {};
}

}  // namespace kume::config
