#include "preloader/obstacles.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "common/fd.h"
#include "common/file.h"

namespace kume::preloader {
namespace {

constexpr size_t kMaxSegments = 64;
constexpr size_t kMaxNotesSize = 4096;
constexpr size_t kMaxProcFileSize = size_t{8} << 20;

template <class Value>
bool read_at(int file, off_t offset, Value& value) {
  return pread(file, &value, sizeof value, offset) == sizeof value;
}

bool has_go_note(int file, const ElfW(Phdr) & segment) {
  const auto padded = [](size_t size) { return (size + 3) / 4 * 4; };
  struct {
    ElfW(Nhdr) header;
    char name[4];
  } note;
  for (size_t at = 0; at < std::min<size_t>(segment.p_filesz, kMaxNotesSize);
       at += sizeof note.header + padded(note.header.n_namesz) + padded(note.header.n_descsz)) {
    if (!read_at(file, segment.p_offset + at, note)) break;
    if (std::memcmp(note.name, "Go", 3) == 0) return true;
  }
  return false;
}

Obstacle inspect_file(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status;
  if (!file || fstat(file.get(), &status) < 0) return Obstacle::unreadable;
  ElfW(Ehdr) header;
  if (!read_at(file.get(), 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    return Obstacle::none;
  if (header.e_ident[EI_CLASS] != (sizeof(void*) == 8 ? ELFCLASS64 : ELFCLASS32)) return Obstacle::word_size;

  bool dynamic = false;
  for (size_t index = 0; index < std::min<size_t>(header.e_phnum, kMaxSegments); ++index) {
    ElfW(Phdr) segment;
    if (!read_at(file.get(), header.e_phoff + index * sizeof segment, segment)) break;
    if (segment.p_type == PT_NOTE && has_go_note(file.get(), segment)) return Obstacle::go;
    dynamic = dynamic || segment.p_type == PT_INTERP;
  }
  if (!dynamic) return Obstacle::static_link;
  const bool privileged = (status.st_mode & (S_ISUID | S_ISGID)) != 0 ||
                          fgetxattr(file.get(), "security.capability", nullptr, 0) > 0;
  return privileged ? Obstacle::privileged : Obstacle::none;
}

}  // namespace

Finding inspect_program(const std::string& path) { return {inspect_file(path), path}; }

Finding inspect_process(pid_t pid) {
  const std::string directory = fmt::format("/proc/{}/", pid);
  char target[PATH_MAX];
  const ssize_t size = readlink((directory + "exe").c_str(), target, sizeof target);
  if (size < 0) return {Obstacle::unreadable, ""};
  Finding finding{inspect_file(directory + "exe"), std::string(target, size)};
  if (finding.obstacle == Obstacle::go) return finding;

  const auto maps = read_file(directory + "maps", kMaxProcFileSize);
  if (maps && maps->find(kLibraryStem) != std::string::npos) return {};
  if (finding.obstacle != Obstacle::none) return finding;
  // A process in the middle of exec has mapped nothing yet, and may show no environment.
  const auto environment = read_file(directory + "environ", kMaxProcFileSize);
  if (maps && environment && !environment->empty() && environment->find(kLibraryStem) == std::string::npos) {
    finding.obstacle = Obstacle::environment;
  }
  return finding;
}

std::string explain(const Finding& finding) {
  const auto needs_activation = [&](std::string_view cause) {
    return fmt::format(
        "{} {}, so it can't be lent the socket when it binds the port; set `pass: proxy` and have it bind "
        "$PORT, or have it serve descriptor 3 (systemd's socket activation) and set `pass: activation`",
        finding.program, cause);
  };
  switch (finding.obstacle) {
    case Obstacle::go:
      return needs_activation("is a Go program, which bypasses libc");
    case Obstacle::static_link:
      return needs_activation("is statically linked");
    case Obstacle::privileged:
      return needs_activation("is setuid or setgid, or has file capabilities, which turns LD_PRELOAD off");
    case Obstacle::word_size:
      return needs_activation("is built for another word size than Kume");
    case Obstacle::environment:
      return fmt::format(
          "{} was started without LD_PRELOAD, so it can't be lent the socket; have its wrapper (sudo, env "
          "-i) "
          "keep LD_PRELOAD and the KUME_LEASE variables, or use `user` and `env` instead of the wrapper",
          finding.program);
    default:
      return "";
  }
}

}  // namespace kume::preloader
