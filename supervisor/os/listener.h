#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "common/address.h"
#include "common/fd.h"
#include "common/result.h"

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

// A listening socket that workers share, and so may damage.
class Listener {
 public:
  // `siblings` are our own listeners that the new one may overlap, as 0.0.0.0:80 does 127.0.0.1:80.
  static Result<Listener> open(const ListenerOptions& options, const std::vector<int>& siblings = {});
  // From what `fds` gave, or from systemd's socket.
  static Listener adopt(const ListenerOptions& options, std::vector<Fd> fds);

  int fd() const { return socket_.get(); }
  int directory() const { return directory_.get(); }  // of a Unix path; -1 otherwise
  std::vector<int> fds() const;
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
  // Removes a Unix path. With `refuse`, connections are refused from now on, whoever holds the socket.
  void withdraw(bool refuse);

 private:
  Result<> bind_tcp(const std::vector<int>& siblings);
  Result<> bind_unix();
  Result<> set_ownership();
  bool is_linked(const std::string& name) const;
  bool link_as(const std::string& name) const;
  std::string name() const;
  std::string spare_name() const;

  ListenerOptions options_;
  Fd socket_;
  Fd directory_;  // O_PATH
  Fd node_;       // O_PATH, the socket's file
};

}  // namespace kume::os
