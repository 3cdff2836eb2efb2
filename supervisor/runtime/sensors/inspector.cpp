#include "runtime/sensors/inspector.h"

#include <sys/stat.h>

#include "common/file.h"
#include "config/text.h"
#include "preloader/hints.h"

namespace kume::runtime {
namespace {

namespace event = core::event;

constexpr Duration kLongestDiagnosis = std::chrono::seconds(2);  // a stop waits for it

uint64_t memory_of(std::vector<pid_t> tree, const keeper::Process& worker, uint64_t limit) {
  // Any process can copy a tag, and so could have a worker restarted.
  std::erase_if(tree, [&](pid_t pid) {
    struct stat owner{};
    return ::stat(fmt::format("/proc/{}", pid).c_str(), &owner) != 0 ||
           !os::acts_for(pid, owner.st_uid, worker.pid, worker.uid);
  });
  uint64_t used = 0;
  for (const pid_t pid : tree) used += os::process_info(pid).value_or(os::ProcessInfo{}).rss_bytes;
  if (used <= limit || tree.size() == 1) return used;
  // Forked processes share pages. Counting those once is slow, so it is done only above the limit.
  used = 0;
  for (const pid_t pid : tree) used += os::proportional_memory(pid);
  return used;
}

}  // namespace

void Inspector::check_library(const WorkerProcess& worker) {
  // Whether these accept is always seen, so their uptime never has to do instead.
  if (ProxiedTraffic::handles(worker)) return events_.push(worker.ref, event::LibraryChecked{true});
  const preloader::Session* session = traffic_.session(worker.ref.id);
  const bool waiting = session != nullptr && session->progress().waiting;  // its message may have been lost
  if (waiting) return events_.push(worker.ref, event::Accepting{});
  events_.push(worker.ref,
               event::LibraryChecked{session != nullptr && session->loaded(processes_.tree(worker))});
}

void Inspector::measure_memory(const WorkerProcess& worker, uint64_t limit) {
  const auto bytes = std::make_shared<uint64_t>();
  pool_.post(
      worker.release->pool_key("memory"),
      [bytes, tree = processes_.tree(worker), record = worker.record, limit] {
        *bytes = memory_of(tree, record, limit);
      },
      [this, bytes, ref = worker.ref] { events_.push(ref, event::MemoryMeasured{*bytes}); });
}

void Inspector::diagnose(const WorkerProcess& worker, const std::vector<std::string>& last_lines,
                         std::function<void()> done) {
  const preloader::Session* session = traffic_.session(worker.ref.id);
  const proxy::PortWatch* port = proxied_.port_watch(worker.ref.id);
  const bool lacks_port = port != nullptr && !port->has_accepted();
  const bool never_accepted = lacks_port || (session != nullptr && !session->progress().waiting);
  const auto progress = session != nullptr && !probes_.accepts_unseen(worker.ref.id)
                            ? std::optional(session->progress())
                            : std::nullopt;
  const auto work = [progress, lacks_port, problem = lacks_port ? port->problem() : "",
                     release = worker.release, tree = processes_.tree(worker), last_lines,
                     overlapped = worker.predecessor != 0, last_probe = probes_.last_failure(worker.ref.id)] {
    std::string hint = problem;
    if (hint.empty() && lacks_port) hint = proxy::explain_unbound_port(tree, last_lines, overlapped);
    if (hint.empty())
      hint = preloader::hint_from(
          {progress, release->process.listen, tree, release->location.file, last_lines, overlapped});
    return hint.empty() && !last_probe.empty() ? "its last probe: " + last_probe : hint;
  };
  const auto emit = [this, never_accepted, ref = worker.ref,
                     done = std::move(done)](std::optional<std::string> hint) {
    if (hint) events_.push(ref, event::Diagnosed{*std::move(hint), never_accepted});
    done();
  };
  pool_.run_within(worker.release->pool_key("hint"), kLongestDiagnosis, work, emit);
}

std::string name_processes(const std::vector<pid_t>& pids) {
  constexpr size_t kMaxNamed = 5;
  std::vector<std::string> names;
  for (size_t index = 0; index < std::min(pids.size(), kMaxNamed); ++index) {
    const auto name = read_file(fmt::format("/proc/{}/comm", pids[index]), 64);
    names.push_back(
        fmt::format("{} (pid {})", name ? config::printable(config::trim(*name)) : "a process", pids[index]));
  }
  if (pids.size() > kMaxNamed) names.push_back(fmt::format("and {} more", pids.size() - kMaxNamed));
  return config::join(names, ", ");
}

}  // namespace kume::runtime
