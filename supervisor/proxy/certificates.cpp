#include "proxy/certificates.h"

#include <sys/mman.h>

#include <algorithm>

#include "common/fd.h"
#include "common/file.h"
#include "config/text.h"
#include "net/tls.h"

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

namespace {

Result<std::string> join_files(const config::Certificate& source) {
  std::string pem = pem_blocks(KUME_TRY(read_file(source.cert)));
  if (source.key != source.cert) pem += pem_blocks(KUME_TRY(read_file(source.key)));
  if (pem.size() > kMaxPemSize)
    return error("{} and its key exceed {} bytes; leave out certificates that are not of its chain",
                 source.cert, kMaxPemSize);
  return pem;
}

// It checks the text in hand, since the files may have changed again.
Result<> check(const config::Certificate& source, const std::string& pem) {
  const Fd copy(::memfd_create("certificate", MFD_CLOEXEC));
  KUME_TRY(write_all(copy.get(), pem));
  const std::string path = fmt::format("/proc/self/fd/{}", copy.get());
  const auto loaded = net::load_tls(path, path);
  if (loaded) return {};
  return error("cannot use the certificate {} with the key {}: {}", source.cert, source.key,
               loaded.error().message);
}

}  // namespace

Result<> check_certificates(const config::Process& process) {
  const bool acme =
      std::ranges::any_of(process.listen, [](const auto& each) { return each.acme_challenge.has_value(); });
  for (const config::Listen& listen : process.listen) {
    if (!listen.tls) continue;
    const Result<std::string> pem = join_files(*listen.tls);
    if (!pem && !(acme && pem.error().code == ENOENT)) return pem.error();
    if (pem) KUME_TRY(check(*listen.tls, *pem));
  }
  return {};
}

Result<std::string> store_certificate(const StoredCertificate& certificate, const std::string& dir) {
  const std::string path = dir + "/" + certificate.file;
  std::string pem = KUME_TRY(join_files(certificate.source));
  if (const auto stored = read_file(path); stored && *stored == pem) return pem;
  KUME_TRY(check(certificate.source, pem));
  KUME_TRY(replace_file(path, pem, 0600));
  return pem;
}

}  // namespace kume::proxy
