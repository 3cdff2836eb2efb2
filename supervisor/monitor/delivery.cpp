#include "monitor/delivery.h"

#include <Poco/Net/Context.h>
#include <Poco/Net/DNS.h>
#include <Poco/Net/HTTPBasicCredentials.h>
#include <Poco/Net/HTTPClientSession.h>
#include <Poco/Net/HTTPRequest.h>
#include <Poco/Net/HTTPResponse.h>
#include <Poco/Net/MailMessage.h>
#include <Poco/Net/NetException.h>
#include <Poco/Net/SSLException.h>
#include <Poco/Net/SecureSMTPClientSession.h>
#include <Poco/Net/SecureStreamSocket.h>
#include <openssl/ssl.h>

#include <memory>

#include "common/environment.h"
#include "common/file.h"
#include "config/text.h"
#include "config/url.h"
#include "monitor/alert_text.h"
#include "server/access.h"

namespace kume::monitor {
namespace {

using namespace Poco::Net;
using Sent = Result<std::monostate, DeliveryError>;

constexpr long kTimeoutSeconds = 10;

// OpenSSL checks the name as well as the chain. Poco's own check would believe what DNS says of an address.
Context::Ptr verifying_context(const std::string& host, const Fd& authorities) {
  Context::Params params;
  if (authorities) params.caLocation = fmt::format("/proc/self/fd/{}", authorities.get());
  params.loadDefaultCAs = true;
  params.cipherList = "DEFAULT";
  Context::Ptr context = new Context(Context::TLS_CLIENT_USE, params);
  context->requireMinimumProtocol(Context::PROTO_TLSV1_2);
  context->enableExtendedCertificateVerification(false);
  ::SSL_CTX_set_verify(context->sslContext(), SSL_VERIFY_PEER, nullptr);
  X509_VERIFY_PARAM* checks = ::SSL_CTX_get0_param(context->sslContext());
  if (::X509_VERIFY_PARAM_set1_ip_asc(checks, host.c_str()) != 1 &&
      ::X509_VERIFY_PARAM_set1_host(checks, host.c_str(), host.size()) != 1)
    throw SSLContextException("cannot set the name to verify");
  return context;
}

StreamSocket connect_to_any(const config::NotifyUrl& url) {
  IPAddress literal;
  const auto addresses = IPAddress::tryParse(url.host, literal) ? HostEntry::AddressList{literal}
                                                                : DNS::hostByName(url.host, 0).addresses();
  for (size_t i = 0;; ++i) {
    try {
      StreamSocket socket;
      socket.connect({addresses.at(i), url.port}, {kTimeoutSeconds, 0});
      return socket;
    } catch (const Poco::Exception&) {
      if (i + 1 == addresses.size()) throw;
    }
  }
}

StreamSocket connect_to(const config::NotifyUrl& url, const Context::Ptr& tls) {
  StreamSocket socket = connect_to_any(url);
  socket.setSendTimeout({kTimeoutSeconds, 0});
  socket.setReceiveTimeout({kTimeoutSeconds, 0});
  return url.tls ? StreamSocket(SecureStreamSocket::attach(socket, url.host, tls)) : socket;
}

// A redirect is not followed, as it could lead the alert anywhere.
Sent post(const config::NotifyUrl& url, const Context::Ptr& tls, const logs::Record& event) {
  HTTPClientSession session(connect_to(url, tls));
  session.setKeepAlive(true);  // or it would close the connection that it has been given
  const std::string body = webhook_body(event);
  HTTPRequest request(HTTPRequest::HTTP_POST, url.target, HTTPMessage::HTTP_1_1);
  request.setHost(url.authority);
  request.set("User-Agent", "Kume/" KUME_VERSION);
  request.setContentType("application/json");
  request.setContentLength(static_cast<std::streamsize>(body.size()));
  if (!url.user.empty()) HTTPBasicCredentials(url.user, url.password).authenticate(request);
  session.sendRequest(request) << body;
  HTTPResponse response;
  session.receiveResponse(response);
  const int status = response.getStatus();
  if (status / 100 == 2) return {};
  return DeliveryError{fmt::format("it answered with status {}", status),
                       status < 500 && status != 408 && status != 429};
}

Sent mail(const config::NotifyUrl& url, const Context::Ptr& tls, const config::Notify& target,
          const logs::Record& event) {
  SecureSMTPClientSession session(connect_to(url, tls));
  session.setTimeout({kTimeoutSeconds, 0});
  session.login(host_name());
  if (tls && !url.tls && !session.startTLS(tls))
    return DeliveryError{"it does not offer STARTTLS, so nothing was sent", true};
  std::string offered;
  session.sendCommand("EHLO", host_name(), offered);
  if (!url.user.empty()) {
    const bool plain = offered.find("PLAIN") != std::string::npos;
    session.login(host_name(), plain ? SMTPClientSession::AUTH_PLAIN : SMTPClientSession::AUTH_LOGIN,
                  url.user, url.password);
  }
  const std::string& from = target.from.empty() ? target.to.at(0) : target.from;
  MailMessage message;
  message.setSender(from);
  for (const std::string& address : target.to)
    message.addRecipient({MailRecipient::PRIMARY_RECIPIENT, address});
  message.setSubject(MailMessage::encodeWord(mail_subject(event)));
  message.set("Message-ID", fmt::format("<{}{}>", server::random_hex(), from.substr(from.find('@'))));
  message.set("Auto-Submitted", "auto-generated");
  message.set("MIME-Version", "1.0");
  message.setContentType("text/plain; charset=utf-8");
  message.setContent(mail_body(event));
  session.sendMessage(message);
  return {};
}

// Poco's messages quote the host and what the server has said, so only OpenSSL's are passed on.
Sent attempt(const std::function<Sent()>& send) {
  try {
    return send();
  } catch (const SMTPException& failure) {
    return DeliveryError{failure.code() != 0 ? fmt::format("it answered with code {}", failure.code())
                                             : "it offers no known way to log in, or does not speak SMTP",
                         failure.code() >= 500};
  } catch (const SSLException& failure) {
    return DeliveryError{"TLS failed: " + (failure.message().empty() ? failure.name() : failure.message())};
  } catch (const Poco::TimeoutException&) {
    return DeliveryError{fmt::format("it did not answer within {}s", kTimeoutSeconds)};
  } catch (const Poco::Exception& failure) {
    return DeliveryError{config::lower(failure.name())};
  }
}

}  // namespace

Result<Deliver> prepare_delivery(const config::Notify& target) {
  const config::NotifyUrl url = KUME_TRY(config::parse_notify_url(target.url));
  // Only a mail server on this machine that needs no password is spoken to in the clear.
  const bool needs_tls = url.tls || (url.mail && (!url.is_loopback() || !url.user.empty()));
  // The monitor's user may not be able to reach this file.
  const auto authorities = std::make_shared<Fd>();
  if (const auto pem = read_file(std::string(environment("SSL_CERT_FILE")), size_t{16} << 20);
      pem && needs_tls)
    *authorities = KUME_TRY(memory_file(*pem));
  return Deliver([url, target, needs_tls, authorities](const logs::Record& event) {
    return attempt([&] {
      // Made afresh, since alerts are rare and the system's authorities take megabytes.
      const Context::Ptr tls = needs_tls ? verifying_context(url.host, *authorities) : nullptr;
      return url.mail ? mail(url, tls, target, event) : post(url, tls, event);
    });
  });
}

}  // namespace kume::monitor
