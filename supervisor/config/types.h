#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "config/table.h"

// The kinds of value that keys take. Unless it says otherwise, each expands ${VAR} as it is read.
namespace kume::config::types {

Type<std::string> text(std::string title);
Type<std::string> verbatim(std::string title);  // a template, kept as typed; it may be empty
Type<std::string> path();
Type<bool> boolean();
Type<int> integer(int least, int most);
Type<unsigned> permissions();
Type<Duration> duration(Duration least = {});
Type<uint64_t> size(uint64_t least);
Type<int> signal();
Type<Address> address();
Type<Command> command();
Type<Environment> templates_by_name(std::string title, Result<> (*check_name)(std::string_view));

// An address, whose path, if relative, starts at the file that holds `node`.
Result<Address> address_at(const Node& node, std::string_view text);

// The index of the name that is given.
Type<size_t> one_of(const std::vector<std::string>& names);
// The same, giving the name and not its position.
Type<std::string> name_among(const std::vector<std::string>& names);

// Reads a `From`, and hands it to `store(from, value)`.
template <class Value, class From, class Store>
Type<Value> through(Type<From> type, Store store) {
  return {std::move(type.shape),
          [read = std::move(type.read), store = std::move(store)](const Node& node, Reader& reader,
                                                                  Value& value) -> Result<> {
            From from{};
            KUME_TRY(read(node, reader, from));
            store(std::move(from), value);
            return {};
          }};
}

// `names` are in the order of the enumerators, or of false and true.
template <class Enum>
Type<Enum> choice(const std::vector<std::string>& names) {
  return through<Enum>(one_of(names), [](size_t index, Enum& value) { value = static_cast<Enum>(index); });
}

template <class Value>
Type<std::optional<Value>> optional(Type<Value> type) {
  return through<std::optional<Value>>(
      std::move(type), [](Value from, std::optional<Value>& value) { value = std::move(from); });
}

// One value or a list. An item that is invalid stays, as a default value, so indices match the file's.
template <class Value>
Type<std::vector<Value>> list(Type<Value> item) {
  return {one_or_list_of(item.shape),
          [read = std::move(item.read)](const Node& node, Reader& reader,
                                        std::vector<Value>& values) -> Result<> {
            values.clear();
            for (const Node* one : node.one_or_many()) {
              reader.check(one->place, read(*one, reader, values.emplace_back()));
            }
            return {};
          }};
}

// The `shell` key that stands beside a command.
Type<Command> shell();

}  // namespace kume::config::types
