#include "keeper/records.h"

#include "keeper/codec.h"

namespace kume::keeper {

KUME_SAVED(Process, id, service, slot, generation, pid, uid, tag, peer, signalled, port)
KUME_SAVED(Dropped, file, console)

template <class T>
std::string encode(const T& value) {
  return codec::encode(value);
}

template <class T>
Result<T> decode(std::string_view text) {
  return codec::decode<T>(text);
}

template std::string encode(const Process&);
template std::string encode(const config::Logs&);
template std::string encode(const DroppedLines&);
template std::string encode(const std::vector<std::string>&);
template Result<Process> decode(std::string_view);
template Result<config::Logs> decode(std::string_view);
template Result<DroppedLines> decode(std::string_view);
template Result<std::vector<std::string>> decode(std::string_view);

}  // namespace kume::keeper
