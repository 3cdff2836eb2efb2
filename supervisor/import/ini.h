#pragma once

#include <deque>
#include <map>
#include <string>

#include "config/source.h"

// INI files, as supervisord's reader takes them.
namespace kume::importer {

struct Option {
  std::string value;
  config::Place place;
};

struct IniSection {
  std::string name;
  config::Place place;
  std::map<std::string, Option> options;  // by lower-case key
};

class Ini {
 public:
  // A section or key that is already known is extended or replaced.
  void read(config::Source source, config::Problems& problems);

  const std::deque<IniSection>& sections() const { return sections_; }
  const IniSection* section(const std::string& name) const;
  // The section's own option, or else that of [DEFAULT].
  const Option* find(const IniSection& section, const std::string& key) const;

 private:
  std::deque<config::Source> sources_;
  std::deque<IniSection> sections_;
  std::map<std::string, IniSection*> by_name_;
};

}  // namespace kume::importer
