#include "proxy/certificates.h"

#include "common/file.h"
#include "config/text.h"

namespace kume::proxy {

constexpr size_t kMaxPemSize = 15000;  // it must fit in one of HAProxy's buffers

std::string pem_blocks(std::string_view text) {
  constexpr std::string_view kAllowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/= -";
  std::string blocks;
  bool inside = false;
  for (std::string_view line : config::split(text, '\n')) {
    line = config::trim(line);
    inside = inside || line.starts_with("-----BEGIN ");
    if (inside && !line.empty() && line.find_first_not_of(kAllowed) == std::string_view::npos)
      blocks.append(line).push_back('\n');
    inside = inside && !line.starts_with("-----END ");
  }
  return blocks;
}

Result<std::string> read_certificate(const config::Certificate& source) {
  std::string pem = pem_blocks(KUME_TRY(read_file(source.cert)));
  if (source.key != source.cert) pem += pem_blocks(KUME_TRY(read_file(source.key)));
  if (pem.size() > kMaxPemSize)
    return error("{} and its key exceed {} bytes; leave out certificates that are not of its chain",
                 source.cert, kMaxPemSize);
  return pem;
}

}  // namespace kume::proxy
