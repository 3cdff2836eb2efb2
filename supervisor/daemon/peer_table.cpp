#include "daemon/peer_table.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/peer_table.h"

namespace kume::daemon {
namespace {

template <class T>
bool put(const Fd& file, size_t offset, const T& value) {
  return ::pwrite(file.get(), &value, sizeof value, static_cast<off_t>(offset)) == sizeof value;
}

}  // namespace

Result<PeerTable> PeerTable::open(const std::string& path) {
  PeerTable table;
  table.file_.reset(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  struct stat status{};
  if (::fstat(table.file_.get(), &status) != 0) return errno_error("cannot create {}", path);
  table.owner_ = status.st_uid;
  table.taken_.resize(std::clamp<off_t>(status.st_size / sizeof(PeerEntry) - 1, 0, kMaxPeers));
  return table;
}

Result<int> PeerTable::reserve(uid_t user) {
  if (user != owner_ && ::fchown(file_.get(), user, -1) == 0) owner_ = user;
  const auto index = static_cast<uint32_t>(std::find(taken_.begin(), taken_.end(), false) - taken_.begin());
  if (index >= kMaxPeers) return error("the table of workers is full");
  const auto count = std::max<uint32_t>(taken_.size(), index + 1);
  // The header each time, since a worker may have damaged it.
  if (!put(file_, peer_offset(index), PeerEntry{}) || !put(file_, 0, PeerHeader{kPeerTableMagic, count})) {
    return errno_error("cannot write the table of workers");
  }
  claim(static_cast<int>(index));
  return static_cast<int>(index);
}

void PeerTable::claim(int index) {
  taken_.resize(std::max<size_t>(taken_.size(), index + 1));
  taken_[index] = true;
}

void PeerTable::set_pid(int index, pid_t pid) const {
  put(file_, peer_offset(index) + offsetof(PeerEntry, pid), pid);
}

void PeerTable::clear(int index) const { put(file_, peer_offset(index), PeerEntry{}); }

}  // namespace kume::daemon
