#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "import/import.h"

// The services that an importer has translated, and how they are written out as a kume.yaml.
namespace kume::importer {

// Keys with their values, in order.
using Pairs = std::vector<std::pair<std::string, std::string>>;

// Replaces the key's value where it stands, or adds the key at the end.
void put(Pairs& pairs, std::string_view key, std::string value);

// Each key once, where it first stands, with its last value.
Pairs last_of_each(Pairs pairs);

// Each of these gives the YAML for a value. Text goes in as a template, so with `$` already doubled.
std::string scalar(std::string_view text);
std::string list(const std::vector<std::string>& items);
std::string inline_map(const Pairs& yaml_values);
std::string block_map(const Pairs& texts);
// One string if no word needs quotes, else a list.
std::string command(const std::vector<std::string>& words);

// The template that gives `values[slot]` to each worker, if there is one: 8000, 8001 is 800${KUME_WORKER}.
// What it returns is the part before the variable.
std::optional<std::string> prefix_of_slots(const std::vector<std::string>& values);

inline constexpr std::string_view kJobAdvice =
    "if this is a job that ends by itself, add \"type: oneshot\", or `restart` takes its end for a failure";

struct Service {
  std::string name;
  Pairs settings;  // the values are YAML
  std::vector<std::string> notes;

  void set(std::string_view key, std::string yaml) { put(settings, key, std::move(yaml)); }
  void note(std::string text);  // once
};

class Plan {
 public:
  // Gives the service a name that is valid and free, and returns that.
  std::string add(Service service);
  void note(std::string text);  // once
  bool empty() const { return services_.empty(); }
  size_t size() const { return services_.size(); }

  // Shortens the paths of a file that is to be saved in `dir`, so that it can move with that.
  void make_relative_to(const std::string& dir);

  // An empty path gives no heading.
  Imported render(const std::string& source_path) const;

 private:
  Pairs common_settings() const;

  std::vector<Service> services_;
  std::map<std::string, size_t> names_;  // each with the number of its copies
  std::vector<std::string> notes_;
  std::set<std::string> noted_;
};

// `path` from `base`, with `..` resolved in the text, as supervisord and PM2 do it.
std::string normal_path(const std::string& base, const std::string& path);

}  // namespace kume::importer
