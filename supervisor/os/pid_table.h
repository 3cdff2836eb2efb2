#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/fd.h"
#include "common/result.h"
#include "os/process_tree.h"

namespace kume::os {

// A mapped file that names every worker's process. The kernel writes a pid into it as the process is
// created, so no moment exists at which a worker runs unrecorded. It outlives supervisor and keeper, and
// counts for one boot and one pid namespace only.
class PidTable {
 public:
  struct Entry {
    uint32_t id;          // 0 in a free entry
    pid_t pid;            // 0 if the process was never created
    int64_t reserved_ns;  // on CLOCK_BOOTTIME, just before the spawn
  };

  // Keeps the file's content if it is from this boot, and starts afresh otherwise.
  static Result<PidTable> open(const std::string& path);

  int fd() const { return fd_.get(); }
  bool is_at(const std::string& path) const;
  // Moves it to a new file at this path, since its own has been deleted. Entries keep their addresses.
  Result<> move_to(const std::string& path);

  // A tag that no other cluster's workers have.
  Tag tag(uint32_t id) const;
  bool is_ours(Tag tag) const { return tag >> 32 == this->tag(0) >> 32; }
  uint32_t last_id() const;

  Result<Entry*> reserve(uint32_t id);
  void release(Entry* entry);
  std::vector<Entry*> entries();

  // A handle on the entry's process; none if it has ended, even when another now has its pid.
  Fd find_process(const Entry& entry) const;

 private:
  struct File;
  struct Unmap {
    void operator()(File* file) const;
  };

  Fd fd_;
  std::unique_ptr<File, Unmap> file_;
  std::vector<Entry*> free_;
};

}  // namespace kume::os
