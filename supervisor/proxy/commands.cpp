#include "proxy/commands.h"

#include "config/text.h"
#include "proxy/names.h"

namespace kume::proxy {
namespace {

// The same in every instance, since tables and the hash of a sticky service go by it.
int server_id(const Address& address) { return address.port + (address.host == "::1" ? 65536 : 0); }

// An idle connection to a worker is dropped sooner than any server's keep-alive timeout, so that a request is
// never sent on one that the worker is closing. Without `pool-max-conn`, HAProxy 2.6 keeps none at all for a
// server that was added.
std::string add_server(std::string_view backend, std::string_view protocol, const Address& address) {
  return fmt::format("add server {}/{} {} id {} pool-max-conn -1 pool-purge-delay 250ms{}", backend,
                     server_name(address), address.text(), server_id(address),
                     protocol == kH2 ? " proto h2" : "");
}

}  // namespace

const std::string& Wanted::serving(const std::string& service) const {
  const auto found = successors.find(service);
  return found != successors.end() ? found->second : service;
}

std::string server_name(const Address& address) { return fmt::format("port{}", server_id(address)); }

std::vector<std::string> commands_to_reach(const Wanted& wanted, const Stats& actual) {
  std::vector<std::string> commands;
  for (const auto& [name, service] : actual.services) {
    const auto found = wanted.workers.find(wanted.serving(name));
    const std::vector<Address> workers =
        found != wanted.workers.end() ? found->second : std::vector<Address>();
    const bool stopped = wanted.stopped.contains(wanted.serving(name));
    const bool open = stopped || !workers.empty();
    const auto turn = [&](bool on, std::string_view kind, std::string_view server) {
      commands.push_back(fmt::format("{} server {}.{}/{}", on ? "enable" : "disable", name, kind, server));
    };

    if (service.gate_open && !open) turn(false, kGate, kGateServer);
    for (const auto& [protocol, servers] : service.backends) {
      std::set<std::string> kept;
      if (!stopped) kept.emplace(kWaitingServer);
      for (const Address& worker : workers) {
        kept.insert(server_name(worker));
        if (!servers.contains(server_name(worker)))
          commands.push_back(add_server(fmt::format("{}.{}", name, protocol), protocol, worker));
      }
      for (const std::string& server : kept) {
        if (!servers.contains(server) || !servers.at(server).enabled) turn(true, protocol, server);
      }
      for (const auto& [server, state] : servers) {
        if (state.enabled && !kept.contains(server)) turn(false, protocol, server);
      }
    }
    if (!service.gate_open && open) turn(true, kGate, kGateServer);
  }
  return commands;
}

std::string_view table_field(std::string_view line, std::string_view name) {
  for (const std::string_view word : config::split(line, ' ')) {
    if (word.starts_with(name)) return word.substr(name.size());
  }
  return "";
}

std::vector<std::string> commands_to_copy(std::string_view table, std::string_view answer) {
  std::vector<std::string> commands;
  for (const std::string_view line : config::split(answer, '\n')) {
    const std::string_view client = table_field(line, "key=");
    const std::optional<int64_t> server = config::to_integer(table_field(line, "server_id="));
    if (server && !client.empty() && client.find_first_not_of("0123456789abcdef:.") == std::string_view::npos)
      commands.push_back(fmt::format("set table {} key {} data.server_id {}", table, client, *server));
  }
  return commands;
}

}  // namespace kume::proxy
