#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "config/source.h"

namespace kume::importer {

// A systemd unit's settings, whatever their section. It remembers which of them were asked for.
class UnitFile {
 public:
  // Reads the unit, and the drop-ins in the folder beside it.
  static Result<UnitFile> read(const config::Source& source);

  // Every value since the last empty one, which resets a setting. %n and its like are filled in.
  std::vector<std::string> all(const std::string& key);
  // The last of those, or empty.
  std::string last(const std::string& key);

  std::vector<std::string> unused() const;
  const std::set<std::string>& unknown_specifiers() const { return unknown_specifiers_; }

 private:
  Result<> add(const config::Source& source);
  std::string fill_specifiers(std::string_view text);

  std::string name_;  // of the file
  std::map<std::string, std::vector<std::string>> values_;
  std::set<std::string> used_;
  std::set<std::string> unknown_specifiers_;
};

// Splits a value at blanks, with systemd's quotes and backslashes.
Result<std::vector<std::string>> unit_words(std::string_view value);

}  // namespace kume::importer
