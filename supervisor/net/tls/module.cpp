#include <openssl/err.h>
#include <openssl/ssl.h>

#include "net/tls.h"

namespace {

using kume::net::Transport;

class TlsTransport final : public Transport {
 public:
  explicit TlsTransport(SSL* session) : session_(session, SSL_free) {}
  ~TlsTransport() override {
    if (!failed_) SSL_shutdown(session_.get());
  }

  ssize_t read(std::span<char> buffer) override {
    size_t got = 0;
    // A stream that has failed is as good as ended.
    return perform([&] { return SSL_read_ex(session_.get(), buffer.data(), buffer.size(), &got); })
               ? static_cast<ssize_t>(got)
               : 0;
  }
  bool write(std::string_view bytes) override {
    size_t sent = 0;
    return bytes.empty() ||
           perform([&] { return SSL_write_ex(session_.get(), bytes.data(), bytes.size(), &sent); });
  }

 private:
  // A socket that has a timeout is interrupted when the process is stopped and continued.
  bool perform(auto call) {
    while (!failed_) {
      errno = 0;
      if (call() == 1) return true;
      failed_ = errno != EINTR;
    }
    return false;
  }

  std::unique_ptr<SSL, decltype(&SSL_free)> session_;
  bool failed_ = false;
};

class OpenSslTls final : public kume::net::Tls {
 public:
  // Gives the step that failed, if one did.
  const char* set_up(const std::string& cert, const std::string& key) {
    SSL_CTX* context = context_.get();
    if (context == nullptr || SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
        SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") != 1) {
      return "setting up OpenSSL";
    }
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });  // never prompts
    if (cert.empty()) return nullptr;
    if (SSL_CTX_use_certificate_chain_file(context, cert.c_str()) != 1) return "reading the certificate";
    if (SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) != 1) return "reading the key";
    return SSL_CTX_check_private_key(context) != 1 ? "matching the two" : nullptr;
  }

  std::unique_ptr<Transport> connect(int socket, const std::string& host) const override {
    SSL* session = SSL_new(context_.get());
    if (session == nullptr) return nullptr;
    auto transport = std::make_unique<TlsTransport>(session);
    SSL_set_connect_state(session);
    if (!host.empty()) SSL_set_tlsext_host_name(session, host.c_str());
    if (SSL_set_fd(session, socket) != 1) return nullptr;
    return transport;
  }

 private:
  std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context_{SSL_CTX_new(TLS_method()), SSL_CTX_free};
};

}  // namespace

extern "C" [[gnu::visibility("default")]] kume::net::TlsFactory kume_open_tls_4;

kume::net::Tls* kume_open_tls_4(const std::string& cert, const std::string& key, std::string& failure) {
  ERR_clear_error();
  auto tls = std::make_unique<OpenSslTls>();
  const char* step = tls->set_up(cert, key);
  if (step == nullptr) return tls.release();
  char reason[256];
  ERR_error_string_n(ERR_get_error(), reason, sizeof reason);
  failure = fmt::format("{} (unencrypted PEM is expected): {}", step, reason);
  return nullptr;
}
