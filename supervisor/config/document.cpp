#include "config/document.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/node/node.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <sstream>
#include <unordered_map>
#include <utility>

#include "config/text.h"
#include "config/yaml_hints.h"

namespace kume::config {
namespace {

constexpr size_t kMaxTotalSize = size_t{8} << 20;
constexpr size_t kMaxExpandedSize = size_t{64} << 20;
constexpr size_t kValueSize = 32;  // what a value counts for, beside its text

// Ends the parse from inside an event.
struct ParseError : YAML::ParserException {
  using ParserException::ParserException;
};

// yaml-cpp decodes the escapes \_ and \N to the last byte of their character alone.
std::string fix_escapes(std::string_view text) {
  std::string mended;
  while (const std::optional<size_t> stray = find_non_text(text)) {
    mended.append(text.substr(0, *stray)).append({'\xC2', text[*stray]});
    text.remove_prefix(*stray + 1);
  }
  return mended.append(text);
}

bool is_merge(const Node& key) { return key.plain && key.text == "<<"; }

// Builds the tree from yaml-cpp's events, since its own tree hides duplicate keys and allows cycles.
class Builder final : public YAML::EventHandler {
 public:
  Builder(const Source& source, std::deque<Node>& nodes, size_t& expanded, Problems& problems)
      : source_(source), nodes_(nodes), expanded_(expanded), problems_(problems) {}

