#include <algorithm>

#include "config/invocation.h"
#include "config/rules.h"
#include "config/shell_syntax.h"
#include "config/templates.h"
#include "config/text.h"

namespace kume::config {
namespace {

// Stand-ins for what a worker is given at its spawn.
Environment worker_variables(const Process& process, const Reader& reader) {
  Environment provided = reader.provided;
  provided.insert({{"KUME_WORKER", "0"}, {"KUME_PEER", "0"}, {"KUME_PEERS", "/"}, {"KUME_STATE_DIR", "/"}});
  if (!process.user.empty())
    provided.insert({{"HOME", "/"}, {"USER", process.user}, {"LOGNAME", process.user}});
  for (const Listen& listen : process.listen) {
    // An address that could not be read counts too, so that its error is not reported twice.
    if (listen.address.path.empty() || process.pass == Pass::proxy)
      provided.emplace("PORT", std::to_string(std::max<int>(listen.address.port, 1)));
  }
  return provided;
}

// Also finds the names in the owner's `env`, which a shell would see.
Lookup visible_variables(const Variables& variables, const Environment& env) {
  return [&](const std::string& name) {
    return find_variable(name, {&variables.provided, &variables.files, &variables.inherited, &env});
  };
}

void check_command(const Node& owner, const char* key, const Command& command, const Variables& variables,
                   const Environment& env, Reader& reader) {
  const Node* node = owner.find(key);
  if (node == nullptr || (trim(command.line).empty() && command.words.empty())) return;
  const KeyScope scope(reader, key);
  if (command.shell && !command.words.empty()) {
    return reader.report(node->place, "with \"shell: true\", write the command as one string, not a list");
  }
  reader.warn(node->place, shell_syntax_in_command(command, visible_variables(variables, env)));
  bool sound = true;
  for (const Node* item : node->items) sound &= reader.check(item->place, expand(item->text, variables));
  if (!sound) return;
  const Result<std::vector<std::string>> words = arguments(command, variables);
  if (reader.check(node->place, words)) reader.check(node->place, refuse_tilde(words->front()));
}

// Without a look-up, since the host may come into being later than the configuration.
Result<> check_remote(std::string_view address) {
  const size_t colon = address.rfind(':');
  if (address.starts_with("unix:/") || (colon != 0 && parse_address(address.substr(colon + 1)))) {
    if (address.find("://") == std::string_view::npos || address.starts_with("unix:")) return {};
  }
  return error("{} is not an address: write PORT, HOST:PORT or unix:/ABSOLUTE/PATH", quote(address));
}

Result<> check_tcp(const std::string& target, const Process& process) {
  KUME_TRY(check_remote(target));
  if (process.pass == Pass::proxy) return {};  // $PORT is then the worker's own
  for (const Listen& listen : process.listen) {
    const Address& own = listen.address;
    if (!target.ends_with(own.is_unix() ? own.path : std::to_string(own.port))) continue;
    // Another machine's address may have the same port as a wildcard listener.
    const Result<Address> probed = parse_address(target);
    if (!probed || probed->port != own.port) continue;
    const bool local = probed->is_loopback() || probed->is_wildcard();
    if (*probed == own || (local && (own.host == "::" || collide(*probed, own)))) {
      return error(
          "{} is the service's own listener, which the supervisor keeps open, so connecting proves nothing; "
          "use an http or exec probe",
          own.text());
    }
  }
  return {};
}

Result<> check_http(const std::string& target, const Process& process) {
  if (target.find_first_of(kBlanks) != std::string::npos) return error("write a space in a URL as %20");
  if (target.starts_with("https://"))
    return error("probes do not speak TLS; use an exec probe that runs curl");
  if (target.starts_with("http://") && target.size() > 7 && target[7] != '/') return {};
  if (!target.starts_with('/')) return error("expected a path such as /health, or an http:// URL");
  if (process.listen.empty()) {
    return error(
        "a path needs a listener; add \"listen\", or write a whole URL, as in http://127.0.0.1:PORT{}",
        target);
  }
  return {};
}

void check_probe(const Node& owner, const char* key, const std::optional<Probe>& probe,
                 const Process& process, const Variables& variables, Reader& reader) {
  if (!probe) return;
  const Node& node = *owner.find(key);
  const KeyScope scope(reader, key);
  if (probe->kind == Probe::Kind::exec)
    return check_command(node, "exec", probe->command, variables, process.env, reader);
  const Lookup names = visible_variables(variables, process.env);
  if (const Node* headers = node.find("headers")) {
    for (const auto& [name, value] : headers->entries) {
      reader.warn(value->place, shell_syntax_in_value(value->text, names));
      const Result<std::string> text = expand(value->text, variables);
      if (reader.check(value->place, text) && text->find_first_of("\r\n") != std::string::npos) {
        reader.report(value->place, "a header's value cannot hold a line break");
      }
    }
  }
  const bool http = probe->kind == Probe::Kind::http;
  const Node& target = *node.find(http ? "http" : "tcp");
  reader.warn(target.place, shell_syntax_in_value(probe->target, names));
  const Result<std::string> text = expand(probe->target, variables);
  if (target.kind != Node::Kind::scalar || !reader.check(target.place, text)) return;
  reader.check(target.place, http ? check_http(*text, process) : check_tcp(*text, process));
}

Result<std::string> absolute_dir(const std::string& dir, const std::string& home,
                                 const Variables& variables) {
  const std::string sample = KUME_TRY(expand(dir, variables));
  KUME_TRY(refuse_tilde(sample));
  if (sample.empty() && !dir.empty()) return error("it expands to nothing");
  if (dir.find("${") == std::string::npos) return path_from(literal(home), dir);
  return sample.starts_with('/') ? dir : literal(home) + "/" + dir;
}

}  // namespace

void check_templates(const Node& node, Service& service, Reader& reader) {
  Process& process = service.process;
  const Environment provided = worker_variables(process, reader);
  const Variables variables{reader.host.environment, *reader.files, provided};
  check_command(node, "command", process.command, variables, process.env, reader);
  check_probe(node, "ready", process.ready_probe, process, variables, reader);
  check_probe(node, "health", service.policy.health, process, variables, reader);
  const Lookup names = visible_variables(variables, process.env);
  if (const Node* env = node.find("env")) {
    for (const auto& [name, value] : env->entries) {
      const KeyScope scope(reader, "env." + name->text);
      reader.check(value->place, expand(value->text, variables));
      reader.warn(value->place, shell_syntax_in_value(value->text, names));
    }
  }
  const KeyScope scope(reader, "dir");
  const Result<std::string> dir = absolute_dir(process.dir, source_directory(node), variables);
  const Node* given = node.find("dir");
  if (given && dir) reader.warn(given->place, shell_syntax_in_value(process.dir, names));
  if (reader.check(given ? given->place : node.place, dir)) process.dir = *dir;
}

void check_hook(const Node& node, const Hook& hook, Reader& reader) {
  if (hook.on.empty() && node.find("on"))
    reader.report(node.place_of("on"), "\"on\" names no event; add one");
  Environment provided = reader.provided;
  provided.insert({{"KUME_SERVICE", "service"}, {"KUME_WORKER", "0"}});  // those of the event
  check_command(node, "command", hook.command, {reader.host.environment, kNoVariables, provided},
                kNoVariables, reader);
}

}  // namespace kume::config
