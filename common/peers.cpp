#include "common/peers.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "common/environment.h"
#include "common/fd.h"

namespace kume {

Peers::~Peers() {
  if (header_ != nullptr) ::munmap(header_, kPeerTableMaxSize);
}

Result<> Peers::join() {
  const std::string path(environment("KUME_PEERS"));
  if (path.empty()) return {};
  const Fd file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file) return errno_error("cannot open the peer table {}", path);
  PeerHeader header{};
  if (::pread(file.get(), &header, sizeof header, 0) != sizeof header || header.magic != kPeerTableMagic ||
      header.count > kMaxPeers ||
      ::lseek(file.get(), 0, SEEK_END) < static_cast<off_t>(peer_offset(header.count))) {
    return error("{} is not a peer table", path);
  }
  const auto index = whole_number(environment("KUME_PEER"));
  if (!index || *index >= header.count) {
    return error("KUME_PEER is \"{}\", which is no entry of {}", environment("KUME_PEER"), path);
  }
  void* table = ::mmap(nullptr, kPeerTableMaxSize, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (table == MAP_FAILED) return errno_error("cannot map the peer table {}", path);
  header_ = static_cast<PeerHeader*>(table);
  entries_ = reinterpret_cast<PeerEntry*>(header_ + 1);
  index_ = *index;
  return {};
}

}  // namespace kume
