#include "runtime/proxy_setup.h"

#include "config/templates.h"
#include "config/text.h"
#include "proxy/certificates.h"
#include "proxy/choice.h"
#include "proxy/service.h"
#include "runtime/process/release.h"

namespace kume::runtime {
namespace {

// The words of a shell line that is one command; nothing for any other.
std::vector<std::string> simple_command(std::string_view line) {
  std::vector<std::string> words;
  if (config::trim(line).find_first_of(";&|`(\n") != std::string_view::npos) return words;
  for (const std::string_view word : config::split(config::trim(line), ' ')) {
    if (!word.empty() && !(words.empty() && word == "exec")) words.emplace_back(word);
  }
  return words;
}

Result<proxy::Choice, StartError> choose(const config::Service& service, const HostInfo& host) {
  const config::Command& command = service.process.command;
  const Release release = KUME_TRY(resolve_release(service, host, true));
  if (release.loads_library && !command.shell) return proxy::Choice();
  const Invocation invocation(release, host, 0, 0);
  const auto find = [&](const std::string& word) {
    return invocation.find({.words = {config::literal(word)}});
  };
  const auto words = command.shell ? simple_command(command.line)
                                   : KUME_TRY(config::arguments(command, invocation.variables()));
  if (words.empty()) return proxy::Choice();
  const Target program = KUME_TRY(find(words[0]));
  return proxy::choose(program.path, words, service.process,
                       [&](const std::string& word) { return static_cast<bool>(find(word)); });
}

}  // namespace

void choose_passes(config::Config& config, const HostInfo& host, std::vector<std::string>& warnings) {
  for (config::Service& service : config.services) {
    config::Process& process = service.process;
    if (process.pass != config::Pass::automatic || process.listen.empty() || service.policy.oneshot ||
        process.env.contains("PORT")) {
      continue;
    }
    const auto choice = choose(service, host);
    if (!choice || choice->reason.empty()) continue;
    // Such a program needs the proxy only to have its answers judged, which takes HTTP.
    if (choice->takes_socket && (process.listen.size() > 1 || !process.listen[0].http ||
                                 !proxy::check_haproxy(proxy::find_haproxy(host.host)))) {
      continue;
    }
    process.pass = config::Pass::proxy;
    // A release's program is then the shell, which says nothing about the socket.
    if (choice->takes_socket && process.command.shell) process.port_pass = config::Pass::activation;
    warnings.push_back(fmt::format(
        "{}: note: service {} {}, so it runs behind the proxy, and each worker {}", config.path,
        config::quote(service.name), choice->reason,
        choice->takes_socket
            ? R"(gets a port of its own as descriptor 3; "pass: activation" gives it the listener itself)"
            : R"(binds its own $PORT; "pass: proxy" says the same without this note)"));
  }
}

Result<> check_proxy(const config::Config& config, const HostInfo& host) {
  for (const config::Service& service : config.services) {
    if (service.process.pass != config::Pass::proxy) continue;
    Result<> fine = proxy::check_haproxy(proxy::find_haproxy(host.host));
    if (fine) fine = proxy::check_certificates(service.process);
    if (!fine)
      return error("{}: service {}: {}", config.path, config::quote(service.name), fine.error().message);
  }
  return {};
}

}  // namespace kume::runtime
