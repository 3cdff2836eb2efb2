
#include <boost/json/parse.hpp>

#include "common/file.h"
#include "config/templates.h"
#include "config/text.h"
#include "import/formats.h"

// The services for a project that has no process manager's file. They follow the recipes in conf/examples.
namespace kume::importer {
namespace {

using namespace config;
namespace json = boost::json;
using Words = std::vector<std::string>;

class Project {
 public:
  explicit Project(std::string dir) : dir_(std::move(dir)) {}

  bool has(const std::string& name) const { return path_exists(path_from(dir_, name)); }
  // Empty if it cannot be read.
  std::string text(const std::string& name) const {
    const Result<std::string> content = read_file(path_from(dir_, name));
    return content ? *content : "";
  }
  // The names that match, from the project's directory.
  Words matching(const std::string& pattern) const {
    Result<Words> paths = matching_files(dir_, pattern);
    if (!paths) return {};
    for (std::string& path : *paths) path.erase(0, dir_.size() + (dir_.ends_with('/') ? 0 : 1));
    return *paths;
  }

  Service service(const std::string& name, const Words& command_line) const {
    Service made{name};
    made.set("command", command(command_line));
    if (has(".env")) made.set("env_file", ".env");
    return made;
  }
  Service web(const Words& command_line, int64_t port = 8000) const {
    Service made = service("web", command_line);
    made.set("listen", fmt::format("http://127.0.0.1:{}", port));
    return made;
  }

 private:
  std::string dir_;
};

void add_django(const Project& project, Plan& plan) {
  const Words modules = project.matching("*/wsgi.py");
  if (!project.has("manage.py") || modules.empty()) return;
  std::string package = directory_of(modules[0]);
  for (const std::string& module : modules) {
    if (project.text("manage.py").find(directory_of(module) + ".settings") != std::string::npos)
      package = directory_of(module);
  }
  const std::string bin = project.has(".venv/bin")  ? ".venv/bin/"
                          : project.has("venv/bin") ? "venv/bin/"
                                                    : "";
  Service web =
      project.web({bin + "gunicorn", "--workers", "2", "--threads", "4", literal(package) + ".wsgi"});
  if (!project.has(bin + "gunicorn")) web.note("it needs gunicorn: pip install gunicorn");
  plan.add(std::move(web));
  if (!project.has(package + "/celery.py")) return;
  Service jobs =
      project.service("jobs", {bin + "celery", "--app", literal(package), "worker", "--concurrency", "2"});
  jobs.set("stop_timeout", "90s");  // see conf/examples/celery.yaml
  plan.add(std::move(jobs));
}

void add_ruby(const Project& project, Plan& plan) {
  const auto has_gem = [&](const std::string& name) {
    const std::string lines = "\n" + replace_all(replace_all(project.text("Gemfile"), " ", ""), "'", "\"");
    return lines.find("\ngem\"" + name + '"') != std::string::npos;
  };
  if (project.has("Gemfile") && project.has("config.ru")) {
    Service web = project.web({"bundle", "exec", "puma", "--environment", "production", "--port", "${PORT}"});
    if (!has_gem("puma")) web.note("it needs Puma: bundle add puma");
    plan.add(std::move(web));
  }
  if (has_gem("sidekiq")) {
    Service jobs = project.service("jobs", {"bundle", "exec", "sidekiq", "--environment", "production"});
    jobs.set("ready", "notify");
    if (!project.has("config/application.rb"))
      jobs.note("outside Rails, add --require with the file of your jobs");
    plan.add(std::move(jobs));
  }
}

void add_go(const Project& project, Plan& plan) {
  if (!project.has("go.mod")) return;
  const Words commands = project.has("main.go") ? Words() : project.matching("cmd/*/main.go");
  Service web = project.web({"./bin/app"});
  web.set("pass", "proxy");
  web.note("build it first: go build -o bin/app " +
           (commands.empty() ? "." : "./" + directory_of(commands[0])));
  web.note("it must listen on 127.0.0.1:$PORT, and HAProxy must be installed");
  plan.add(std::move(web));
}

// Empty if there is no such string.
std::string string_at(const json::value& document, std::string_view pointer) {
  boost::system::error_code ignored;
  const json::value* found = document.find_pointer({pointer.data(), pointer.size()}, ignored);
  return found != nullptr && found->is_string() ? std::string(found->get_string().c_str()) : "";
}

// The port of a program that takes none from its environment.
std::optional<int64_t> fixed_port(const std::string& code) {
  if (code.find("env.PORT") != std::string::npos) return std::nullopt;
  for (const std::string_view before : {"listen(", "port = ", "PORT = ", "port: "}) {
    const size_t at = code.find(before);
    const int64_t port =
        at == std::string::npos ? 0 : std::strtol(code.c_str() + at + before.size(), nullptr, 10);
    if (port > 0 && port < 65536) return port;
  }
  return std::nullopt;
}

Result<> add_node(const Project& project, Plan& plan) {
  if (!project.has("package.json")) return {};
  boost::system::error_code failure;
  const json::value package = json::parse(project.text("package.json"), failure);
  if (failure) return error("package.json is not JSON: {}", failure.message());
  const std::string start = string_at(package, "/scripts/start");
  if (!string_at(package, "/dependencies/next").empty() && (start.empty() || start == "next start")) {
    Service web = project.web({"node_modules/.bin/next", "start"});
    web.note("build it first: npx next build");
    plan.add(std::move(web));
    return {};
  }
  // Running the file itself spares each worker an npm process.
  std::string runtime = project.has("bun.lock") || project.has("bun.lockb") ? "bun" : "node";
  std::string file;
  if (const auto words = split(start, ' '); words.size() == 2 && (words[0] == "node" || words[0] == "bun")) {
    runtime = words[0];
    if (project.has(std::string(words[1])) && string_at(package, "/scripts/prestart").empty())
      file = words[1];
  }
  for (const std::string& name : Words{"server.js", string_at(package, "/main"), "app.js", "index.js"}) {
    if (start.empty() && file.empty() && !name.empty() && project.has(name)) file = name;
  }
  if (start.empty() && file.empty())
    return error("package.json has no start script, and no main file that exists");
  const Words line =
      file.empty() ? Words{runtime == "bun" ? "bun" : "npm", "start"} : Words{runtime, literal(file)};
  const std::optional<int64_t> port = file.empty() ? std::nullopt : fixed_port(project.text(file));
  Service web = project.web(line, port.value_or(8000));
  if (!port)
    web.note("it must listen on $PORT or on the port under `listen`; remove `listen` if it is no server");
  plan.add(std::move(web));
  return {};
}

}  // namespace

Result<Plan> from_recipes(const std::string& dir) {
  const Project project(dir);
  Plan plan;
  // Beside one of these, a package.json is for the browser's scripts.
  for (const auto add : {add_django, add_ruby, add_go}) {
    if (plan.empty()) add(project, plan);
  }
  if (plan.empty()) KUME_TRY(add_node(project, plan));
  return plan;
}

}  // namespace kume::importer
