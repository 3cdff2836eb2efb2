#include <algorithm>

#include "config/load.h"
#include "config/text.h"
#include "import/formats.h"
#include "import/supervisord_program.h"

namespace kume::importer {
namespace {

using namespace config;

// Keeps the output from growing with the square of the programs.
constexpr size_t kMostAwaited = 32;

// What supervisord starts and stops as one: a [group], or a program that is in none.
struct Group {
  int64_t priority = 0;
  std::vector<Program> programs;
};

// The names that the services of the next priority wait for.
class Tiers {
 public:
  explicit Tiers(std::vector<std::string> before = {}) : previous_(std::move(before)) {}

  const std::vector<std::string>& enter(int64_t priority) {
    if (std::exchange(priority_, priority) != priority && !current_.empty())
      previous_ = std::exchange(current_, {});
    return previous_;
  }
  void add(const std::string& name) {
    if (current_.size() < kMostAwaited) current_.push_back(name);
  }

 private:
  int64_t priority_ = 0;
  std::vector<std::string> previous_;
  std::vector<std::string> current_;
};

class Translator {
 public:
  Result<Plan> run(Source source) {
    const std::string path = source.path;
    home_ = inherited_.dir = directory_of(path);
    ini_.read(std::move(source), problems_);
    if (const IniSection* section = ini_.section("include")) read_includes(*section);
    if (const IniSection* section = ini_.section("supervisord")) read_globals(*section);
    for (const IniSection& section : ini_.sections()) {
      if (section.name.starts_with("group:")) read_group(section);
    }
    for (const IniSection& section : ini_.sections()) {
      if (is_program(section) && !grouped_.contains(&section)) {
        Program program = read_program(section, name_of(section));
        groups_.push_back({program.priority, {std::move(program)}});
      } else if (!is_program(section)) {
        note_section(section);
      }
    }
    if (!problems_.empty()) return problems_.error();
    if (groups_.empty()) {
      return error("{} names no program to run: {}", path,
                   unmatched_.empty() ? "as a supervisord file, it needs a [program:NAME]"
                                      : "in its [include], no file matches " + join(unmatched_, " or "));
    }
    add_in_order();
    return std::move(plan_);
  }

 private:
  static bool is_program(const IniSection& section) {
    return section.name.starts_with("program:") || section.name.starts_with("fcgi-program:");
  }
  static std::string name_of(const IniSection& section) {
    return std::string(trim(std::string_view(section.name).substr(section.name.find(':') + 1)));
  }

  void finish(Options& options, const IniSection& section) {
    for (std::string& note : options.notes) plan_.note(std::move(note));
    if (const auto keys = options.unused(); !keys.empty()) {
      plan_.note(fmt::format("[{}]: no equivalent for {}", section.name, join(keys, ", ")));
    }
  }

  void read_includes(const IniSection& section) {
    Options options(ini_, section, problems_);
    std::string patterns = options.known_text("files").value_or("");
    std::replace_if(patterns.begin(), patterns.end(), [](char c) { return c == '\n' || c == '\t'; }, ' ');
    finish(options, section);
    for (const std::string_view pattern : split(patterns, ' ')) {
      if (pattern.empty()) continue;
      if (const Result<> done = include(pattern); !done) options.report("files", done.error().message);
    }
  }

  Result<> include(std::string_view pattern) {
    const std::vector<std::string> paths = KUME_TRY(matching_files(home_, pattern));
    if (paths.empty())
      plan_.note("[include]: no file matches " + unmatched_.emplace_back(path_from(home_, pattern)));
    for (const std::string& path : paths) {
      Source source = KUME_TRY(read_source(path));
      source.path = normal_path("/", path);
      ini_.read(std::move(source), problems_);
    }
    return {};
  }

  void read_globals(const IniSection& section) {
    Options options(ini_, section, problems_);
    // supervisord takes on its directory and umask only as it goes into the background.
    if (!options.flag("nodaemon", false)) {
      if (const auto dir = options.known_text("directory")) inherited_.dir = path_from(home_, *dir);
      inherited_.umask = options.text("umask").value_or("");
    }
    inherited_.user = options.text("user").value_or("");
    if (inherited_.user == "root" || inherited_.user == "0") inherited_.user.clear();
    inherited_.open_files = options.number("minfds", 0);
    const auto has_user = [](const IniSection& other) { return other.options.contains("user"); };
    if (std::any_of(ini_.sections().begin(), ini_.sections().end(), has_user))
      options.shadowed = kUserVariables;
    inherited_.environment = options.environment();
    finish(options, section);
  }

