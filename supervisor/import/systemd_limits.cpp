#include "import/systemd_limits.h"

#include <charconv>

#include "common/file.h"
#include "config/templates.h"
#include "config/text.h"
#include "config/units.h"

namespace kume::importer {
namespace {

using namespace config;

// systemd's K, M, G and T are powers of 1024.
std::string size_of(const std::string& value) {
  const std::string text =
      std::string_view("KMGT").find(value.back()) != std::string_view::npos ? value + "iB" : value;
  return parse_size(text) ? text : "";
}

std::string cores_of(const std::string& value) {
  double percent = 0;
  const char* sign = &value.back();
  return *sign == '%' && std::from_chars(value.data(), sign, percent).ptr == sign && percent >= 1
             ? fmt::format("{:g}", percent / 100)
             : "";
}

}  // namespace

void set_resources(UnitFile& unit, Service& service) {
  Pairs resources;
  const auto take = [&](const char* theirs, const char* ours, std::string (*convert)(const std::string&)) {
    const std::string value = unit.last(theirs);
    if (value.empty() || value == "infinity") return;
    const std::string amount = convert(value);
    if (!amount.empty()) return put(resources, ours, amount);
    service.note(fmt::format("{}={} is left out: set resources.{} to a fixed amount", theirs, value, ours));
  };
  take("MemoryLimit", "memory", size_of);
  take("MemoryMax", "memory", size_of);
  take("CPUQuota", "cpu", cores_of);
  take("TasksMax", "tasks", [](const std::string& value) { return to_integer(value) > 0 ? value : ""; });
  if (!resources.empty()) service.set("resources", inline_map(resources));
}

void set_sandbox(UnitFile& unit, Service& service) {
  const std::string protection = unit.last("ProtectSystem");
  if (protection != "strict") {
    const Result<bool> partial = parse_boolean(protection);
    if (protection == "full" || (partial && *partial))
      service.note(fmt::format(
          "ProtectSystem={} is left out: add `sandbox`, which is stricter, and list what it writes",
          protection));
    return;
  }
  std::vector<std::string> writable;
  for (const auto& [key, base] : Pairs{{"ReadWritePaths", ""},
                                       {"ReadWriteDirectories", ""},
                                       {"StateDirectory", "/var/lib/"},
                                       {"CacheDirectory", "/var/cache/"},
                                       {"LogsDirectory", "/var/log/"},
                                       {"RuntimeDirectory", "/run/"}}) {
    for (const std::string& value : unit.all(key)) {
      const auto words = unit_words(value);
      if (!words) service.note(fmt::format("{} is left out: {}", key, words.error().message));
      for (const std::string& word : words ? *words : std::vector<std::string>()) {
        const std::string path = base.empty()
                                     ? word.substr(std::min(word.find_first_not_of("-+"), word.size()))
                                     : base + word.substr(0, word.find(':'));
        if (word.starts_with('-') && !path_exists(path)) {
          service.note(path + " is left out, as it does not exist and a writable path must");
        } else {
          writable.push_back(literal(path));
        }
      }
      if (!base.empty()) service.note(fmt::format("Kume does not create the {} in {}", key, base));
    }
  }
  service.set("sandbox", writable.empty() ? "true" : "{writable: " + list(writable) + "}");
  unit.all("NoNewPrivileges");
  if (const Result<bool> own = parse_boolean(unit.last("PrivateTmp")); own && *own)
    service.note("PrivateTmp became a $TMPDIR of its own; /tmp itself is not writable");
}

}  // namespace kume::importer