  const Node* root() const { return root_; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // At a stray comma, yaml-cpp starts one empty document after another without moving on.
    if (mark.pos == last_start_) throw ParseError(mark, "this character cannot stand here");
    last_start_ = mark.pos;
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Node& node = make(Node::Kind::empty, mark);
    const Node* key = open_.empty() ? nullptr : open_.back().key;
    const std::string_view text = source_.text;
    // The mark of a value that was left out is that of whatever comes next.
    const size_t from = std::min(key ? key->place.offset : node.place.offset, node.place.offset);
    if (text.substr(from, node.place.offset - from).find('\n') == std::string_view::npos) {
      std::string_view rest = text.substr(node.place.offset);
      if (anchor != YAML::NullAnchor) rest.remove_prefix(std::min(rest.find_first_of(kBlanks), rest.size()));
      rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
      for (const char* word : {"null", "Null", "NULL", "~"}) {
        if (rest.starts_with(word)) return OnScalar(mark, "?", anchor, word);
      }
    }
    if (key) node.place = key->place;
    add({&node, kValueSize, 0}, mark, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    Node& node = make(Node::Kind::scalar, mark, tag);
    node.text = fix_escapes(value);
    node.plain = tag == "?";
    if (value.find('\0') != std::string::npos) problems_.add(node.place, "a value cannot hold a NUL byte");
    add({&node, kValueSize + value.size(), 0}, mark, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw ParseError(mark, "this alias is inside its own anchor");
    add(found->second, mark, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(make(Node::Kind::list, mark, tag), mark, anchor);
  }
  void OnSequenceEnd() override { close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(make(Node::Kind::map, mark, tag), mark, anchor);
  }
  void OnMapEnd() override {
    resolve_keys(*open_.back().node);
    close();
  }

 private:
  struct Built {
    const Node* node;
    size_t size;  // with its aliases expanded
    size_t height;
  };
  struct Open {
    Node* node;
    YAML::Mark mark;
    YAML::anchor_t anchor;
    size_t expanded_before;
    size_t height = 1;
    const Node* key = nullptr;  // awaits its value
  };

  Node& make(Node::Kind kind, const YAML::Mark& mark, const std::string& tag = "?") {
    const Place place{&source_, std::min<size_t>(mark.pos, source_.text.size())};
    if (tag.size() > 1 && !tag.starts_with("tag:yaml.org,2002:")) {
      problems_.report(place, "unknown tag {}: put a value that starts with ! in quotes", quote(tag));
    }
    return nodes_.emplace_back(Node{.kind = kind, .place = place});
  }

  void check_depth(size_t below, const YAML::Mark& mark) const {
    if (open_.size() + below <= kMaxDepth) return;
    throw ParseError(mark, fmt::format("nested deeper than the limit of {} levels", kMaxDepth));
  }

  void open(Node& node, const YAML::Mark& mark, YAML::anchor_t anchor) {
    check_depth(1, mark);
    open_.push_back({&node, mark, anchor, expanded_});
  }

  void close() {
    const Open done = open_.back();
    open_.pop_back();
    const size_t contents = expanded_ - done.expanded_before;
    expanded_ = done.expanded_before;
    add({done.node, kValueSize + contents, done.height}, done.mark, done.anchor);
  }

  void add(Built built, const YAML::Mark& mark, YAML::anchor_t anchor) {
    check_depth(built.height, mark);
    expanded_ += built.size;
    if (expanded_ > kMaxExpandedSize) {
      throw ParseError(mark, fmt::format("aliases expand the configuration past the limit of {}MiB",
                                         kMaxExpandedSize >> 20));
    }
    if (anchor != YAML::NullAnchor) anchors_[anchor] = built;
    if (open_.empty()) return add_document(*built.node, mark);
    Open& parent = open_.back();
    parent.height = std::max(parent.height, built.height + 1);
    if (parent.node->kind == Node::Kind::list) {
      parent.node->items.push_back(built.node);
    } else if (parent.key == nullptr) {
      parent.key = built.node;
    } else {
      parent.node->entries.push_back({std::exchange(parent.key, nullptr), built.node});
    }
  }

  void add_document(const Node& node, const YAML::Mark& mark) {
    if (root_ == nullptr || root_->kind == Node::Kind::empty) {
      root_ = &node;
    } else if (node.kind != Node::Kind::empty) {
      throw ParseError(mark, "a second YAML document starts here; a file holds only one");
    }
  }

  // Drops bad and repeated keys, and puts the entries that `<<` brings where it stands.
  void resolve_keys(Node& map) {
    std::unordered_map<std::string_view, const Node*> keys;
    std::vector<Node::Entry> own;
    for (const Node::Entry& entry : std::exchange(map.entries, {})) {
      const Node& key = *entry.key;
      if (key.kind != Node::Kind::scalar) {
        problems_.add(key.place, "a key must be text; put a value that starts with [ or { in quotes");
      } else if (const auto [first, fresh] = keys.emplace(key.text, &key); fresh) {
        own.push_back(entry);
      } else if (!problems_.full()) {
        problems_.report(key.place, "duplicate key {}, first given on line {}; {}", quote(key.text),
                         first->second->place.line(),
                         is_merge(key) ? "write <<: [*first, *second]" : "remove or rename one");
      }
    }
    for (const Node::Entry& entry : own) {
      if (!is_merge(*entry.key)) {
        map.entries.push_back(entry);
        continue;
      }
      for (const Node* base : entry.value->one_or_many()) {
        if (base->kind != Node::Kind::map) {
          problems_.add(entry.key->place, "<< merges mappings only, as in <<: *defaults");
        }
        for (const Node::Entry& merged : base->entries) {
          if (keys.emplace(merged.key->text, merged.key).second) map.entries.push_back(merged);
        }
      }
    }
  }

  const Source& source_;
  std::deque<Node>& nodes_;
  size_t& expanded_;
  Problems& problems_;
  std::vector<Open> open_;
  std::unordered_map<YAML::anchor_t, Built> anchors_;
  const Node* root_ = nullptr;
  int last_start_ = -1;
};

}  // namespace

const Node* Node::find(std::string_view key) const {
  for (const Entry& entry : entries) {
    if (entry.key->text == key) return entry.value;
  }
  return nullptr;
}

Place Node::place_of(std::string_view key) const {
  for (const Entry& entry : entries) {
    if (entry.key->text == key) return entry.key->place;
  }
  return place;
}

std::vector<const Node*> Node::one_or_many() const { return kind == Kind::list ? items : std::vector{this}; }

bool Documents::exhausted() const { return bytes_ > kMaxTotalSize || expanded_ > kMaxExpandedSize; }

const Node* Documents::parse(Source source, Problems& problems) {
  const Source& kept = sources_.emplace_back(std::move(source));
  bytes_ += kept.text.size();
  if (bytes_ > kMaxTotalSize) {
    problems.report({&kept}, "the files together are larger than the limit of {}MiB", kMaxTotalSize >> 20);
    return nullptr;
  }
  if (!check_yaml_text(kept, problems)) return nullptr;
  // Without a comment after it, yaml-cpp lets a final newline close an open quote.
  std::istringstream stream(kept.text + (kept.text.ends_with('\n') ? "#" : ""));
  Builder builder(kept, nodes_, expanded_, problems);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& failure) {
    const Place place{&kept, std::min<size_t>(failure.mark.pos, kept.text.size())};
    if (dynamic_cast<const ParseError*>(&failure)) {
      problems.add(place, failure.msg);
    } else {
      problems.report(place, "not valid YAML: {}{}", failure.msg, yaml_advice(failure.msg, place));
    }
    return nullptr;
  }
  return builder.root() ? builder.root() : &nodes_.emplace_back(Node{.place = {&kept}});
}

}  // namespace kume::config
