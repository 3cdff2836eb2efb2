#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "config/source.h"

// YAML as a tree whose nodes know their position in the file, with aliases followed and `<<` merged.
namespace kume::config {

struct Node {
  enum class Kind { empty, scalar, list, map };
  struct Entry {
    const Node* key;  // a scalar
    const Node* value;
  };

  Kind kind = Kind::empty;
  Place place;
  std::string text;    // of a scalar, as typed: `no`, `null` and `010` are text like any other
  bool plain = false;  // a scalar without quotes
  std::vector<const Node*> items;
  std::vector<Entry> entries;  // each key once

  const Node* find(std::string_view key) const;
  // The place of the key, or the mapping's own if it has no such key.
  Place place_of(std::string_view key) const;
  // A list's items, or else the node alone.
  std::vector<const Node*> one_or_many() const;
};

// Owns the files of one configuration, which share its limits.
class Documents {
 public:
  // Null if the text is not YAML or is past a limit; `problems` then says why.
  const Node* parse(Source source, Problems& problems);
  bool exhausted() const;  // a shared limit has been passed

 private:
  std::deque<Source> sources_;
  std::deque<Node> nodes_;
  size_t bytes_ = 0;
  size_t expanded_ = 0;
};

}  // namespace kume::config
