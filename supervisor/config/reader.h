#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "config/document.h"
#include "config/load.h"

namespace kume::config {

struct EnvFiles {
  Environment values;
  std::vector<Result<>> outcomes;  // of opening each file
};
// By their paths, so that services which share their env files read them once.
using EnvFileCache = std::map<std::vector<std::string>, EnvFiles>;

inline const Environment kNoVariables;

// The context for reading one value: the variables in scope, the key's name, and where errors go.
struct Reader {
  const Host& host;
  Problems& problems;
  Problems& warnings;
  EnvFileCache& env_files;
  Environment provided;                      // the KUME_* variables that are known at load
  const Environment* files = &kNoVariables;  // from the service's env files
  std::string owner;                         // such as `service "web"`; empty at the top level
  std::string key;  // the path to the value within its owner, such as `health.interval`

  // A scalar as typed.
  Result<std::string> typed(const Node& node) const;
  // A scalar with its ${VAR} expanded.
  Result<std::string> expanded(const Node& node) const;
  // The same, which must not be empty, without blanks around it.
  Result<std::string> word(const Node& node) const;

  // Adds a problem that names the key and its owner.
  void report(Place place, std::string_view message);
  // Adds warnings in the same way.
  void warn(Place place, const std::vector<std::string>& messages) const;
  template <class T>
  bool check(Place place, const Result<T>& result) {
    if (!result) report(place, result.error().message);
    return static_cast<bool>(result);
  }
  // ` in "health" of service "web"`, or as much of it as applies.
  std::string location() const;
};

// Extends the reader's key for as long as it lives.
class KeyScope {
 public:
  KeyScope(Reader& reader, std::string_view key);
  ~KeyScope() { reader_.key.resize(length_); }
  KeyScope(const KeyScope&) = delete;
  KeyScope& operator=(const KeyScope&) = delete;

 private:
  Reader& reader_;
  size_t length_;
};

// `expected WHAT, not a list`, and so on.
Error expected(std::string_view what, const Node& found);

// The directory of the file that holds the node.
std::string source_directory(const Node& node);

// An error for a path that starts with `~`, which only a shell expands.
Result<> refuse_tilde(std::string_view path);

}  // namespace kume::config
