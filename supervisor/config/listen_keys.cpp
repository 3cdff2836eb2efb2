#include "config/keys.h"
#include "config/text.h"
#include "config/types.h"

namespace kume::config {
namespace {

using namespace types;

Type<Listen> endpoint() {
  return {address().shape, [](const Node& node, Reader& reader, Listen& listen) -> Result<> {
            std::string text = KUME_TRY(reader.word(node));
            if (text.starts_with("https://")) {
              return error("write {} without https://: the socket is passed on, and the program does the TLS",
                           quote(text));
            }
            if (text.starts_with("http://")) {
              listen.http = true;
              text.erase(0, 7);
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
  return through<Listen>(one_of({"auto", "http", "tcp"}), [](size_t index, Listen& listen) {
    if (index > 0) listen.http = index == 1;
    listen.opaque = index == 2;
  });
}

const Table<Listen>& listen_keys() {
  static const Table<Listen> table(
      "listener", "Listener keys",
      {
          {"address", endpoint(), kRequired,
           "`PORT` (on loopback), `HOST:PORT`, `[::]:PORT`, `unix:PATH` or `http://HOST:PORT`."},
          {"protocol", protocol(), described("`auto`, or `http` with `http://`"),
           "`auto` recognises HTTP/1.1, to end keep-alive connections cleanly. `http` declares it, which "
           "also "
           "lets a lone worker overlap with its replacement. `tcp` leaves every byte as it is."},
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
            return {};
          }};
}

}  // namespace kume::config
