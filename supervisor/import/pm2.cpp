#include <algorithm>

#include "config/load.h"
#include "config/templates.h"
#include "config/text.h"
#include "import/pm2_app.h"
#include "import/pm2_command.h"
#include "import/pm2_file.h"
#include "import/pm2_policy.h"
#include "os/self.h"

namespace kume::importer {
namespace {

using namespace config;
namespace json = boost::json;

std::string value_in(const Pairs& pairs, std::string_view key) {
  const auto found =
      std::find_if(pairs.begin(), pairs.end(), [&](const auto& pair) { return pair.first == key; });
  return found == pairs.end() ? "" : found->second;
}

// Returns the interpreter, if there is one.
std::string set_command(App& app, const std::string& script, const std::string& dir, Service& service) {
  std::string interpreter = app.text({"exec_interpreter", "interpreter"});
  std::vector<std::string> words = app.words({"node_args", "interpreterArgs", "interpreter_args"});
  const std::vector<std::string> arguments = app.words({"args"});
  if (script.find(' ') != std::string::npos) {
    if (!arguments.empty() || !words.empty() || (!interpreter.empty() && interpreter != "none")) {
      service.note("PM2 gives a script that holds a space to bash, so its args and interpreter are left out");
    }
    service.set("command", list({"bash", "-c", literal(script)}));
    return "";
  }
  if (script == "serve") service.note("PM2's own static file server has no equivalent: install a `serve`");
  const Launch launch = choose_launch(script, interpreter, dir, service);
  if (!launch.interpreter.empty()) {
    words.insert(words.begin(), launch.interpreter);
  } else if (!std::exchange(words, {}).empty()) {
    service.note("node_args is left out, as the script is run directly; NODE_OPTIONS in env can carry it");
  }
  words.push_back(launch.script);
  words.insert(words.end(), arguments.begin(), arguments.end());
  for (std::string& word : words) word = literal(word);
  service.set("command", command(words));
  return launch.interpreter;
}

// Returns their number, or 0 for one on each CPU.
int64_t set_workers(App& app, Service& service) {
  int64_t count =
      lower(app.text({"instances"})) == "max" ? 0 : app.number("instances", -kMaxWorkers).value_or(1);
  if (count > kMaxWorkers)
    app.errors.push_back(fmt::format("\"instances\" is above the limit of {}", kMaxWorkers));
  if (count < 0) {
    const int cpus = os::usable_cpus();
    service.note(fmt::format("instances: {} is counted from the {} CPUs of this machine", count, cpus));
    count = std::max<int64_t>(count + cpus, 1);
  }
  count = std::min<int64_t>(count, kMaxWorkers);
  if (count != 1) service.set("workers", count ? std::to_string(count) : "auto");
  return count;
}

// Apps often share one `env`, so a port goes only to the first that names it. PM2's reload overlaps the
// workers of a cluster, but a lone one that binds its own port cannot overlap.
void set_cluster_mode(const std::string& port, int64_t count, std::set<std::string>& ports,
                      Service& service) {
  const auto number = to_integer(port);
  const bool listens = number > 0 && number < 65536 && ports.insert(port).second;
  if (listens) {
    service.set("listen", port);
    service.note(
        fmt::format("cluster mode shares a socket, so `listen` is taken from PORT, on loopback; write "
                    "0.0.0.0:{} if other "
                    "machines must reach it",
                    port));
  } else {
    service.note(
        "cluster mode shares a socket that this file does not name: add \"listen: http://HOST:PORT\" with "
        "the address that the app binds (without http:// unless it speaks plain HTTP), or only one worker "
        "can have it");
  }
  if (listens || count != 1) service.set("overlap", "true");
}

// `filter_env` names what to leave out: one variable, or a list of parts of names. `inherit_env` names what
// to keep, so it gets the rest of the variables that are set now.
void set_inherited(App& app, Service& service) {
  const json::value* filter = app.find({"filter_env"});
  if (filter == nullptr || *filter == false) return;
  if (*filter == true)
    return service.note("PM2 takes no notice of filter_env: true; \"inherit_env: false\" does what it says");
  const std::vector<std::string> unwanted = app.words({"filter_env"});
  if (unwanted.empty()) return;
  std::vector<std::string> kept;
  for (const auto& variable : os::own_environment()) {
    const std::string& name = variable.first;
    const auto matches = [&](const std::string& part) {
      return filter->is_array() ? name.find(part) != std::string::npos : name == part;
    };
    if (is_variable_name(name) && std::ranges::none_of(unwanted, matches)) kept.push_back(name);
  }
  service.set("inherit_env", list(kept));
  service.note("filter_env became inherit_env, which names the other variables that were set at the import");
}

// `env_production` and its like apply only under `pm2 --env`. They are kept, but inactive.
void keep_other_environments(App& app, Service& service) {
  for (const std::string& key : app.unused()) {
    if (!key.starts_with("env_")) continue;
    if (!app.find({key.c_str()})->is_object()) {
      service.note(fmt::format("{} is left out, as PM2 does not read it{}", key,
                               key == "env_file" ? "; Kume's key env_file would" : ""));
      continue;
    }
    service.set("x-" + key, block_map(app.variables(key)));
    service.note(
        fmt::format("{0} is kept as x-{0}, which is ignored; if PM2 ran with --env {1}, give import that too",
                    key, key.substr(4)));
  }
}

// Adds one service, or one for each instance if a variable counts in a way that the slot cannot.
void add_instances(Service service, Pairs env, App& app, int64_t count, Plan& plan) {
  std::string instance = app.text({"instance_var"});
  if (instance.empty()) instance = "NODE_APP_INSTANCE";
  put(env, instance, "${KUME_WORKER}");
  const std::string counter = app.text({"increment_var"});
  std::vector<std::string> values;
  if (!counter.empty()) {
    const int64_t first = std::clamp<int64_t>(to_integer(value_in(env, counter)).value_or(0), 0, INT32_MAX);
    for (int64_t i = 0; i < std::max<int64_t>(count, 1); ++i) values.push_back(std::to_string(first + i));
    const std::optional<std::string> prefix = prefix_of_slots(values);
    if (count == 0)
      service.note(fmt::format("increment_var {} needs a fixed number of instances to be exact", counter));
    put(env, counter, prefix ? *prefix + "${KUME_WORKER}" : values[0]);
    if (prefix || count < 2) values.clear();
  }
  service.set("env", block_map(env));
  keep_other_environments(app, service);
  if (const auto keys = app.unused(); !keys.empty()) service.note("no equivalent for " + join(keys, ", "));
  if (values.empty()) plan.add(service);
  std::erase_if(service.settings, [](const auto& setting) { return setting.first == "workers"; });
  for (size_t i = 0; i < values.size(); ++i) {
    Service one{fmt::format("{}-{}", service.name, i), service.settings, std::exchange(service.notes, {})};
    put(env, instance, std::to_string(i));
    put(env, counter, values[i]);
    one.set("env", block_map(env));
    plan.add(std::move(one));
  }
}

bool holds_nul(const json::value& value) {
  if (const json::string* text = value.if_string()) return text->find('\0') != json::string::npos;
  if (const json::array* items = value.if_array()) return std::ranges::any_of(*items, holds_nul);
  return value.is_object() && std::ranges::any_of(value.get_object(), [](const auto& member) {
           return member.key().find('\0') != json::string_view::npos || holds_nul(member.value());
         });
}

void translate(App& app, const std::string& home, std::set<std::string>& ports, Plan& plan) {
  const std::string script = app.text({"script", "exec", "cmd", "command"});
  if (script.empty()) return app.errors.push_back("\"script\" is missing, so this is no PM2 app");
  Service service{app.text({"name"})};
  if (service.name.empty()) {
    const std::string file = script.substr(script.rfind('/') + 1);
    service.name = file.substr(0, file.rfind('.'));
  }
  const std::string cwd = app.text({"cwd"});
  if (cwd.starts_with('~'))
    service.note("PM2 does not expand the ~ in cwd either; write the whole path in dir");
  const std::string dir = normal_path(home, cwd);
  const std::string interpreter = set_command(app, script, dir, service);
  const int64_t count = set_workers(app, service);

  Pairs env = app.variables("env");
  if (const std::string port = app.text({"port"}); !port.empty()) put(env, "PORT", literal(port));
  if (interpreter.find("python") != std::string::npos) put(env, "PYTHONUNBUFFERED", "1");
  const std::string mode = app.text({"exec_mode"});
  const bool implied = mode.empty() && app.find({"instances"}) && interpreter.ends_with("node");
  const bool cluster = mode.starts_with("cluster") || (implied && count != 1);
  if (cluster && app.text({"increment_var"}).empty())
    set_cluster_mode(value_in(env, "PORT"), count, ports, service);

  service.set("dir", scalar(literal(dir)));
  if (const std::string user = app.text({"uid", "user"}); !user.empty()) {
    service.set("user", scalar(literal(user)));
    service.set("inherit_env", "true");
  }
  if (const std::string group = app.text({"gid"}); !group.empty())
    service.set("group", scalar(literal(group)));
  service.set("stdin", "open");
  set_policy(app, service);
  set_inherited(app, service);
  add_instances(std::move(service), std::move(env), app, count, plan);
}

// The list of apps, in whichever of PM2's layouts the file has.
json::array apps_of(const json::value& root, Plan& plan) {
  const json::value* apps = &root;
  if (const json::object* top = root.if_object(); top && (top->contains("apps") || top->contains("pm2"))) {
    apps = &top->at(top->contains("apps") ? "apps" : "pm2");
    for (const auto& member : *top) {
      if (&member.value() != apps)
        plan.note(fmt::format("no equivalent for the section {}", quote(member.key())));
    }
  }
  return apps->is_array() ? apps->get_array() : json::array(1, *apps);
}

// As `pm2 --env NAME`: the variables of deploy.NAME.env, then those of env_NAME, go on top of each app's env.
Result<> choose_environment(const json::value& root, const std::string& name, json::array& apps) {
  boost::system::error_code ignored;
  const json::value* deployed = root.find_pointer("/deploy/" + name + "/env", ignored);
  bool found = false;
  std::set<std::string> choices;
  for (json::value& value : apps) {
    json::object* app = value.if_object();
    if (app == nullptr) continue;
    json::value env = app->contains("env") ? app->at("env") : json::object();
    for (const json::value* layer : {deployed, std::as_const(*app).if_contains("env_" + name)}) {
      if (layer == nullptr || !layer->is_object()) continue;
      found = true;
      if (!env.is_object()) continue;  // reported with the app's other errors
      for (const auto& member : layer->get_object()) env.get_object()[member.key()] = member.value();
    }
    (*app)["env"] = std::move(env);
    for (auto member = app->begin(); member != app->end();) {
      const bool is_choice = member->key().starts_with("env_") && member->value().is_object();
      if (is_choice) choices.emplace(member->key().substr(4));
      member = is_choice ? app->erase(member) : std::next(member);
    }
  }
  if (found) return {};
  return error("no app has env_{}; the choices for --env are: {}", name,
               choices.empty() ? "none" : join({choices.begin(), choices.end()}, ", "));
}

}  // namespace

Result<Plan> from_pm2(const Source& source, Syntax syntax, const std::string& env) {
  const json::value root = KUME_TRY(read_pm2_file(source, syntax));
  Plan plan;
  if (syntax == Syntax::javascript) {
    plan.note(
        "the file was run with `node` to evaluate it; what it took from the environment is written out");
  }
  std::vector<std::string> errors;
  std::set<std::string> ports;
  size_t position = 0;
  json::array apps = apps_of(root, plan);
  if (const Result<> chosen = env.empty() ? Result<>() : choose_environment(root, env, apps); !chosen)
    return Error{printable(source.path + ": " + chosen.error().message)};
  for (const json::value& value : apps) {
    const json::object nothing;
    App app(value.is_object() ? value.get_object() : nothing);
    if (holds_nul(value)) app.errors.emplace_back("it holds a NUL character, which no process can be given");
    translate(app, directory_of(source.path), ports, plan);
    if (plan.size() > kMaxServices)
      return error("{}: more services than the limit of {}", source.path, kMaxServices);
    const std::string name = app.text({"name"});
    const std::string title = name.empty() ? std::to_string(position + 1) : quote(name);
    for (const std::string& fault : app.errors)
      errors.push_back(printable(fmt::format("{}: app {}: {}", source.path, title, fault)));
    ++position;
  }
  if (!errors.empty()) return Error{join(errors, "\n")};
  return plan;
}

}  // namespace kume::importer
