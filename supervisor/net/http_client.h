#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "common/address.h"
#include "common/fd.h"
#include "net/http_reader.h"
#include "net/tls.h"

namespace kume::net {

struct HttpRequest {
  std::string_view target;
  std::string_view headers;  // each ends with CRLF
  std::string_view body;     // with one, the request is a POST
  bool keep_alive = false;
};

// One blocking HTTP/1.1 connection. It never sends a request twice. Error codes are as HttpReader's.
class HttpClient : PlainTransport {
 public:
  // `host` is the name to ask for, if not the address.
  explicit HttpClient(Address address, std::string host = "", std::shared_ptr<const Tls> tls = nullptr)
      : PlainTransport(-1), address_(std::move(address)), host_(std::move(host)), tls_(std::move(tls)) {}

  // The timeout applies to connecting, and then to each read and write.
  Result<> connect(int timeout_seconds);
  void close() {
    session_.reset();
    connection_.reset();
  }
  bool connected() const { return static_cast<bool>(connection_); }
  int socket() const { return connection_.get(); }

  // Gives the head of the final response, after any interim ones. `reader` then has its body.
  Result<HttpHead> send(const HttpRequest& request);
  HttpReader& reader() { return *reader_; }

  // If set, it replaces the timeout for reads without TLS, which ask it ten times a second whether to give
  // up.
  std::function<bool()> expired;

 private:
  ssize_t read(std::span<char> buffer) override;
  bool write(std::string_view bytes) override {
    return session_ ? session_->write(bytes) : PlainTransport::write(bytes);
  }

  Address address_;
  std::string host_;
  std::shared_ptr<const Tls> tls_;
  Fd connection_;
  std::unique_ptr<Transport> session_;  // under TLS
  std::optional<HttpReader> reader_;
};

}  // namespace kume::net
