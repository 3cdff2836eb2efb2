#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/reader.h"

// How a key is declared. One declaration gives its parsing, default, schema and reference entry.
namespace kume::config {

struct Section;

// How a kind of value is described in the reference and in the JSON schema.
struct Shape {
  std::string title;                     // in the reference; Markdown
  std::string schema;                    // JSON
  std::vector<const Section*> sections;  // that the schema refers to
};

Shape one_or_list_of(const Shape& item);
Shape map_of(std::string title, const Shape& value);
Shape any_of(std::string title, const std::vector<Shape>& choices);

// A kind of value. `read` returns an error in the node itself, and reports errors in its children to the
// Reader.
template <class Value>
struct Type {
  Shape shape;
  std::function<Result<>(const Node&, Reader&, Value&)> read;
};

// What a key means when it is left out.
struct Default {
  enum class Kind { value, described, required };
  Default(const char* value) : text(value) {}  // read as if the file said so
  Default(Kind how, std::string_view words) : kind(how), text(words) {}

  Kind kind = Kind::value;
  std::string_view text;
};

inline Default described(std::string_view words) { return {Default::Kind::described, words}; }
inline const Default kNone = described("");
inline const Default kRequired = {Default::Kind::required, "required"};

struct KeyInfo {
  std::string name;
  Shape shape;
  Default fallback;
  std::string_view meaning;  // Markdown
};

// The keys of one kind of mapping.
struct Section {
  std::string id;  // its name in the schema
  std::string title;
  std::vector<KeyInfo> keys;
  bool extensible = false;  // keys that start with `x-` are ignored

  Shape shape() const;
  const std::string& example() const;  // a key to show in a message
  // Reports unknown and missing keys. Calls `read` for the others, in the order of their declaration.
  Result<> visit(const Node& map, Reader& reader,
                 const std::function<Result<>(size_t index, const Node& value)>& read) const;
};

template <class Target>
struct Key {
  // The value goes to `Target` as a whole.
  Key(std::string name, Type<Target> type, Default fallback, std::string_view meaning)
      : info{std::move(name), std::move(type.shape), fallback, meaning}, read(std::move(type.read)) {}

  // The value goes to a member of `Target`, or of one of its bases.
  template <class Owner, class Value>
  Key(std::string name, Value Owner::* member, Type<Value> type, Default fallback, std::string_view meaning)
      : info{std::move(name), std::move(type.shape), fallback, meaning},
        read([member, inner = std::move(type.read)](const Node& node, Reader& reader, Target& target) {
          return inner(node, reader, target.*member);
        }) {}

  KeyInfo info;
  std::function<Result<>(const Node&, Reader&, Target&)> read;
};

template <class Target>
class Table : public Section {
 public:
  Table(std::string name, std::string heading, std::vector<Key<Target>> declared, bool open = false)
      : Section{std::move(name), std::move(heading), {}, open} {
    for (Key<Target>& key : declared) {
      keys.push_back(std::move(key.info));
      readers_.push_back(std::move(key.read));
    }
  }

  void apply_defaults(Reader& reader, Target& target) const {
    for (size_t i = 0; i < keys.size(); ++i) {
      const Default& fallback = keys[i].fallback;
      if (fallback.kind != Default::Kind::value) continue;
      const Node node{.kind = Node::Kind::scalar, .text = std::string(fallback.text)};
      static_cast<void>(*readers_[i](node, reader, target));  // throws if a declaration is wrong
    }
  }

  // Sets what the mapping names, and leaves the rest of `target` alone.
  Result<> read(const Node& map, Reader& reader, Target& target) const {
    return visit(map, reader,
                 [&](size_t i, const Node& value) { return readers_[i](value, reader, target); });
  }

  // The table must outlive the type.
  Type<Target> type() const {
    return {shape(),
            [this](const Node& map, Reader& reader, Target& target) { return read(map, reader, target); }};
  }

 private:
  std::vector<decltype(Key<Target>::read)> readers_;
};

}  // namespace kume::config
