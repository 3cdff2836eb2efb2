#include "lending/lease.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <vector>

#include "lending/draining.h"
#include "lending/obstacles.h"
#include "os/unix_socket.h"
#include "preload/layout.h"

namespace kume::lending {
namespace {

using namespace std::chrono_literals;
using preload::Ledger;
namespace verb = preload::verb;

constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
// A process that dies inside accept never lowers the count.
constexpr auto kLongestAccept = 2s;

void send_descriptor(int channel, int fd) { os::send_with_fds(channel, "+", {&fd, 1}); }

// Puts `item` first in a list that colons separate.
void prepend(std::string& list, const std::string& item) { list = list.empty() ? item : item + ":" + list; }

bool complains_of_address_in_use(std::span<const std::string> lines) {
  return std::ranges::any_of(lines, [](const std::string& line) {
    return strcasestr(line.c_str(), "already in use") != nullptr ||
           strcasestr(line.c_str(), "address in use") != nullptr ||
           line.find("EADDRINUSE") != std::string::npos;
  });
}

class SharedLease final : public Lease {
 public:
  SharedLease(Fd memory, Ledger& ledger) : memory_(std::move(memory)), ledger_(ledger) {}
  ~SharedLease() override { munmap(&ledger_, sizeof ledger_); }

  static Result<std::unique_ptr<SharedLease>> map(Fd memory) {
    void* address = mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
    if (address == MAP_FAILED) return errno_error("cannot map a worker's lease");
    madvise(address, sizeof(Ledger), MADV_DONTDUMP);
    return std::make_unique<SharedLease>(std::move(memory), *static_cast<Ledger*>(address));
  }

  Result<> describe(std::span<const Offer> offers) {
    for (const auto& [fd, address, http] : offers) {
      struct stat status;
      if (fstat(fd, &status) < 0) return errno_error("cannot lend {}", address.text());
      const auto family = static_cast<uint16_t>(KUME_TRY(socket_address(address)).family());
      listeners_.push_back({static_cast<uint32_t>(status.st_ino), family, address.port});
      descriptions_.push_back(fmt::format("{} {} {:d} {}", listeners_.back().inode, address.port, http,
                                          address.is_unix() ? address.path : address.host));
    }
    std::ranges::copy(listeners_, ledger_.listeners);
    ledger_.listener_count = listeners_.size();
    ledger_.sweep_at = Ledger::kFirstSweep;
    ledger_.magic = Ledger::kMagic;
    return {};
  }

  Result<> resume() {
    if (ledger_.magic != Ledger::kMagic)
      return error("a worker's lease has a layout that this version lacks");
    const uint32_t count = ledger_.listener_count;
    listeners_.assign(ledger_.listeners, ledger_.listeners + std::min(count, preload::kMaxOffers));
    return {};
  }

  int fd() const override { return memory_.get(); }

  void prepare(config::Environment& environment, const std::string& library) const override {
    std::erase_if(environment,
                  [](const auto& item) { return item.first.starts_with(preload::kLeaseVariable); });
    const auto notify = environment.find("NOTIFY_SOCKET");
    environment[preload::kLeaseVariable] = notify != environment.end() ? notify->second : "";
    for (size_t index = 0; index < descriptions_.size(); ++index) {
      environment[fmt::format("{}_{}", preload::kLeaseVariable, index)] = descriptions_[index];
    }
    prepend(environment["LD_PRELOAD"], library);
    prepend(environment["ASAN_OPTIONS"], "verify_asan_link_order=0");
  }

  void answer(std::string_view message, std::span<const Fd> attached,
              std::span<const Offer> offers) override {
    const size_t space = message.find(' ');
    if (space == std::string_view::npos) return;
    uint16_t number = 0;
    std::from_chars(message.data() + space + 1, message.data() + message.size(), number);
    const std::string_view asked = message.substr(0, space);
    if (asked == verb::kAttach && !attached.empty()) {
      ledger_.attached = 1;
      send_descriptor(attached[0].get(), fd());
    } else if (asked == verb::kBorrow && !attached.empty() && number < offers.size()) {
      send_descriptor(attached[0].get(), offers[number].fd);
    } else if (asked == verb::kLoaded) {
      ledger_.loaded = 1;
    } else if (asked == verb::kOther && ledger_.other_port == 0) {
      ledger_.other_port = number;
    } else if (asked == verb::kTaken && number != 0) {
      ledger_.taken_port = number;
    } else if (asked == verb::kSweep && surveyor_.survey(ledger_, listeners_)) {
      ledger_.sweep_at = std::max<uint32_t>(Ledger::kFirstSweep, 2 * surveyor_.verdict().open);
    }
  }

  bool waiting() const override { return ledger_.waiting != 0; }

  bool loaded(std::span<const pid_t> processes) const override {
    if (ledger_.attached != 0) return true;
    bool found = ledger_.loaded != 0;
    for (const pid_t pid : processes) {
      const Obstacle obstacle = inspect_process(pid).obstacle;
      found = found || obstacle == Obstacle::none;
      // A wrapper may have the library while the server that it started does not.
      if (obstacle != Obstacle::none && holds_listener(pid, listeners_)) return false;
    }
    return found;
  }

