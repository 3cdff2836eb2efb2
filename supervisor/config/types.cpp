#include "config/types.h"

#include <algorithm>

#include "config/text.h"
#include "config/units.h"

namespace kume::config::types {
namespace {

constexpr std::string_view kAnyScalar = R"({"type":["string","number","boolean"]})";

// A type whose value follows from the scalar's expanded text alone.
template <class Value>
Type<Value> scalar(Shape shape, std::function<Result<Value>(const std::string&)> parse) {
  return {std::move(shape),
          [parse = std::move(parse)](const Node& node, Reader& reader, Value& value) -> Result<> {
            const std::string text = KUME_TRY(reader.word(node));
            value = KUME_TRY(parse(text));
            return {};
          }};
}

// A scalar that is a `json_type`, or text that matches the pattern or holds a variable.
Shape scalar_shape(std::string title, std::string_view json_type, std::string_view pattern) {
  return {std::move(title),
          fmt::format(R"({{"type":["{}","string"],"pattern":"^({})$|[$][{{]"}})", json_type, pattern)};
}

}  // namespace

Type<std::string> text(std::string title) {
  return scalar<std::string>({std::move(title), R"({"type":["string","integer"]})"},
                             [](const std::string& word) { return word; });
}

Type<std::string> verbatim(std::string title) {
  return {{std::move(title), std::string(kAnyScalar)},
          [](const Node& node, Reader& reader, std::string& value) -> Result<> {
            value = KUME_TRY(reader.typed(node));
            return {};
          }};
}

Type<std::string> path() {
  return {{"path", R"({"type":"string"})"},
          [](const Node& node, Reader& reader, std::string& value) -> Result<> {
            const std::string word = KUME_TRY(reader.word(node));
            KUME_TRY(refuse_tilde(word));
            value = path_from(source_directory(node), word);
            return {};
          }};
}

Type<bool> boolean() {
  return scalar<bool>(scalar_shape("boolean", "boolean", "true|false|yes|no|on|off"), parse_boolean);
}

Type<int> integer(int least, int most) {
  Shape shape = scalar_shape(fmt::format("{} to {}", least, most), "integer", "[-+]?[0-9]+");
  shape.schema.insert(shape.schema.size() - 1, fmt::format(R"(,"minimum":{},"maximum":{})", least, most));
  return scalar<int>(std::move(shape), [=](const std::string& word) -> Result<int> {
    if (const auto number = to_integer(word); number >= least && number <= most)
      return static_cast<int>(*number);
    return error("expected a whole number from {} to {}, not {}", least, most, quote(word));
  });
}

Type<unsigned> permissions() {
  return scalar<unsigned>(scalar_shape("octal", "integer", "(0o)?[0-7]+"),
                          [](const std::string& word) -> Result<unsigned> {
                            const auto bits = to_integer(word.substr(word.starts_with("0o") ? 2 : 0), 8);
                            if (bits >= 0 && bits <= 0777) return static_cast<unsigned>(*bits);
                            return error("expected octal digits from 000 to 777, not {}", quote(word));
                          });
}

Type<Duration> duration(Duration least) {
  Shape shape = scalar_shape("duration", "integer", "0|([0-9.]+ *[A-Za-z]+ *)+");
  shape.schema.insert(shape.schema.size() - 1, R"(,"minimum":0,"maximum":0)");
  return scalar<Duration>(std::move(shape), [=](const std::string& word) -> Result<Duration> {
    const Duration value = KUME_TRY(parse_duration(word));
    if (value < least) return error("{} is too short; the least is {}", quote(word), duration_text(least));
    return value;
  });
}

Type<uint64_t> size(uint64_t least) {
  return scalar<uint64_t>(scalar_shape("size", "integer", "[0-9.]+ *[A-Za-z]*"),
                          [=](const std::string& word) -> Result<uint64_t> {
                            const uint64_t bytes = KUME_TRY(parse_size(word));
                            if (bytes >= least) return bytes;
                            return error("{} is less than the least, {}; give a unit, as in 64MB",
                                         size_text(bytes), size_text(least));
                          });
}

Type<int> signal() { return scalar<int>(scalar_shape("signal", "integer", "[A-Za-z0-9+]+"), parse_signal); }

Result<Address> address_at(const Node& node, std::string_view text) {
  if (text.starts_with('/') || text.starts_with("./")) {
    return error("write a Unix socket as {}", quote(fmt::format("unix:{}", text)));
  }
  if (text.find("://") != std::string_view::npos && !text.starts_with("unix:")) {
    return error("{} is not an address: write PORT, HOST:PORT, [::]:PORT or unix:PATH", quote(text));
  }
  Address address = KUME_TRY(parse_address(text));
  if (address.is_unix()) {
    KUME_TRY(refuse_tilde(address.path));
    address.path = path_from(source_directory(node), address.path);
    KUME_TRY(socket_address(address));
  }
  return address;
}

Type<Address> address() {
  return {{"address", R"({"type":["string","integer"]})"},
          [](const Node& node, Reader& reader, Address& value) -> Result<> {
            const std::string word = KUME_TRY(reader.word(node));
            value = KUME_TRY(address_at(node, word));
            return {};
          }};
}

Type<Command> command() {
  Shape shape = one_or_list_of({"string", std::string(kAnyScalar)});
  return {std::move(shape), [](const Node& node, Reader& reader, Command& value) -> Result<> {
            if (node.kind != Node::Kind::list) {
              value.line = KUME_TRY(reader.typed(node));
            } else {
              for (const Node* item : node.items) reader.check(item->place, reader.typed(*item));
              for (const Node* item : node.items) value.words.push_back(item->text);
            }
            if (trim(value.line).empty() && value.words.empty()) return error("it is empty; name a program");
            return {};
          }};
}

Type<Command> shell() {
  return through<Command>(boolean(), [](bool wanted, Command& command) { command.shell = wanted; });
}

Type<Environment> templates_by_name(std::string title, Result<> (*check_name)(std::string_view)) {
  return {map_of(std::move(title), {"", R"({"type":["string","number","boolean","null"]})"}),
          [=](const Node& node, Reader& reader, Environment& values) -> Result<> {
            // The value is not quoted back, since it may hold a secret.
            if (node.kind == Node::Kind::scalar || node.kind == Node::Kind::list) {
              return error("expected a mapping: write each as \"NAME: value\" on a line of its own");
            }
            for (const auto& [name, value] : node.entries) {
              const KeyScope scope(reader, name->text);
              reader.check(name->place, check_name(name->text));
              if (value->kind != Node::Kind::empty) reader.check(value->place, reader.typed(*value));
              values[name->text] = value->text;
            }
            return {};
          }};
}

Type<std::string> name_among(const std::vector<std::string>& names) {
  return through<std::string>(one_of(names),
                              [names](size_t index, std::string& name) { name = names[index]; });
}

Type<size_t> one_of(const std::vector<std::string>& names) {
  Shape shape{"`" + join(names, "`, `") + "`",
              fmt::format(R"({{"anyOf":[{{"enum":["{}"]}},{{"type":"string","pattern":"[$][{{]"}}]}})",
                          join(names, "\",\""))};
  return scalar<size_t>(std::move(shape), [names](const std::string& word) -> Result<size_t> {
    const auto found = std::find(names.begin(), names.end(), lower(word));
    if (found != names.end()) return static_cast<size_t>(found - names.begin());
    return error("{} is not one of {}{}", quote(word), join(names, ", "), suggestion(word, names));
  });
}

}  // namespace kume::config::types
