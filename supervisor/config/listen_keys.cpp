#include <algorithm>

#include "config/keys.h"
#include "config/proxy_rules.h"
#include "config/text.h"
#include "config/types.h"

namespace kume::config {
namespace {

using namespace types;

Type<Listen> endpoint() {
  return {
      address().shape, [](const Node& node, Reader& reader, Listen& listen) -> Result<> {
        std::string text = KUME_TRY(reader.word(node));
        if (text.starts_with("https://") && !listen.tls) {
          return error(
              "{} needs a certificate: write {{address: ..., tls: {{cert: FILE, key: FILE}}}}; or, if the "
              "program does the TLS itself, write the address without https://",
              quote(text));
        }
        if (text.starts_with("http://") && listen.tls)
          return error("with \"tls\", write https:// in place of http://");
        if (text.starts_with("http://") || text.starts_with("https://")) {
          listen.http = true;
          text.erase(0, text.find("//") + 2);
          if (text.ends_with('/')) text.pop_back();
        }
        listen.address = KUME_TRY(address_at(node, text));
        return {};
      }};
}

Type<std::string> socket_name() {
  return {text("name").shape, [](const Node& node, Reader& reader, std::string& name) -> Result<> {
            name = KUME_TRY(reader.word(node));
            if (name.size() > 255 || name.find(':') != std::string::npos || printable(name) != name) {
              return error("a socket's name has at most 255 bytes, and no colon or control character");
            }
            return {};
          }};
}

Type<Listen> protocol() {
  return through<Listen>(one_of({"auto", "http", "tcp", "h2"}), [](size_t index, Listen& listen) {
    listen.opaque = index == 2;
    listen.h2 = index == 3;
    if (index > 0) listen.http = !listen.opaque;
  });
}

Type<std::string> host_name() {
  return {
      text("host name").shape, [](const Node& node, Reader& reader, std::string& host) -> Result<> {
        const std::string name = lower(KUME_TRY(reader.word(node)));
        const auto is_label = [](std::string_view label) {
          return !label.empty() && label.size() < 64 &&
                 label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
        };
        const std::string_view labels = std::string_view(name).substr(name.starts_with("*.") ? 2 : 0);
        if (name.size() > 253 || !std::ranges::all_of(split(labels, '.'), is_label)) {
          return error(
              "{} is not a host name: write one such as example.com or \"*.example.com\", with no scheme, "
              "port or path, and an international name in its xn-- form",
              quote(name));
        }
        host = name;
        return {};
      }};
}

const Table<Certificate>& certificate_keys() {
  static const Table<Certificate> table(
      "certificate", "Certificate keys",
      {
          {"cert", &Certificate::cert, path(), kRequired,
           "The certificate and its chain, as PEM. A renewed one is taken up within seconds."},
          {"key", &Certificate::key, path(), kRequired, "The private key, as PEM, with no passphrase."},
      });
  return table;
}

const Table<Listen>& listen_keys() {
  static const Table<Listen> table(
      "listener", "Listener keys",
      {
          // It comes first, since `address` looks at it.
          {"tls", &Listen::tls, optional(certificate_keys().type()), kNone,
           "The [proxy](proxy.md) serves TLS with this certificate."},
          {"address", endpoint(), kRequired,
           "`PORT` (on loopback), `HOST:PORT`, `[::]:PORT`, `unix:PATH`, `http://HOST:PORT`, or with `tls` "
           "`https://HOST:PORT`."},
          {"protocol", protocol(), described("`auto`, or `http` with `http://`"),
           "`auto` recognises HTTP/1.1, to end keep-alive connections cleanly. `http` declares it, which "
           "also "
           "lets a lone worker overlap with its replacement. `tcp` leaves every byte as it is. `h2` has the "
           "proxy speak only HTTP/2 to the workers."},
          {"hosts", &Listen::hosts, list(host_name()), described("any"),
           "The host names that the proxy sends to this service, so that services can share an address. "
           "`*.example.com` covers every name below that domain."},
          {"sticky", &Listen::sticky, boolean(), "false",
           "The proxy keeps each client address on one worker."},
          {"redirect", &Listen::redirect, boolean(), "false",
           "The proxy answers with a redirect to the service's `https://` listener."},
          {"acme_challenge", &Listen::acme_challenge, optional(address()), kNone,
           "The proxy sends requests for `/.well-known/acme-challenge/` to this address, where certbot or "
           "lego "
           "listens. The service's certificate then need not exist yet."},
          {"name", &Listen::name, socket_name(), described("the service's name"),
           "Its name in `LISTEN_FDNAMES`."},
          {"backlog", &Listen::backlog, integer(1, 1'000'000), "4096",
           "How many connections may wait. The kernel caps it at `net.core.somaxconn`."},
          {"mode", &Listen::mode, optional(permissions()), described("`0660`"),
           "The permissions of a Unix socket's path."},
          {"owner", &Listen::owner, text("`USER`, `USER:GROUP` or `:GROUP`"), described("the service's user"),
           "The owner of a Unix socket's path."},
      });
  return table;
}

}  // namespace

Type<Listen> listen_type() {
  const Type<Listen> plain = endpoint();
  return {any_of("address or " + listen_keys().shape().title, {plain.shape, listen_keys().shape()}),
          [plain](const Node& node, Reader& reader, Listen& listen) -> Result<> {
            listen_keys().apply_defaults(reader, listen);
            if (node.kind != Node::Kind::map) return plain.read(node, reader, listen);
            KUME_TRY(listen_keys().read(node, reader, listen));
            for (const char* key : {"mode", "owner"}) {
              if (node.find(key) && !listen.address.is_unix()) {
                reader.report(node.place_of(key), quote(key) + " applies only to a unix: address; remove it");
              }
            }
            if (!listen.opaque && (listen.tls || needs_http(listen))) listen.http = true;
            return {};
          }};
}

}  // namespace kume::config
