#include "runtime/traffic/peer_tables.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/peer_table.h"

namespace kume::runtime {
namespace {

template <class T>
bool put(const Fd& file, size_t offset, const T& value) {
  return ::pwrite(file.get(), &value, sizeof value, static_cast<off_t>(offset)) == sizeof value;
}

}  // namespace

// It keeps an existing file, which adopted workers have mapped.
Result<PeerTables::Table*> PeerTables::open(const std::string& service) {
  Table& table = tables_[service];
  if (table.file) return &table;
  const std::string path = runtime_dir_.peer_table(service);
  table.file.reset(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  struct stat status{};
  if (!table.file || ::fstat(table.file.get(), &status) != 0) return errno_error("cannot create {}", path);
  table.owner = status.st_uid;
  const size_t entries = std::clamp<off_t>(status.st_size / sizeof(PeerEntry) - 1, 0, kMaxPeers);
  table.taken.resize(std::max(entries, table.taken.size()));
  return &table;
}

Result<int> PeerTables::reserve(const std::string& service, uid_t user) {
  Table& table = *KUME_TRY(open(service));
  if (user != table.owner && ::fchown(table.file.get(), user, -1) == 0) table.owner = user;
  const auto index =
      static_cast<uint32_t>(std::find(table.taken.begin(), table.taken.end(), false) - table.taken.begin());
  if (index >= kMaxPeers) return error("the table of workers is full");
  const auto count = std::max<uint32_t>(table.taken.size(), index + 1);
  // The header each time, since a worker may have damaged it.
  if (!put(table.file, peer_offset(index), PeerEntry{}) ||
      !put(table.file, 0, PeerHeader{kPeerTableMagic, count}))
    return errno_error("cannot write the table of workers");
  table.taken.resize(count);
  table.taken[index] = true;
  return static_cast<int>(index);
}

void PeerTables::claim(const keeper::Process& worker) {
  if (!worker.peer) return;
  std::ignore = open(worker.service);
  std::vector<bool>& taken = tables_[worker.service].taken;
  taken.resize(std::max<size_t>(taken.size(), *worker.peer + 1));
  taken[*worker.peer] = true;
}

void PeerTables::set_pid(const keeper::Process& worker, pid_t pid) const {
  if (worker.peer)
    put(tables_.at(worker.service).file, peer_offset(*worker.peer) + offsetof(PeerEntry, pid), pid);
}

void PeerTables::release(const keeper::Process& worker) {
  if (!worker.peer) return;
  put(tables_.at(worker.service).file, peer_offset(*worker.peer), PeerEntry{});
  tables_.at(worker.service).taken[*worker.peer] = false;
}

void PeerTables::remove(const std::string& service) {
  if (tables_.erase(service) > 0) ::unlink(runtime_dir_.peer_table(service).c_str());
}

Result<> PeerTables::restore_files() {
  for (auto& [service, table] : tables_) {
    if (::access(runtime_dir_.peer_table(service).c_str(), F_OK) == 0) continue;
    const uid_t user = table.owner;
    table.file.reset();
    const int unused = KUME_TRY(reserve(service, user));  // for the header and the owner
    table.taken[unused] = false;
    std::ignore = ::ftruncate(table.file.get(), static_cast<off_t>(peer_offset(table.taken.size())));
  }
  return {};
}

}  // namespace kume::runtime