  std::string diagnose(std::span<const pid_t> processes, const std::string& program,
                       std::span<const std::string> last_lines) const override {
    if (waiting()) return "";
    const bool ended = processes.empty();
    if (const uint32_t port = ledger_.taken_port; port != 0 || (ledger_.other_port != 0 && !ended)) {
      if (std::string text = explain_port(port != 0 ? port : ledger_.other_port, port != 0); !text.empty()) {
        return text;
      }
    }
    if (ledger_.attached != 0) {
      return ended ? ""
                   : "it has the socket, but has not waited on it for connections; if it is only slow, raise "
                     "`start_timeout`, and if it waits through io_uring, set `ready` and `pass: activation`";
    }
    const bool in_use = complains_of_address_in_use(last_lines);
    if (ended && !in_use) {
      const std::string text = explain(inspect_program(program));
      return text.empty() ? "" : "if it could not bind its port: " + text;
    }
    for (const pid_t pid : processes) {
      if (std::string text = explain(inspect_process(pid)); !text.empty()) return text;
    }
    if (std::string text = explain(inspect_program(program)); !text.empty()) return text;
    if (in_use) {
      return "it tried to bind a port that is in use, and Kume holds those under `listen`. The socket can't "
             "be lent to a static, Go or setuid program, or through a wrapper that clears the environment; "
             "have it serve descriptor 3 (systemd's socket activation) and set `pass: activation`";
    }
    return fmt::format("it has not listened on {}; if it is only slow, raise `start_timeout`", wanted());
  }

  void retire() override {
    ledger_.retired = 1;
    if (retired_at_ == TimePoint{}) retired_at_ = Clock::now();
    surveyor_.hurry();
  }

  Drain drain() override {
    if (retired_at_ == TimePoint{}) retired_at_ = Clock::now();  // by an earlier supervisor
    const bool accepting = ledger_.accepting != 0 && Clock::now() - retired_at_ < kLongestAccept;
    if (ledger_.used == 0) surveyor_.hurry();  // an empty table asks the kernel nothing
    const bool current = surveyor_.survey_retired(ledger_, listeners_, retired_at_);
    Drain drain = surveyor_.verdict();
    drain.done = drain.done && current && !accepting && ledger_.overflowed == 0;
    return drain;
  }

 private:
  std::string wanted() const {
    const auto tcp =
        std::ranges::find_if(listeners_, [](const auto& listener) { return listener.port != 0; });
    return tcp != listeners_.end() ? fmt::format("port {} ($PORT)", tcp->port)
                                   : "the Unix path under `listen`";
  }

  std::string explain_port(uint32_t port, bool taken) const {
    if (std::ranges::any_of(listeners_, [&](const auto& listener) { return listener.port == port; })) {
      return fmt::format("it bound port {} while the supervisor was not there to lend it the socket", port);
    }
    if (ledger_.attached == 0) {
      return fmt::format("it {} port {}, not {}; have it use that, or put port {} under `listen`",
                         taken ? "tried to bind" : "listens on", port, wanted(), port);
    }
    if (!taken) return "";
    return fmt::format("it also binds port {}, which is in use; add it to `listen`, so that workers share it",
                       port);
  }

  Fd memory_;
  Ledger& ledger_;
  std::vector<Ledger::Listener> listeners_;
  std::vector<std::string> descriptions_;  // for the environment, which an adopted worker has already
  TimePoint retired_at_;
  Surveyor surveyor_;
};

}  // namespace

Result<std::unique_ptr<Lease>> Lease::create(std::span<const Offer> offers) {
  if (offers.size() > preload::kMaxOffers) {
    return error("at most {} listeners can be lent to a program; set `pass: activation`",
                 preload::kMaxOffers);
  }
  Fd memory(memfd_create("kume-lease", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory || ftruncate(memory.get(), sizeof(Ledger)) < 0 ||
      fcntl(memory.get(), F_ADD_SEALS, kSeals) < 0) {
    return errno_error("cannot create a worker's lease");
  }
  auto lease = KUME_TRY(SharedLease::map(std::move(memory)));
  KUME_TRY(lease->describe(offers));
  return std::unique_ptr<Lease>(std::move(lease));
}

Result<std::unique_ptr<Lease>> Lease::adopt(Fd fd) {
  struct stat status;
  const int seals = fcntl(fd.get(), F_GET_SEALS);
  if (seals < 0 || (seals & kSeals) != kSeals || fstat(fd.get(), &status) < 0 ||
      status.st_size != sizeof(Ledger)) {
    return error("a worker's lease has a layout that this version lacks");
  }
  auto lease = KUME_TRY(SharedLease::map(std::move(fd)));
  KUME_TRY(lease->resume());
  return std::unique_ptr<Lease>(std::move(lease));
}

}  // namespace kume::lending
