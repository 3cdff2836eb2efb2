#pragma once

#include <map>
#include <string>
#include <vector>

#include "keeper/records.h"
#include "os/runtime_dir.h"

namespace kume::runtime {

// The supervisor's side of each service's table of live workers. It writes the files and never reads them.
class PeerTables {
 public:
  explicit PeerTables(const os::RuntimeDir& runtime_dir) : runtime_dir_(runtime_dir) {}

  // A zeroed entry for a new worker that runs as `user`.
  Result<int> reserve(const std::string& service, uid_t user);
  // An adopted worker's entry.
  void claim(const keeper::Process& worker);
  void set_pid(const keeper::Process& worker, pid_t pid) const;
  void release(const keeper::Process& worker);
  void remove(const std::string& service);
  // Makes the files that have been deleted again. Running workers keep the old ones.
  Result<> restore_files();

 private:
  struct Table {
    Fd file;
    uid_t owner = 0;
    std::vector<bool> taken;
  };

  Result<Table*> open(const std::string& service);

  const os::RuntimeDir& runtime_dir_;
  std::map<std::string, Table> tables_;
};

}  // namespace kume::runtime
