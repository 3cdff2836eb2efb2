#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "common/address.h"
#include "common/fd.h"
#include "common/result.h"
#include "os/named_fds.h"

namespace kume::os {

struct ListenerOptions {
  Address address;
  int backlog = 0;
  bool v6_only = false;
  mode_t mode = 0660;  // these three are for a Unix path
  uid_t uid = 0;
  gid_t gid = 0;
  bool inherited = false;  // systemd made the socket, and looks after its path
  bool operator==(const ListenerOptions&) const = default;
};

// A listening socket that workers share, and so may damage. A copy shares its descriptors, so another thread
// can work on that: whatever touches a Unix path may hang.
class Listener {
 public:
  // `siblings` are our own listeners that the new one may overlap, as 0.0.0.0:80 does 127.0.0.1:80.
  static Result<Listener> open(const ListenerOptions& options, const std::vector<int>& siblings = {});
  // From what `fds` gave. One from systemd has only "socket".
  static Listener adopt(const ListenerOptions& options, NamedFds fds);

  int fd() const { return socket_->get(); }
  int node() const { return node_->get(); }  // the file of a Unix path that we made; -1 otherwise
  BorrowedFds fds() const;
  const ListenerOptions& options() const { return options_; }
  void set_options(const ListenerOptions& options) { options_ = options; }

  enum class Repair {
    none,
    revived,   // it had been shut down
    relinked,  // its path had been removed or replaced
    rebound,   // it is a new socket, which running workers do not have
  };
  // Restores the listening state, backlog, path, mode and owner. It follows no symlink.
  Result<Repair> repair();

  // Connections that wait to be accepted.
  int queued() const;
  // Connections to a TCP port are refused from now on, whoever holds the socket.
  void refuse() const;
  void remove_path() const;

 private:
  Result<> bind_tcp(const std::vector<int>& siblings);
  Result<> bind_unix();
  Result<> set_ownership();
  bool is_linked(const std::string& name) const;
  bool link_as(const std::string& name) const;
  int directory() const { return directory_->get(); }
  std::string name() const;
  std::string spare_name() const;

  ListenerOptions options_;
  std::shared_ptr<const Fd> socket_ = std::make_shared<Fd>();
  std::shared_ptr<const Fd> directory_ = socket_;  // O_PATH
  std::shared_ptr<const Fd> node_ = socket_;       // O_PATH
};

}  // namespace kume::os
