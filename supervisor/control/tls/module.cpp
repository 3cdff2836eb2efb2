#include <Poco/Net/Context.h>
#include <Poco/Net/SecureStreamSocket.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "control/tls.h"

namespace {

using Poco::Net::Context;

class PocoTls final : public kume::control::Tls {
 public:
  PocoTls(const std::string& cert, const std::string& key) {
    Context::Params settings;
    settings.verificationMode = Context::VERIFY_NONE;  // clients show a token instead
    settings.cipherList = "ECDHE+AESGCM:ECDHE+CHACHA20";
    context_ = new Context(Context::TLS_SERVER_USE, settings);
    context_->requireMinimumProtocol(Context::PROTO_TLSV1_2);
    // Poco would load the files with a passphrase callback that needs its application framework.
    SSL_CTX* raw = context_->sslContext();
    SSL_CTX_set_default_passwd_cb(raw, [](char*, int, int, void*) { return -1; });
    ERR_clear_error();
    if (SSL_CTX_use_certificate_chain_file(raw, cert.c_str()) != 1) fail("reading the certificate");
    if (SSL_CTX_use_PrivateKey_file(raw, key.c_str(), SSL_FILETYPE_PEM) != 1) fail("reading the key");
    if (SSL_CTX_check_private_key(raw) != 1) fail("matching the two");
  }

  Poco::Net::StreamSocket wrap(const Poco::Net::StreamSocket& plain) const override {
    return Poco::Net::SecureStreamSocket::attach(plain, context_);
  }

 private:
  [[noreturn]] static void fail(const char* step) {
    char reason[256];
    ERR_error_string_n(ERR_get_error(), reason, sizeof reason);
    throw Poco::Exception(fmt::format("{} (unencrypted PEM is expected): {}", step, reason));
  }

  Context::Ptr context_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] kume::control::TlsFactory kume_open_tls_1;

kume::control::Tls* kume_open_tls_1(const std::string& cert, const std::string& key, std::string& failure) {
  try {
    return new PocoTls(cert, key);
  } catch (const Poco::Exception& exception) {
    failure = exception.message();
    return nullptr;
  }
}
