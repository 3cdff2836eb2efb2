#include "preloader/session.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <vector>

#include "os/notify_socket.h"
#include "os/unix_socket.h"
#include "preload/layout.h"
#include "preloader/draining.h"
#include "preloader/obstacles.h"
#include "preloader/private_listeners.h"
#include "preloader/waiting_requests.h"

namespace kume::preloader {
namespace {

using preload::ConnectionTable;
using preload::OfferSet;
namespace request_name = preload::request_name;

constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

void send_descriptor(int channel, int fd) {
  if (fd >= 0) os::send_with_fds(channel, "+", {&fd, 1});
}

// Puts `item` first in a list that colons separate.
void prepend(std::string& list, const std::string& item) { list = list.empty() ? item : item + ":" + list; }

uint32_t inode_of(int fd) {
  struct stat status{};
  fstat(fd, &status);
  return status.st_ino;
}

// The value of KUME_LEASE_0 and its like: see preload/layout.h.
std::string description(uint32_t inode, const config::Listen& listen) {
  using preload::Declared;
  const Address& address = listen.address;
  const Declared declared = listen.http     ? Declared::http
                            : listen.opaque ? Declared::opaque
                                            : Declared::nothing;
  return fmt::format("{} {} {} {}", inode, address.port, static_cast<int>(declared),
                     address.is_unix() ? address.path : address.host);
}

class SharedMemorySession final : public Session {
 public:
  SharedMemorySession(Fd memory, ConnectionTable& table)
      : memory_(std::move(memory)), table_(table), drain_(table, listeners_) {}
  ~SharedMemorySession() override { munmap(&table_, sizeof table_); }

  static Result<std::unique_ptr<SharedMemorySession>> map(Fd memory) {
    ConnectionTable* table = preload::map_connection_table(memory.get());
    if (table == nullptr) return errno_error("cannot map a worker's connection table");
    return std::make_unique<SharedMemorySession>(std::move(memory), *table);
  }

  Result<> describe(std::span<const Offer> offers) {
    for (const Offer& offer : offers) {
      const Address& address = offer.listen.address;
      if (offer.fd < 0) return error("cannot lend {}, which is closed", address.text());
      const auto family = static_cast<uint16_t>(KUME_TRY(socket_address(address)).family());
      listeners_.push_back({inode_of(offer.fd), family, address.port});
    }
    std::ranges::copy(listeners_, table_.listeners);
    table_.listener_count = listeners_.size();
    table_.sweep_at = ConnectionTable::kFirstSweep;
    table_.unbound = all_offers();
    table_.never_accepted = 1;
    table_.takes_client_keys = 1;
    table_.magic = ConnectionTable::kMagic;
    return {};
  }

  Result<> close_gate(uid_t user) {
    private_ = KUME_TRY(PrivateListeners::open(listeners_));
    table_.trusted_users[0] = ::geteuid();
    table_.trusted_users[1] = user;
    table_.gated = 1;
    return {};
  }

  Result<> resume(std::vector<Fd> private_fds) {
    if (table_.magic != ConnectionTable::kMagic)
      return error("a worker's connection table has a layout that this version lacks");
    const uint32_t count = table_.listener_count;
    listeners_.assign(table_.listeners, table_.listeners + std::min(count, preload::kMaxOffers));
    private_ = PrivateListeners(listeners_, std::move(private_fds));
    return {};
  }

  int fd() const override { return memory_.get(); }
  std::vector<int> private_fds() const override { return private_.fds(); }

