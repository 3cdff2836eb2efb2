#pragma once

#include <deque>
#include <functional>
#include <optional>

#include <string>
#include <string_view>
#include <vector>

#include "common/clock.h"
#include "os/named_fds.h"

namespace kume::keeper {

struct Message {
  enum class Type : uint8_t {
    put,     // a record; one with no fds keeps those it had
    erase,   // a record
    commit,  // the puts and erases since the last commit take effect, all together
    // Supervisor to keeper.
    activate,    // it has every record; the fd, if any, is a handle on the keeper to replace
    last_lines,  // of the process whose id is the key; answered in kind
    hand_over,   // on a new connection; answered with every record, then a commit with the keeper's handle
    quit,
    // Keeper to supervisor.
    dropped,
    // Supervisor to keeper.
    listen,  // its socket has been deleted
    attach,  // the fd is a connection from `attach`, whose user may command the cluster
    // On that connection.
    choose,  // to the keeper, first: the key is a service and the value a slot
    resize,  // to the keeper: the value is a struct winsize
    bytes,   // what was typed, or what the worker wrote
  };
  Type type = Type::commit;
  std::string key;
  std::string value;
  os::NamedFds fds;  // named "0", "1" and so on in a message of format 1, which sent no names
};

// Messages over a non-blocking Unix stream socket. The names of the fds follow the key, each after a null
// byte.
class Channel {
 public:
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }

  // Queues a message. The fds are borrowed until the next `flush`.
  void send(Message::Type type, std::string_view key = {}, std::string_view value = {},
            const os::BorrowedFds& fds = {});
  // Sends what the socket will take, and says whether that was any.
  bool flush();
  bool has_backlog() const { return !outgoing_.empty(); }
  bool borrows_fds() const { return borrows_fds_; }
  // Sends everything. False if the other end takes nothing for this long, or if `give_up` says so, which is
  // asked while it waits. The fds that are left are then still borrowed.
  bool flush_within(Duration patience, const std::function<bool()>& give_up = {});

  // The next whole message that has arrived.
  std::optional<Message> receive();
  std::optional<Message> receive_within(Duration patience);
  // The other end has gone, or sent nonsense.
  bool is_broken() const { return broken_; }

 private:
  // Fds may arrive before their message, but never after it.
  struct Chunk {
    std::string bytes;
    std::vector<int> fds;
    std::vector<Fd> copies;  // of `fds`, once the chunk has outlasted a flush
  };

  bool write_some();
  std::optional<Message> parse();

  Fd socket_;
  std::deque<Chunk> outgoing_;
  bool borrows_fds_ = false;
  std::string incoming_;
  size_t parsed_ = 0;
  std::deque<Fd> incoming_fds_;
  bool broken_ = false;
};

}  // namespace kume::keeper
