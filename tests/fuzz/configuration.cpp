// The configuration file, and the small languages inside it.
#include <algorithm>
#include <cstring>
#include <set>

#include "config/cron.h"
#include "config/dotenv.h"
#include "config/globs.h"
#include "config/load.h"
#include "config/shell_line.h"
#include "config/templates.h"
#include "config/text.h"
#include "config/units.h"
#include "config/url.h"
#include "proxy/certificates.h"
#include "proxy/haproxy_config.h"
#include "runtime/sensors/watched_paths.h"
#include "targets.h"

namespace kume::fuzz {
namespace {

using namespace config;
using namespace std::chrono_literals;

const Environment kEnvironment = {{"EMPTY", ""}, {"NAME", "a $b 'c' |"}, {"NUMBER", "8000"}};

const std::string* look_up(const std::string& name) {
  const auto found = kEnvironment.find(name);
  return found == kEnvironment.end() ? nullptr : &found->second;
}

std::string in_quotes(std::string_view text) {
  return '"' + replace_all(replace_all(replace_all(text, "\\", "\\\\"), "\"", "\\\""), "$", "\\$") + '"';
}

void check_service(const Service& service, const std::set<std::string>& earlier) {
  const Policy& policy = service.policy;
  require(service.name.find('/') == std::string::npos && !service.name.starts_with('.') &&
              !service.name.empty() && !earlier.contains(service.name),
          "a name is unique, and safe for a file", service.name);
  for (const std::string& name : policy.depends_on) require(earlier.contains(name), "dependencies go first");
  for (const std::string& name : policy.after) require(earlier.contains(name), "those in `after` go first");
  require(policy.workers >= 0 && policy.workers <= kMaxWorkers, "workers are within the limit");
  require(policy.backoff.min > 0s && policy.backoff.min <= policy.backoff.max, "back-off has a range");
  require(policy.schedule.empty() || next_run(policy.schedule, {}), "a schedule is valid");
  require(service.logs.dir.starts_with('/'), "paths are absolute", service.logs.dir);
  require(survives_handover(service), "the next supervisor reads the same settings");
  require(policy.batch.amount > 0, "a rollout gets on");
  if (const auto& limits = service.process.resources)
    require(limits->millicores >= 0 && limits->tasks >= 0, "a cgroup's limits have not overflowed");
}

void check_proxy(const std::vector<Service>& services) {
  std::vector<Service> renamed = services;
  for (Service& service : renamed) {
    for (Listen& listen : service.process.listen) {
      for (std::string& host : listen.hosts) host = host.starts_with('*') ? "*.a" : "a";
      if (listen.acme_challenge) listen.acme_challenge = Address{"127.0.0.1", 1};
    }
  }
  const auto syntax = [](const std::vector<Service>& of) {
    std::string text = proxy::haproxy_config(proxy::sites_of(of), {.max_connections = 1000});
    require(is_printable(text), "HAProxy's file is printable", text);
    return std::ranges::count_if(text, [](char c) { return std::strchr("#'\"\\$", c) != nullptr; });
  };
  require(syntax(services) == syntax(renamed), "no setting becomes syntax in HAProxy's file");
}

// The glob is tried on its own text, as a path.
void check_glob_use(const std::string& glob) {
  using Match = runtime::WatchedPaths::Match;
  const auto valid = check_glob(glob);
  if (!valid || glob.find('\0') != glob.npos) return;
  const std::vector<std::string> expanded = *expand_braces(glob);
  require(!expanded.empty() && expanded.size() <= 256, "a glob has a bounded number of alternatives");
  // Others could lead out of the directory, where their symlinks would be looked up.
  const auto is_inside = [](const std::string& each) {
    return !each.starts_with('/') && !each.starts_with("!/") && each.find("..") == each.npos;
  };
  if (!std::ranges::all_of(expanded, is_inside)) return;
  const runtime::WatchedPaths paths(scratch(), {glob}, {});
  std::string path = scratch();
  bool reached = true;
  for (const std::string_view part : split(expanded.back(), '/')) {
    if (part.empty() || part == ".") continue;
    const Match match = paths.match(path.append("/").append(part));
    require(reached || match != Match::yes, "a watched file is in directories that are watched", path);
    reached = reached && match != Match::no;
  }
}

void check_url(std::string_view text) {
  const auto url = parse_notify_url(text);
  if (!url) return;
  const std::string sent = url->authority + url->target;
  require(is_printable(sent) && sent.find_first_of(" \n#") == sent.npos, "a URL stays in its request", sent);
  require(url->port > 0 && lower(url->authority).find(url->host) <= 1, "a URL has a host and a port");
  require(url->mail || url->tls || url->is_loopback(), "no alert crosses the network in the clear");
}

void check_pem(std::string_view text) {
  const std::string blocks = proxy::pem_blocks(text);
  require(blocks.size() <= text.size() + 1, "a certificate does not grow", blocks);
  require(is_printable(blocks) && blocks.find("\n\n") == blocks.npos && blocks.find(';') == blocks.npos,
          "no certificate ends HAProxy's command", blocks);
}

void check_shell_line(std::string_view line) {
  const std::string changed = exec_last_command(line);
  const size_t kept = std::ranges::mismatch(line, changed).in1 - line.begin();
  require(changed.size() >= line.size() && changed.ends_with(line.substr(kept)),
          "a shell line is added to in one place at most", changed);
}

}  // namespace

void configuration(std::string_view input) {
  const auto source = as_source(input, "kume.yaml");
  if (!source) return;
  const auto loaded = load_text(source->path, source->text, {kEnvironment, "/bin", "/state"});
  if (!loaded) {
    const std::string& message = loaded.error().message;
    require(message.starts_with(directory_of(source->path)), "an error names its place", message);
    return require(is_printable(message), "an error is printable", message);
  }
  std::set<std::string> earlier;
  for (const Service& service : loaded->services) {
    check_service(service, earlier);
    earlier.insert(service.name);
  }
  require(!earlier.empty(), "there is a service");
  check_proxy(loaded->services);
}

void env_file(std::string_view input) {
  auto source = as_source(input, "app.env");
  if (!source) return;
  Environment first;
  Problems problems;
  parse_dotenv(*source, kEnvironment, first, problems);
  if (!problems.empty()) return require(is_printable(problems.error().message), "an error is printable");

  source->text.clear();
  for (const auto& [name, value] : first) source->text += name + "=" + in_quotes(value) + "\n";
  Environment second;
  parse_dotenv(*source, {}, second, problems);
  require(problems.empty() && first == second, "quoted values read back the same", source->text);
}

void command(std::string_view input) {
  const auto expanded = substitute(literal(input), look_up);
  require(expanded && *expanded == input, "literal text expands to itself");
  const auto whole = substitute(input, look_up);
  if (whole && input.find_first_of("\"\\") == input.npos) {
    const auto one = split_command(fmt::format("\"{}\"", input), look_up);
    require(one && *one == std::vector{*whole}, "in quotes, no value is taken for syntax");
  }

  const auto words = split_command(input, look_up);
  if (!words) return;
  std::string line;
  for (const std::string& word : *words) line += in_quotes(word) + " ";
  const auto again = split_command(line, look_up);
  require(again && *again == *words, "quoted words split the same", line);
}

void cron(std::string_view input) {
  // An hour before the clocks go forward, and two before they go back.
  for (const time_t start : {1806192000, 1824937200}) {
    WallTime after = WallClock::from_time_t(start);
    for (int run = 0; run < 3; ++run) {
      const auto next = next_run(input, after);
      if (!next) return require(run == 0, "a schedule that runs once runs again");
      require(*next > after && next->time_since_epoch() % 1min == 0s, "a run is at a whole minute, later");
      for (const WallTime between : {after + (*next - after) / 2, *next - 1s}) {
        require(*next_run(input, between) == *next, "asking again before the run changes nothing");
      }
      after = *next;
    }
  }
}

void values(std::string_view input) {
  check_glob_use(std::string(input));
  check_url(input);
  check_pem(input);
  check_shell_line(input);
  if (const auto duration = parse_duration(input)) {
    const auto shown = parse_duration(duration_text(*duration));
    require(shown && std::chrono::abs(*shown - *duration) <= *duration / 16 + 50us,
            "a duration is shown nearly as it is", duration_text(*duration));
  }
  if (const auto size = parse_size(input); size && *size < 999'000'000'000'000) {
    const auto shown = parse_size(size_text(*size));
    require(shown && std::max(*shown, *size) - std::min(*shown, *size) <= *size / 16,
            "a size is shown nearly as it is", size_text(*size));
  }
  if (const auto signal = parse_signal(input)) {
    const auto named = parse_signal(signal_name(*signal));
    require(named && *named == *signal, "a signal's name reads back", signal_name(*signal));
  }
  if (const auto address = parse_address(input)) {
    const auto shown = parse_address(address->text());
    require(shown && *shown == *address, "an address reads back", address->text());
  }
}

}  // namespace kume::fuzz
