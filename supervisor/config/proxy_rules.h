#pragma once

#include "config/reader.h"

// The rules for the keys that concern the proxy.
namespace kume::config {

// Whether it has a key that acts on HTTP requests.
bool needs_http(const Listen& listen);
// Whether it has a key that only the proxy can honour.
bool needs_proxy(const Listen& listen);

void check_proxy_keys(const Node& node, const Service& service, Reader& reader);

// Whether two listeners whose addresses collide can be one socket of the proxy. Null stands for one that is
// not proxied. The error is the way out.
Result<> can_share(const Listen* a, const Listen* b);

}  // namespace kume::config
