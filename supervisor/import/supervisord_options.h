#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "import/ini.h"
#include "import/python_text.h"

namespace kume::importer {

// Reads one section of a supervisord file, and remembers which of its keys were asked for. A value that is
// invalid is reported and then counts as absent.
class Options {
 public:
  Options(const Ini& ini, const IniSection& section, config::Problems& problems);

  // What %(NAME)s stands for, as marked text. Any other ENV_NAME stays a variable.
  std::map<std::string, std::string> names;
  // The values of `process_num`. If there are several, ${KUME_WORKER} stands for them.
  std::vector<int64_t> process_numbers;
  // Set if no template with ${KUME_WORKER} gives exactly those values.
  bool inexact = false;
  // Variables that Kume sets itself for this program, so that the supervisor's value must be written out.
  std::set<std::string> shadowed;
  std::vector<std::string> notes;

  std::optional<std::string> text(const std::string& key);  // marked
  // These take a variable's value from the importer's own environment, and note that.
  std::optional<std::string> known_text(const std::string& key);
  int64_t number(const std::string& key, int64_t fallback, int64_t least = 0, int64_t most = 1'000'000'000);
  bool flag(const std::string& key, bool fallback);
  Pairs environment();  // also adds its variables to `names`

  // The variable's value in the importer's environment, if it holds any of these characters. That is noted.
  std::optional<std::string> value_holding(const std::string& variable, std::string_view characters);

  bool has(const std::string& key) const { return ini_.find(section_, key) != nullptr; }
  void accept(const std::string& key) { used_.insert(key); }
  std::vector<std::string> unused() const;
  void report(const std::string& key, std::string_view message);

 private:
  Result<std::optional<std::string>> value_of(const std::string& name, Conversion conversion,
                                              const Option& option);
  Result<std::string> present_value(const std::string& variable);
  std::string process_number(Conversion conversion);

  const Ini& ini_;
  const IniSection& section_;
  config::Problems& problems_;
  std::set<std::string> used_;
};

}  // namespace kume::importer
