#pragma once

#include <boost/json/value.hpp>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "import/plan.h"

namespace kume::importer {

// Reads one app of a PM2 file, and remembers which of its keys were asked for. An invalid value is added
// to `errors` and then counts as absent.
class App {
 public:
  using Names = std::initializer_list<const char*>;  // a key and its aliases

  explicit App(const boost::json::object& keys) : keys_(keys) {}

  std::vector<std::string> errors;

  const boost::json::value* find(Names names);
  std::string text(Names names);
  bool flag(const char* name, bool fallback);
  std::optional<int64_t> number(const char* name, int64_t least = 0);
  std::optional<int64_t> milliseconds(const char* name);
  std::vector<std::string> words(Names names);
  Pairs variables(const std::string& name);  // the values are templates

  // Keys that nothing asked for, but for those that only switch something off.
  std::vector<std::string> unused() const;

 private:
  void refuse(const char* name, std::string_view wanted);

  const boost::json::object& keys_;
  std::set<std::string> used_;
};

}  // namespace kume::importer
