#include "options.h"

#include <getopt.h>

#include <functional>
#include <vector>

#include "common/environment.h"

namespace kume {
namespace {

using Setter = std::function<Result<>(std::string_view)>;

struct Flag {
  const char* name;
  std::string_view argument;
  std::string_view help;
  Setter set;
};

template <class Target>
Setter number(Target& target, uint64_t least, uint64_t most) {
  return [&target, least, most](std::string_view text) -> Result<> {
    const auto value = whole_number(text);
    if (!value || *value < least || *value > most) {
      return error("\"{}\" is not a whole number from {} to {}", text, least, most);
    }
    const uint64_t checked = *value;
    target = checked;
    return {};
  };
}

Setter duration(Duration& target) {
  return [&target](std::string_view text) -> Result<> {
    static constexpr std::pair<std::string_view, int64_t> kUnits[] = {
        {"ms", 1}, {"s", 1000}, {"m", 60'000}, {"h", 3'600'000}, {"d", 86'400'000}};
    constexpr uint64_t kYearMs = uint64_t{365} * 86'400'000;
    for (const auto& [unit, ms] : kUnits) {
      if (!text.ends_with(unit)) continue;
      const auto count = whole_number(text.substr(0, text.size() - unit.size()));
      if (!count || *count == 0 || *count > kYearMs / ms) continue;
      target = std::chrono::milliseconds(*count * ms);
      return {};
    }
    return error("\"{}\" is not a time from 1ms to 365d: write a whole number and ms, s, m, h or d", text);
  };
}

std::vector<Flag> flags_of(Options& options) {
  return {
      {"listen", "ADDRESS", "PORT, HOST:PORT or unix:PATH, unless sockets are passed (127.0.0.1:8430)",
       [&options](std::string_view text) -> Result<> {
         options.listen = KUME_TRY(parse_address(text));
         return {};
       }},
      {"pool-threads", "N", "threads for scrypt (4)", number(options.pool_threads, 1, 256)},
      {"pool-queue", "N", "jobs that may wait for a thread (8 for each thread)",
       number(options.pool_queue, 0, 65536)},
      {"request-timeout", "TIME", "for a client to send a whole request (10s)",
       duration(options.timeouts.request)},
      {"idle-timeout", "TIME", "between the requests of a connection (75s)", duration(options.timeouts.idle)},
      {"drain-grace", "TIME", "the same, after SIGTERM (20s)", duration(options.timeouts.idle_in_drain)},
      {"store", "LOCATION", "sqlite:PATH or a redis:// URL ($ODUNC_STORE, or a file in $KUME_STATE_DIR)",
       [&options](std::string_view text) -> Result<> {
         if (text.empty()) return error("the location is empty");
         options.store = text;
         return {};
       }},
      {"store-timeout", "TIME", "for one operation on the store (2s)", duration(options.store_timeout)},
      {"login-lifetime", "TIME", "of a token (12h)", duration(options.policy.login_lifetime)},
      {"hold-lifetime", "TIME", "of a reservation (15m)", duration(options.policy.hold_lifetime)},
      {"password-cost", "N", "new passwords are hashed with 2^N KiB of memory (14)",
       number(options.policy.password_cost, routes::kLeastPasswordCost, routes::kMostPasswordCost)},
      {"attempt-window", "TIME", "over which logins and registrations are counted (1m)",
       duration(options.policy.attempt_window)},
      {"member-attempts", "N", "failed logins of one client on one name in a window (10)",
       number(options.policy.member_attempts, 1, 1'000'000'000)},
      {"client-attempts", "N", "failed logins, and registrations, of one client in a window (120 each)",
       number(options.policy.client_attempts, 1, 1'000'000'000)},
      {"trusted-proxy", "NETWORK",
       "an address, ADDRESS/BITS or unix, whose X-Forwarded-For counts; repeatable",
       [&options](std::string_view text) { return options.policy.proxies.trust(text); }},
  };
}

std::string usage(const std::vector<Flag>& flags) {
  std::string text = "usage: worker [OPTION...]\nServes a library's lending service over HTTP.\n\n";
  for (const Flag& flag : flags) {
    text += fmt::format("  --{:<24}{}\n", fmt::format("{} {}", flag.name, flag.argument), flag.help);
  }
  return text + "  --help, --version\n";
}

}  // namespace

Result<Options> parse_options(int argc, char** argv) {
  constexpr int kFirstFlag = 256;
  Options options{.store = std::string(environment("ODUNC_STORE"))};
  const std::vector<Flag> flags = flags_of(options);
  std::vector<option> table{{"help", no_argument, nullptr, 'h'}, {"version", no_argument, nullptr, 'V'}};
  for (size_t index = 0; index < flags.size(); ++index) {
    table.push_back({flags[index].name, required_argument, nullptr, kFirstFlag + static_cast<int>(index)});
  }
  table.emplace_back();

  while (optind < argc) {
    // A value may hold a password, so errors quote the option's name alone.
    const std::string_view word = argv[optind];
    const std::string_view name = word.substr(0, word.find_first_of("=:"));
    const int found = ::getopt_long(argc, argv, "+:h", table.data(), nullptr);
    if (found == 'h') return Options{.text_to_print = usage(flags)};
    if (found == 'V') return Options{.text_to_print = "worker " KUME_VERSION "\n"};
    if (found == ':') return error("{} needs a value", name);
    if (found < kFirstFlag) return error("unknown option \"{}\"; see worker --help", name);
    const Flag& flag = flags[found - kFirstFlag];
    if (const Result<> set = flag.set(optarg); !set) return error("--{}: {}", flag.name, set.error().message);
  }
  return options;
}

}  // namespace kume