  void read_group(const IniSection& section) {
    Options options(ini_, section, problems_);
    Group group{.priority = options.number("priority", 999, INT64_MIN, INT64_MAX)};
    const std::string members = options.known_text("programs").value_or("");
    std::vector<std::string> names;
    for (const std::string_view member : split(members, ',')) {
      const std::string name(trim(member));
      if (name.empty()) continue;
      const IniSection* program = ini_.section("program:" + name);
      if (program == nullptr) program = ini_.section("fcgi-program:" + name);
      if (program == nullptr) {
        options.report("programs", fmt::format("there is no [program:{}]", name));
        continue;
      }
      grouped_.insert(program);
      group.programs.push_back(read_program(*program, name_of(section)));
      names.push_back(name);
    }
    plan_.note(fmt::format("[{}]: there are no groups; name its services, as in `supervisor restart {}`",
                           section.name, join(names, " ")));
    finish(options, section);
    groups_.push_back(std::move(group));
  }

  Program read_program(const IniSection& section, const std::string& group) {
    if (services_ > kMaxServices) return {};
    const Options options(ini_, section, problems_);
    if (!options.has("directory") && inherited_.dir == home_) {
      plan_.note("a program with no directory ran wherever supervisord was started; here it gets " + home_);
    }
    if (options.has("priority")) {
      plan_.note(
          "priority became the order of the services and `after`, so each waits until the lower priority has "
          "run for its startsecs or has failed; remove `after` where the order is of no matter");
    }
    if (options.has("user") || !inherited_.user.empty()) {
      plan_.note("under `user`, HOME, USER and LOGNAME become that user's, unless `env` sets them");
    }
    Program program = translate_program(options, name_of(section), group, section.name[0] == 'f', inherited_);
    services_ += program.services.size();
    if (services_ > kMaxServices)
      problems_.report(section.place, "more services than the limit of {}", kMaxServices);
    return program;
  }

  void note_section(const IniSection& section) {
    const std::string kind = section.name.substr(0, section.name.find(':'));
    if (kind == "supervisord" || kind == "include" || kind == "group" || kind == "DEFAULT") return;
    std::string advice = "it is no section that supervisord runs";
    if (kind == "eventlistener") {
      const Option* command = ini_.find(section, "command");
      advice = fmt::format(
          "{} is not run; see the keys essential, health and max_memory, and hooks, whose events gave_up and "
          "crash stand for PROCESS_STATE_FATAL and PROCESS_STATE_EXITED",
          quote(command ? command->value : ""));
    } else if (kind == "inet_http_server") {
      advice = "set status.listen for a dashboard";
    } else if (kind == "unix_http_server") {
      advice =
          "the control socket needs no setting; control.group shares it, and SUPERVISOR_SERVER_URL is unset";
    } else if (kind == "supervisorctl" || kind == "rpcinterface" || kind == "ctlplugin") {
      advice = "`supervisor` takes the commands itself";
    }
    plan_.note(fmt::format("[{}] has no equivalent: {}", section.name, advice));
  }

  // Each service starts after those of the nearest lower priority, in its group or else before it.
  void add_in_order() {
    const auto by_priority = [](const auto& a, const auto& b) { return a.priority < b.priority; };
    std::stable_sort(groups_.begin(), groups_.end(), by_priority);
    Tiers outer;
    for (Group& group : groups_) {
      std::stable_sort(group.programs.begin(), group.programs.end(), by_priority);
      Tiers inner(outer.enter(group.priority));
      for (Program& program : group.programs) {
        const std::vector<std::string>& before = inner.enter(program.priority);
        if (before.size() == kMostAwaited) {
          plan_.note(fmt::format("`after` names at most {} services of one priority", kMostAwaited));
        }
        for (Service& service : program.services) {
          if (!before.empty()) service.settings.emplace(service.settings.end() - 1, "after", list(before));
          const std::string name = plan_.add(std::move(service));
          if (!program.autostarts) continue;
          inner.add(name);
          outer.add(name);
        }
      }
    }
  }

  Problems problems_;
  Ini ini_;
  std::string home_;
  std::vector<std::string> unmatched_;  // patterns of [include]
  Inherited inherited_;
  std::set<const IniSection*> grouped_;
  std::vector<Group> groups_;
  size_t services_ = 0;
  Plan plan_;
};

}  // namespace

Result<Plan> from_supervisord(Source source) { return Translator().run(std::move(source)); }

}  // namespace kume::importer
