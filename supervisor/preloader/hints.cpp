#include "preloader/hints.h"

#include <algorithm>
#include <cctype>
#include <cstring>

#include "preloader/obstacles.h"
#include "probes/worker_view.h"

namespace kume::preloader {
namespace {

// Whether a line has one of the phrases, in any case, at the start of a word.
bool mentions(std::span<const std::string> lines, std::initializer_list<const char*> phrases) {
  for (const std::string& line : lines) {
    for (const char* phrase : phrases) {
      for (const char* at = line.c_str(); (at = strcasestr(at, phrase)) != nullptr; ++at) {
        if (at == line.c_str() || std::isalpha(static_cast<unsigned char>(at[-1])) == 0) return true;
      }
    }
  }
  return false;
}

bool complains_of_other_copy(const Evidence& evidence) {
  return mentions(evidence.last_lines,
                  {"already running", "already started", "already a server", "another instance",
                   "another copy", "pid file", "pidfile", "lock file", "lockfile", "locked", "flock",
                   "acquire lock", "obtain lock", "BlockingIOError"}) ||
         (mentions(evidence.last_lines, {"pid"}) && mentions(evidence.last_lines, {"exists", "EEXIST"}));
}

bool is_offered(const Evidence& evidence, uint16_t port) {
  return std::ranges::any_of(evidence.listen,
                             [&](const auto& listen) { return listen.address.port == port; });
}

std::string wanted(const Evidence& evidence) {
  const auto tcp =
      std::ranges::find_if(evidence.listen, [](const auto& listen) { return !listen.address.is_unix(); });
  return tcp != evidence.listen.end() ? fmt::format("port {} ($PORT)", tcp->address.port)
                                      : "the Unix path under `listen`";
}

std::string explain_taken_port(const Evidence& evidence, uint16_t port) {
  if (is_offered(evidence, port))
    return fmt::format("it bound port {} while the supervisor was not there to lend it the socket", port);
  const std::string found = fmt::format("it tried to bind port {}, which is in use", port);
  if (evidence.overlapped) {
    return found +
           "; if the worker that it replaces holds that port, set `overlap: false`, or add it to `listen`, "
           "so that workers share it";
  }
  return found + (evidence.progress->attached ? "" : ", and has not bound " + wanted(evidence)) +
         "; if another of its workers holds that port, add it to `listen`, so that they share it";
}

// For a worker in which no process has taken the socket through the library.
std::string explain_unattached(const Evidence& evidence) {
  const bool ended = evidence.processes.empty();
  const bool in_use = complains_of_address(evidence.last_lines);
  // A descendant without the library is most often a helper, such as a compiler, and no cause.
  const std::string obstacle =
      explain(ended ? inspect_program(evidence.program) : inspect_process(evidence.processes[0]));
  if (!obstacle.empty()) return in_use || !ended ? obstacle : "if it could not bind its port: " + obstacle;
  if (in_use) {
    return "it tried to bind a port that is in use, and Kume holds those under `listen`. The socket can't "
           "be lent to a static, Go or setuid program, or through a wrapper that clears the environment; "
           "set `pass: proxy`, or have it serve descriptor 3 (systemd's socket activation) and set `pass: "
           "activation`";
  }
  if (ended) return "";
  const auto ports =
      probes::WorkerView(evidence.processes[0], {evidence.processes.begin(), evidence.processes.end()})
          .listening_ports();
  const auto other = std::ranges::find_if(ports, [&](uint16_t port) { return !is_offered(evidence, port); });
  if (other == ports.end())
    return fmt::format("it has not listened on {}; if it is only slow, raise `start_timeout`",
                       wanted(evidence));
  return fmt::format(
      "it listens on port {0}, not {1}; if {0} is the port that it serves, have it use the other, or put {0} "
      "under `listen`",
      *other, wanted(evidence));
}

}  // namespace

bool complains_of_address(std::span<const std::string> last_lines) {
  return mentions(last_lines, {"already in use", "address in use", "EADDRINUSE", "AddrInUse"});
}

std::string hint_from(const Evidence& evidence) {
  const auto& progress = evidence.progress;
  const bool ended = evidence.processes.empty();
  if (progress && progress->taken_port != 0 &&
      (!progress->waiting || complains_of_address(evidence.last_lines)))
    return explain_taken_port(evidence, progress->taken_port);
  const bool unattached = progress && !progress->attached;
  if (evidence.overlapped &&
      (complains_of_other_copy(evidence) || (complains_of_address(evidence.last_lines) && !unattached))) {
    return "it was started while the worker that it replaces still ran; if only one can hold a pid file, "
           "lock or port at a time, set `overlap: false`";
  }
  if (unattached) return explain_unattached(evidence);
  if (!progress || progress->waiting || ended) return "";
  return "it has the socket, but has not accepted a connection; if it is only slow, raise `start_timeout`";
}

std::string explain_port_of_predecessor(uint16_t port) {
  return fmt::format(
      "could not bind port {}, which the worker that it replaces holds; set `overlap: false`, or add the "
      "port to `listen`, so that workers share it",
      port);
}

}  // namespace kume::preloader
