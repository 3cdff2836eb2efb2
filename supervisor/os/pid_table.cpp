#include "os/pid_table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <cstring>
#include <ctime>
#include <span>

#include "common/file.h"

namespace kume::os {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kCapacity = 32768;

// Names the format, the boot and the pid namespace. A namespace's number can be reused, so its first
// process's start counts too.
std::string epoch() {
  const auto boot = read_file("/proc/sys/kernel/random/boot_id");
  struct stat pids{};
  ::stat("/proc/self/ns/pid", &pids);
  const Duration first = process_info(1).value_or(ProcessInfo{}).started;
  return fmt::format("kume ledger 1 {} {} {}", pids.st_ino, first.count(), boot ? *boot : "");
}

}  // namespace

struct PidTable::File {
  char epoch[116];
  uint32_t cluster;  // random
  uint32_t last_id;
  uint32_t used;
  Entry entries[kCapacity];
};

void PidTable::Unmap::operator()(File* file) const { ::munmap(file, sizeof(File)); }

Result<PidTable> PidTable::open(const std::string& path) {
  Fd fd(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!fd) return errno_error("cannot open {}", path);
  // With its blocks reserved, a full disk cannot fault a write to the mapping.
  errno = ::posix_fallocate(fd.get(), 0, sizeof(File));
  void* memory = errno == 0 ? ::mmap(nullptr, sizeof(File), PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0)
                            : MAP_FAILED;
  if (memory == MAP_FAILED) return errno_error("cannot set up {}", path);
  ::madvise(memory, sizeof(File), MADV_RANDOM);

  PidTable pid_table;
  pid_table.fd_ = std::move(fd);
  pid_table.file_.reset(static_cast<File*>(memory));
  File& file = *pid_table.file_;
  const std::string now = epoch();
  if (std::strncmp(file.epoch, now.c_str(), sizeof file.epoch) != 0 || file.used > kCapacity) {
    file.used = file.last_id = 0;
    if (::getrandom(&file.cluster, sizeof file.cluster, 0) < 0) return errno_error("cannot get random bytes");
    std::strncpy(file.epoch, now.c_str(), sizeof file.epoch - 1);
  }
  for (Entry& entry : std::span(file.entries, file.used)) {
    if (entry.id == 0) pid_table.free_.push_back(&entry);
  }
  return pid_table;
}

bool PidTable::is_at(const std::string& path) const { return is_same_file(fd(), path); }

Result<> PidTable::move_to(const std::string& path) {
  KUME_TRY(replace_file(path, {reinterpret_cast<const char*>(file_.get()), sizeof(File)}, 0600));
  Fd fd(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
  if (!fd || ::mmap(file_.get(), sizeof(File), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd.get(), 0) ==
                 MAP_FAILED)
    return errno_error("cannot set up {}", path);
  fd_ = std::move(fd);
  return {};
}

Tag PidTable::tag(uint32_t id) const { return Tag{1} << 62 | Tag{file_->cluster >> 2} << 32 | id; }

uint32_t PidTable::last_id() const { return file_->last_id; }

Result<PidTable::Entry*> PidTable::reserve(uint32_t id) {
  if (free_.empty()) {
    if (file_->used == kCapacity) return error("cannot run more than {} workers", kCapacity);
    file_->entries[file_->used] = {};
    free_.push_back(&file_->entries[file_->used++]);
  }
  Entry* entry = free_.back();
  free_.pop_back();
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  *entry = {.id = id, .reserved_ns = now.tv_sec * 1'000'000'000 + now.tv_nsec};
  file_->last_id = std::max(file_->last_id, id);
  return entry;
}

void PidTable::release(Entry* entry) {
  *entry = {};
  free_.push_back(entry);
}

std::vector<PidTable::Entry*> PidTable::entries() {
  std::vector<Entry*> reserved;
  for (Entry& entry : std::span(file_->entries, file_->used)) {
    if (entry.id != 0) reserved.push_back(&entry);
  }
  return reserved;
}

Fd PidTable::find_process(const Entry& entry) const {
  Fd process = entry.pid > 1 ? open_process(entry.pid) : Fd();
  const auto info = process ? process_info(entry.pid) : std::nullopt;
  if (!info) return {};
  if (const auto carried = tag_of(entry.pid)) return *carried == tag(entry.id) ? std::move(process) : Fd();
  // A program such as su resets its limits. Then the start time decides, which /proc gives in ticks.
  const Duration late = info->started - Duration(entry.reserved_ns);
  return late > -20ms && late < 20ms ? std::move(process) : Fd();
}

}  // namespace kume::os
