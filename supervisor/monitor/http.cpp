#include "monitor/http.h"

#include <Poco/Net/Context.h>
#include <Poco/Net/HTTPServerParams.h>
#include <Poco/Net/HTTPServerRequestImpl.h>
#include <Poco/Net/HTTPServerResponseImpl.h>
#include <Poco/Net/HTTPServerSession.h>
#include <Poco/Net/NetException.h>
#include <Poco/Net/SecureStreamSocket.h>
#include <Poco/Net/StreamSocketImpl.h>
#include <fcntl.h>

#include "common/file.h"
#include "net/transport.h"

namespace kume::monitor {
namespace {

using namespace Poco::Net;

class PocoExchange final : public net::Exchange {
 public:
  PocoExchange(int fd, HTTPServerSession& session, const std::atomic<bool>& ending)
      : session_(session), response_(session), ending_(ending) {
    socket = fd;
    response_.setVersion(HTTPMessage::HTTP_1_1);
  }

  // Takes in the request, or refuses it. Throws if there is none, or its head is not HTTP.
  bool read(HTTPServerParams& params) {
    request_.emplace(response_, session_, &params);
    if (session_.networkException() != nullptr) return false;
    method = is_head() ? "GET" : request_->getMethod();
    const auto length =
        request_->hasContentLength() ? static_cast<uint64_t>(request_->getContentLength64()) : 0;
    if (!take_head(request_->getURI(), length)) return false;
    if (expects_continue()) response_.sendContinue();
    body.resize(length);
    if (!request_->stream().read(body.data(), static_cast<std::streamsize>(length))) return false;
    keep_alive_ = request_->getKeepAlive();
    return true;
  }

  bool can_go_on() const { return keep_alive_ && session_.networkException() == nullptr; }

  std::optional<std::string> header(const std::string& name) const override {
    return request_ && request_->has(name) ? std::optional(request_->get(name)) : std::nullopt;
  }
  void set_header(const std::string& name, const std::string& value) override { response_.set(name, value); }

  void answer(int status, const char* type, std::string_view content) override {
    set_head(status, type);
    response_.sendBuffer(content.data(), content.size());
  }
  void begin(const char* type) override {
    net::set_timeout(socket, SO_SNDTIMEO, 0);
    keep_alive_ = false;
    set_head(200, type);
    response_.setChunkedTransferEncoding(request_->getVersion() != HTTPMessage::HTTP_1_0);
    stream_ = &response_.send().flush();
  }
  bool write(std::string_view content) override {
    return !is_head() &&
           stream_->write(content.data(), static_cast<std::streamsize>(content.size())).flush() &&
           session_.networkException() == nullptr;
  }

 private:
  bool is_head() const { return request_->getMethod() == HTTPRequest::HTTP_HEAD; }

  void set_head(int status, const char* type) {
    keep_alive_ = keep_alive_ && !ending_;
    response_.setStatusAndReason(static_cast<HTTPResponse::HTTPStatus>(status));
    response_.setKeepAlive(keep_alive_);
    set_common_headers(type);
  }

  HTTPServerSession& session_;
  HTTPServerResponseImpl response_;
  std::optional<HTTPServerRequestImpl> request_;
  const std::atomic<bool>& ending_;
  std::ostream* stream_ = nullptr;
  bool keep_alive_ = false;
};

// Poco reads certificates and keys from files, so it is given files in memory.
Result<Context::Ptr> server_context(const std::string& cert, const std::string& key) {
  const Fd cert_file = KUME_TRY(memory_file(cert));
  const Fd key_file = KUME_TRY(memory_file(key));
  Context::Params params;
  params.certificateFile = fmt::format("/proc/self/fd/{}", cert_file.get());
  params.privateKeyFile = fmt::format("/proc/self/fd/{}", key_file.get());
  params.verificationMode = Context::VERIFY_NONE;  // clients show a token, not a certificate
  params.cipherList = "ECDHE+AESGCM:ECDHE+CHACHA20";
  try {
    Context::Ptr context = new Context(Context::TLS_SERVER_USE, params);
    context->requireMinimumProtocol(Context::PROTO_TLSV1_2);
    return context;
  } catch (const Poco::Exception& failure) {
    return error("status.tls: {}", failure.displayText());
  }
}

}  // namespace

Result<net::Connections::Service> http_service(net::Handler handler, const std::atomic<bool>& ending,
                                               const std::string& cert, const std::string& key) {
  const Context::Ptr tls = cert.empty() ? nullptr : KUME_TRY(server_context(cert, key));
  return net::Connections::Service(
      [handler = std::move(handler), &ending, tls](int fd, const net::Connections::OnActivity& on_activity) {
        StreamSocket socket(
            new StreamSocketImpl(::fcntl(fd, F_DUPFD_CLOEXEC, 0)));  // Poco closes what it is given
        if (tls) socket = SecureStreamSocket::attach(socket, tls);
        HTTPServerParams::Ptr params = new HTTPServerParams;
        params->setTimeout({net::kSilenceSeconds, 0});
        HTTPServerSession session(socket, params);
        try {
          for (bool open = true; open; on_activity(false)) {
            PocoExchange exchange(fd, session, ending);
            exchange.prioritize = [&] { on_activity(true); };
            if (exchange.read(*params)) handler(exchange);
            open = exchange.can_go_on();
          }
        } catch (const MessageException&) {
          PocoExchange(fd, session, ending).refuse(400, net::kNotHttp);
        } catch (const Poco::SyntaxException&) {
          PocoExchange(fd, session, ending).refuse(400, net::kNotHttp);
        }
      });
}

}  // namespace kume::monitor