  void prepare(config::Environment& environment, std::span<const Offer> offers, const std::string& library,
               const std::string& socket) const override {
    std::erase_if(environment,
                  [](const auto& item) { return item.first.starts_with(preload::kSocketVariable); });
    environment[preload::kSocketVariable] = socket;
    for (size_t index = 0; index < std::min(offers.size(), listeners_.size()); ++index) {
      environment[fmt::format("{}_{}", preload::kSocketVariable, index)] =
          description(listeners_[index].inode, offers[index].listen);
      const int private_fd = private_.fd(index);
      if (private_fd < 0) continue;
      const auto tcp = listeners_[index].port != 0 ? local_address(private_fd) : Error{};
      environment[fmt::format("{}_{}", preload::kPrivateVariable, index)] =
          description(inode_of(private_fd), {tcp ? *tcp : Address{.path = os::abstract_name(private_fd)}});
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
    if (asked == request_name::kAttach && !attached.empty()) {
      if (number == static_cast<uint32_t>(preload::Purpose::serving)) table_.attached = 1;
      send_descriptor(attached[0].get(), fd());
    } else if (asked == request_name::kBorrow && !attached.empty() && number < offers.size()) {
      send_descriptor(attached[0].get(), offers[number].fd);
    } else if (asked == request_name::kPrivate && !attached.empty()) {
      send_descriptor(attached[0].get(), private_.fd(number));
    } else if (asked == request_name::kLoaded) {
      table_.loaded = 1;
    } else if (asked == request_name::kTaken && number != 0) {
      table_.taken_port = number;
    } else if (asked == request_name::kSweep) {
      drain_.free_entries();
    }
  }

  Progress progress() const override {
    return {table_.attached != 0, table_.waiting != 0, static_cast<uint16_t>(table_.taken_port)};
  }

  bool loaded(std::span<const pid_t> processes) const override {
    return table_.attached != 0 || table_.loaded != 0 || std::ranges::any_of(processes, [](pid_t pid) {
             return inspect_process(pid).obstacle == Obstacle::none;
           });
  }

  std::optional<size_t> offer_to_knock_on() const override {
    const OfferSet bound = all_offers() & ~table_.unbound;
    if (table_.waiting == 0) return bound != 0 ? std::countr_zero(bound) : 0;
    // The process that had switched to a private listener may have exited since, which shows as a connection
    // that nobody accepts.
    for (size_t offer = 0; gated() && offer < listeners_.size(); ++offer) {
      const bool switched_to_private = preload::has_offer(table_.switched_to_private, offer) &&
                                       !os::wait_for(private_.fd(offer), POLLIN, 0);
      if (preload::has_offer(bound, offer) && !switched_to_private) return offer;
    }
    return std::nullopt;
  }

  AnswerCounters& answers() const override { return table_.answers; }

  bool gated() const override { return table_.gated != 0; }

  std::optional<SocketAddress> private_address(size_t offer) const override {
    return gated() ? private_.address(offer) : std::nullopt;
  }

  bool admit(std::span<const Offer> offers) override {
    // The worker may have taken the socket without the library noticing. Treat every listener as bound, or
    // the library would refuse the worker's connections to its own address.
    if (table_.waiting == 0) table_.unbound = 0;
    if (private_.fd(0) < 0) return false;
    table_.gated = 0;
    private_.knock();
    const OfferSet switched_to_private = table_.switched_to_private;
    // If the library could not get a private listener, it answered the program's accept with EAGAIN. Wake the
    // program on the shared listener, so that it tries again.
    for (size_t offer = 0; table_.waiting != 0 && offer < offers.size(); ++offer) {
      const auto address = socket_address(knock_target(offers[offer]));
      if (address && !preload::has_offer(switched_to_private | table_.unbound, offer)) knock(*address);
    }
    if (table_.attached != 0 && (table_.redirected & ~switched_to_private) != 0)
      // Keep the private listeners open: the worker has connected to one, and not yet accepted that
      // connection.
      return false;
    table_.switched_to_private = all_offers();  // so that no process asks for one
    private_ = {};
    return true;
  }

  Unanswered unanswered(bool speaks_http) const override {
    return {gated() ? 0 : count_waiting_requests(table_, listeners_, waiting_, speaks_http),
            table_.unanswered};
  }

  void close_after_answers(bool on) override { drain_.close_after_answers(on); }
  bool wind_down() override { return drain_.wind_down(); }
  bool is_winding_down() override { return drain_.is_winding_down(); }
  void retire(bool overdue, bool requests_only) override { drain_.retire(overdue, requests_only); }
  bool has_drained(Duration grace, const HeldSockets& held) override { return drain_.is_done(grace, held); }
  void note_signal(const HeldSockets& held) override { drain_.note_signal(held); }
  Losses losses(bool succeeded) const override { return drain_.losses(succeeded); }

 private:
  OfferSet all_offers() const {
    return listeners_.empty() ? 0 : ~OfferSet{0} >> (preload::kMaxOffers - listeners_.size());
  }

  Fd memory_;
  ConnectionTable& table_;
  std::vector<ConnectionTable::Listener> listeners_;
  PrivateListeners private_;
  Drain drain_;
  mutable OpenConnections waiting_;
};

}  // namespace

Result<std::unique_ptr<Session>> Session::create(std::span<const Offer> offers,
                                                 std::optional<uid_t> gated_user) {
  if (offers.size() > preload::kMaxOffers) {
    return error("at most {} listeners can be lent to a program; set `pass: activation`",
                 preload::kMaxOffers);
  }
  Fd memory(memfd_create("kume-lease", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory || ftruncate(memory.get(), sizeof(ConnectionTable)) < 0 ||
      fcntl(memory.get(), F_ADD_SEALS, kSeals) < 0) {
    return errno_error("cannot create a worker's connection table");
  }
  auto session = KUME_TRY(SharedMemorySession::map(std::move(memory)));
  KUME_TRY(session->describe(offers));
  if (gated_user) KUME_TRY(session->close_gate(*gated_user));
  return std::unique_ptr<Session>(std::move(session));
}

Result<std::unique_ptr<Session>> Session::adopt(Fd fd, std::vector<Fd> private_fds) {
  const int seals = fcntl(fd.get(), F_GET_SEALS);
  if (seals < 0 || (seals & kSeals) != kSeals) return error("a worker's connection table is not sealed");
  auto session = KUME_TRY(SharedMemorySession::map(std::move(fd)));
  KUME_TRY(session->resume(std::move(private_fds)));
  return std::unique_ptr<Session>(std::move(session));
}

Address knock_target(const Offer& offer) {
  Address target = offer.listen.address.reachable();
  int v6_only = 1;
  socklen_t size = sizeof v6_only;
  if (offer.listen.address.host == "::") ::getsockopt(offer.fd, IPPROTO_IPV6, IPV6_V6ONLY, &v6_only, &size);
  if (v6_only == 0) target.host = "127.0.0.1";
  return target;
}

}  // namespace kume::preloader
